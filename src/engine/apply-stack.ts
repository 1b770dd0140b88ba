import { type ApplicablePlan, type Applied, type Session, UnsavedState } from "../adapters/adapter.ts";
import { Cancelled, diagnosticsOf, Failure, failure, warning } from "../core/diagnostics.ts";
import type { Change } from "../core/results.ts";
import { canonical } from "../core/stored-value.ts";
import { newSalt } from "../host/hashing.ts";
import type { Approval } from "../state/approval.ts";
import type { Receipt } from "../state/receipt.ts";
import { digestsAfter, digestsOf, receiptMatches, sourceMatches } from "./digests.ts";
import { protection } from "./guards/destruction.ts";
import { gateObjections } from "./guards/gate.ts";
import { guardNewState } from "./guards/new-state.ts";
import { guardRescue, reportUnsaved } from "./guards/rescue.ts";
import { runHook } from "./hooks.ts";
import { toolLockedBy, withLock } from "./locks.ts";
import { answerFrom, appliedOutputs, knownOnly, notApplied } from "./outputs.ts";
import { type ChangeOptions, destroyOutputs, RESUMED } from "./plan.ts";
import { planStack } from "./plan-stack.ts";
import { closeReceipt, isOpen, openReceipt, settleEmpty } from "./receipting.ts";
import { type Resolved, resolveStack } from "./resolve.ts";
import type { Outcome, Run } from "./run.ts";
import type { Step } from "./step.ts";
import { supervise } from "./supervise.ts";
import type { Survey } from "./survey.ts";
import { beyond, sealChanges } from "./within.ts";

export interface StackApplyOptions extends ChangeOptions {
  /** Lets a stack that was deferred in its approval create and update. */
  readonly allowDeferred?: boolean;
  readonly lockTimeoutMs?: number;
}

/** A plan made under the stack's lock, with what it was made from. */
interface Ready {
  readonly session: Session;
  readonly plan: ApplicablePlan;
  readonly digests: Receipt["digests"];
  /** The version of the state, and the outputs of other stacks. */
  readonly basis: string;
}

interface Overreach {
  readonly ready: Ready;
  readonly differences: readonly string[];
}

/** One stack's apply or destroy: lock, plan, compare with the approval, apply, receipts. */
export class StackApply {
  /** A plan that a person has just seen and accepted. */
  #accepted?: Ready;

  /** With no approval, any plan is approved. */
  constructor(
    private readonly run: Run,
    private readonly survey: Survey,
    private readonly step: Step,
    private readonly options: StackApplyOptions,
    private approval: Approval | undefined,
  ) {}

  async perform(): Promise<Outcome> {
    const { step, options } = this;
    const { stack } = step;
    if (options.mode === "destroy" && (await this.#nothingToDestroy())) return { status: "unchanged" };
    const resolved = await this.#resolve();
    if (options.resume && (await receiptMatches(stack, resolved))) {
      step.notes.push(RESUMED);
      return { status: "unchanged" };
    }
    for (;;) {
      const attempt = await supervise(step, resolved.settings, () => this.#locked(() => this.#attempt()));
      if ("status" in attempt) return attempt;
      await this.#ask(attempt);
    }
  }

  get #operation(): "apply" | "destroy" {
    return this.options.mode === "destroy" ? "destroy" : "apply";
  }

  /** State that looks empty may belong to a run that is filling it, or to one that emptied it and never said so. */
  async #nothingToDestroy(): Promise<boolean> {
    const { stack } = this.step;
    const { state } = stack;
    if ((await state.snapshot()).applied) return false;
    if (!isOpen(await state.receipt())) {
      await this.#guard();
      return true;
    }
    return this.#locked(async () => {
      state.refresh();
      await this.#guard();
      if ((await state.snapshot()).applied) return false;
      await settleEmpty(stack);
      return true;
    });
  }

  async #resolve(): Promise<Resolved> {
    const { stack } = this.step;
    const applied = knownOnly(answerFrom(appliedOutputs(stack.workspace)), notApplied);
    const outputs = this.options.mode === "destroy" ? destroyOutputs(stack) : applied;
    const resolved = await resolveStack(stack, outputs, this.options.inputs);
    if (resolved.kind === "resolved") return resolved;
    throw failure("not-applied", `${stack.id} can't be applied: ${resolved.reason}`);
  }

  async #locked<T>(work: () => Promise<T>): Promise<T> {
    const { stack, signal, warnings } = this.step;
    const runner = await this.step.runner();
    const request = {
      ledger: await stack.state.ledger(),
      id: stack.id,
      operation: this.#operation,
      env: stack.workspace.options.env,
      waitMs: this.options.lockTimeoutMs,
      signal,
      toolHolder: () => toolLockedBy(stack),
      onWait: (who: string) => runner.write(`waiting for the lock of ${who}`, { live: true }),
      warn: warnings.push.bind(warnings),
    };
    return withLock(request, work);
  }

  async #guard(): Promise<void> {
    const { stack, warnings } = this.step;
    await guardRescue(stack, "write", this.options);
    warnings.push(...(await guardNewState(stack, this.survey.around(stack), this.options)));
  }

  async #attempt(): Promise<Outcome | Overreach> {
    const { step, options } = this;
    const { id, workspace } = step.stack;
    // Other runs went on while this one waited for a person, the lock or other stacks.
    for (const one of [{ id }, ...(await step.stack.dependencies())]) workspace.stack(one.id).state.refresh();
    await this.#guard();
    const resolved = await this.#resolve();
    const ready = (await this.#stillGood(resolved)) ?? (await this.#plan(resolved));
    const objections = resolved.settings.protect ? protection(step.stack, ready.plan.changes, options) : [];
    if (objections.length > 0) throw new Failure(objections);
    const differences = this.#differences(ready.plan.changes);
    return differences.length > 0 ? { ready, differences } : this.#apply(resolved, ready);
  }

  /** The lock was free while the person read, so their plan stands only if what it was made from is as it was. */
  async #stillGood(resolved: Resolved): Promise<Ready | undefined> {
    const { stack } = this.step;
    const accepted = this.#accepted;
    this.#accepted = undefined;
    if (!accepted || !(await stack.adapter()).savesPlans) return undefined;
    return accepted.basis === (await this.#basis(resolved)) ? accepted : undefined;
  }

  async #basis({ view }: Resolved): Promise<string> {
    return canonical([(await this.step.stack.state.snapshot()).version ?? null, view.used().outputs]);
  }

  async #plan(resolved: Resolved): Promise<Ready> {
    const { step, options } = this;
    const { stack } = step;
    const terms = { access: "write", args: options.args ?? [], backendReady: true, pendingDependencies: [] } as const;
    let digests!: Receipt["digests"];
    const { session, plan } = await planStack(step, resolved, options.mode, terms, async () => {
      digests = await digestsOf(stack, resolved);
      await this.#checkApprovedSource();
      const stopped =
        options.mode === "normal" ? await gateObjections(step, resolved.view.used().release, options) : [];
      if (stopped.length > 0) throw new Failure(stopped);
    });
    if (plan.kind !== "applicable") throw new TypeError(`${stack.id} gave a ${plan.kind} plan from known inputs`);
    return { session, plan, digests, basis: await this.#basis(resolved) };
  }

  async #checkApprovedSource(): Promise<void> {
    const { approval } = this;
    const { id, state } = this.step.stack;
    if (!approval) return;
    const hint = "plan again, and approve that plan";
    if (!(await sourceMatches(this.step.stack, approval.digests))) {
      throw failure("source-changed", `the source of ${id} has changed since its plan was approved`, { hint });
    }
    const { uri } = (await state.access()).location;
    if (approval.location !== uri) {
      throw failure("beyond-approval", `${id} was planned against ${approval.location}, not ${uri}`, { hint });
    }
  }

  #differences(changes: readonly Change[]): string[] {
    const { approval } = this;
    if (!approval) return [];
    const lenient = approval.status === "deferred" && this.options.allowDeferred;
    const judged = lenient ? changes.filter(({ action }) => action !== "create" && action !== "update") : changes;
    return beyond(approval, judged, this.run.workspace.masker);
  }

  /** Asks, with the lock released, whether a plan beyond the approval is wanted. */
  async #ask({ ready, differences }: Overreach): Promise<void> {
    const { run, step } = this;
    const { id, workspace } = step.stack;
    const approval = this.approval as Approval;
    const deferred = approval.status === "deferred";
    const what = deferred
      ? `${id} was deferred, so its plan was not approved`
      : `the plan of ${id} goes beyond its approval`;
    const lines = differences.map((line) => workspace.masker.mask(line));
    const result = run.resultOf(step, { status: "planned" });
    const question = {
      text: `Apply this plan of ${id}${deferred ? ", which was deferred until now" : ""}?`,
      about: { result, differences: lines },
    };
    if (!(await run.io.confirm?.(question, step.signal))) {
      if (step.signal.aborted) throw new Cancelled();
      throw failure("beyond-approval", [what, ...lines].join("\n"), {
        hint: `plan again and approve that plan${deferred ? ", or let it create and update with --allow-deferred" : ""}`,
      });
    }
    const salt = newSalt();
    this.approval = {
      ...approval,
      status: "planned",
      salt,
      changes: sealChanges(ready.plan.changes, salt, workspace.masker),
    };
    this.#accepted = ready;
  }

  async #apply(resolved: Resolved, { session, plan, digests }: Ready): Promise<Outcome> {
    const { step, options } = this;
    const { stack } = step;
    const operation = this.#operation;
    await runHook(step, resolved.settings, `before_${operation}`);
    if (step.signal.aborted) throw new Cancelled();
    // A hook may add files, but what was reviewed must still be there as it was.
    await this.#checkApprovedSource();
    const opened = await openReceipt(
      stack,
      resolved,
      { operation, digests, skip_gate: options.skipGate },
      plan.changes,
    );

    let applied: Applied;
    try {
      applied = await session.apply(plan).catch(async (thrown: unknown) => {
        throw thrown instanceof UnsavedState ? await reportUnsaved(stack, thrown) : thrown;
      });
      await runHook(step, resolved.settings, `after_${operation}`);
    } catch (thrown) {
      const outcome = this.run.interrupted ? "cancelled" : "failed";
      stack.state.refresh();
      await closeReceipt(stack, opened, { outcome, complete: false, plan, changes: [], thrown }).catch(
        (second: unknown) => {
          const message = `the receipt of ${stack.id} could not be written\n${diagnosticsOf(second)[0]?.message}`;
          step.warnings.push(warning("receipt-not-saved", message));
        },
      );
      throw thrown;
    }

    const changes = applied.changes ?? plan.changes;
    // A plan that was approved was shown then, and one that only estimated the work would mislead now.
    step.findings = { changes, display: this.approval || applied.changes ? [] : plan.display, notes: applied.notes };
    if (!applied.complete) step.notes.push("only part of it was covered, so it stays pending");
    const status = operation === "destroy" ? "destroyed" : changes.length > 0 ? "applied" : "unchanged";
    stack.state.refresh();
    const closing = { ...opened, digests: await digestsAfter(stack, digests) };
    await closeReceipt(stack, closing, { outcome: status, complete: applied.complete, plan, changes }).catch(
      (thrown: unknown) => {
        const message = `the ${operation} of ${stack.id} succeeded, but its receipt could not be written`;
        throw failure("receipt-not-saved", `${message}\n${diagnosticsOf(thrown)[0]?.message}`, {
          hint: `${operation} it again once the backend takes writes: that changes nothing else`,
        });
      },
    );
    return { status };
  }
}
