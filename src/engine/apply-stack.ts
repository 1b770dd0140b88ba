import { type ApplicablePlan, type Applied, type Session, UnsavedState } from "../adapters/adapter.ts";
import { pause } from "../core/abort.ts";
import { Cancelled, diagnosticsOf, Failure, failure, warning } from "../core/diagnostics.ts";
import type { ChangePath } from "../core/results.ts";
import { canonical } from "../core/stored-value.ts";
import { formatPath } from "../core/values.ts";
import type { Approval } from "../state/approval.ts";
import type { Receipt } from "../state/receipt.ts";
import type { Outputs } from "./approval/bound.ts";
import { ApprovalCheck } from "./approval/check.ts";
import { answerFirstFrom, approvedOutputs } from "./approval/varied-outputs.ts";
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

/** A plan, and how it compares with the approval. */
interface Judged {
  readonly ready: Ready;
  readonly differences: readonly string[];
  readonly varied: readonly ChangePath[];
}

interface Overreach extends Judged {
  readonly resolved: Resolved;
  readonly check: ApprovalCheck;
}

/** The tools' clocks count in seconds. */
const BETWEEN_PLANS_MS = 1000;
const MOST_VARIED_NAMED = 10;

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
    // A refusal from here on runs the `on_error` hook, so that hook too must be known to be approved.
    await this.#check(resolved);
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

  async #resolve(asApproved: Outputs = {}): Promise<Resolved> {
    const { stack } = this.step;
    const applied = knownOnly(answerFrom(appliedOutputs(stack.workspace)), notApplied);
    const outputs = this.options.mode === "destroy" ? destroyOutputs(stack) : applied;
    const resolved = await resolveStack(stack, answerFirstFrom(asApproved, outputs), this.options.inputs);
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
    const check = await this.#check(resolved);
    const first = (await this.#stillGood(resolved)) ?? (await this.#plan(resolved));
    const judged = check ? await this.#judge(check, resolved, first) : { ready: first, differences: [], varied: [] };
    const objections = resolved.settings.protect ? protection(step.stack, judged.ready.plan.changes, options) : [];
    if (objections.length > 0) throw new Failure(objections);
    return check && judged.differences.length > 0 ? { ...judged, resolved, check } : this.#apply(resolved, judged);
  }

  async #check(resolved: Resolved): Promise<ApprovalCheck | undefined> {
    return this.approval && ApprovalCheck.open(this.step.stack, this.approval, resolved, this.options);
  }

  /**
   * Where only values go beyond the approval, and the inputs are the approved ones, the values may be timestamps or the
   * like. A further plan tells, as those differ again. One that came from another stack's output no longer moves, so
   * there the plan is set against one that is made with the approved output.
   */
  async #judge(check: ApprovalCheck, resolved: Resolved, ready: Ready): Promise<Judged> {
    const verdict = await check.judge(ready.plan);
    if (verdict.differences.length === 0 || !verdict.sameActions) return { ready, ...verdict };
    const asApproved = check.approvedOutputs && (await this.#resolve(check.approvedOutputs));
    const terms = await check.mayVary((asApproved ?? resolved).inputs);
    if (terms === undefined) return { ready, ...verdict };

    (await this.step.runner()).write("Some values are not as approved. Planning again, to see if they always differ.");
    const earlier = (asApproved ? await this.#plan(asApproved) : ready).plan.changes;
    await pause(BETWEEN_PLANS_MS, this.step.signal);
    const further = await this.#plan(resolved);
    return { ready: further, ...(await check.judge(further.plan, { earlier, ...terms })) };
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

  /** Asks, with the lock released, whether a plan beyond the approval is wanted. */
  async #ask({ ready, differences, resolved, check }: Overreach): Promise<void> {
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
    this.approval = await check.accept(resolved, ready.plan);
    this.#accepted = ready;
  }

  async #apply(resolved: Resolved, { ready, varied }: Judged): Promise<Outcome> {
    const { session, plan, digests } = ready;
    const { step, options } = this;
    const { stack } = step;
    const operation = this.#operation;
    step.notes.push(...variedNotes(varied));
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
    const closing = {
      ...opened,
      digests: await digestsAfter(stack, digests),
      approved_outputs: this.approval && approvedOutputs(this.approval, varied),
    };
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

function variedNotes(varied: readonly ChangePath[]): string[] {
  const names = varied.map(({ address, path }) => (path.length > 0 ? `${address}: ${formatPath(path)}` : address));
  const more = names.length - MOST_VARIED_NAMED;
  return [
    ...names.slice(0, MOST_VARIED_NAMED).map((name) => `${name} differs in every plan, so it counted as unknown`),
    ...(more > 0 ? [`${more} more values differ in every plan`] : []),
  ];
}
