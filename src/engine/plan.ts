import { mkdir } from "node:fs/promises";
import type { Plan } from "../adapters/adapter.ts";
import { asWarning, type Diagnostic, Failure, failure } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import { once } from "../core/once.ts";
import type { Fulfil } from "../core/requests.ts";
import type { RunResult, StackResult } from "../core/results.ts";
import { storeValue } from "../core/stored-value.ts";
import { Unknown, type Value, type ValueMap, waitsFor } from "../core/values.ts";
import { type Approval, saveApproval } from "../state/approval.ts";
import { bind } from "./approval/bound.ts";
import { unseenArguments } from "./approval/check.ts";
import { Sealer } from "./approval/secrets.ts";
import { approvalDigests, receiptMatches } from "./digests.ts";
import { checkGivenInputs } from "./given-inputs.ts";
import { destroyObjections, protection } from "./guards/destruction.ts";
import { gatedOrder, gateObjections } from "./guards/gate.ts";
import { guardNewState } from "./guards/new-state.ts";
import type { Permissions } from "./guards/permissions.ts";
import { guardRescue } from "./guards/rescue.ts";
import { lockWarnings } from "./locks.ts";
import { answerFrom, knownOnly, outputsOrRecorded, unknownOutputs } from "./outputs.ts";
import { PlansAhead } from "./plan-ahead.ts";
import { type Mode, type Planned, planStack } from "./plan-stack.ts";
import { PlannedOutputs } from "./planned-outputs.ts";
import { type Resolved, resolveStack, type Unresolved } from "./resolve.ts";
import { type Outcome, Run, type RunOptions } from "./run.ts";
import type { Selection } from "./select.ts";
import type { Stack } from "./stack.ts";
import type { JobTerms, Step } from "./step.ts";
import { supervise } from "./supervise.ts";
import { Survey } from "./survey.ts";
import type { Workspace } from "./workspace.ts";

/** What plans and applies have in common. */
export interface ChangeOptions extends RunOptions, Permissions {
  readonly mode: Mode;
  /** For a destroy: inputs in place of those that can no longer be computed. */
  readonly inputs?: ValueMap;
  /** Leave out each stack whose receipt matches once its dependencies are done. */
  readonly resume?: boolean;
  readonly planAhead?: boolean;
}

export interface PlanOptions extends ChangeOptions {
  readonly outDir?: string;
  /** The plans of earlier jobs, whose planned outputs this one builds on. */
  readonly earlier?: ReadonlyMap<string, Approval>;
}

export const RESUMED = "left out by --resume: its receipt matches";

export async function plan(
  workspace: Workspace,
  selection: Selection,
  io: Io,
  options: PlanOptions,
): Promise<RunResult> {
  const run = new Run(workspace, selection, io, options);
  await checkGivenInputs(selection.stacks, options.inputs ?? {});
  const survey = await Survey.take(run, options);
  if (options.mode === "destroy") {
    const objections = await destroyObjections(workspace, selection, survey.orphans, options);
    for (const objection of objections) run.report(asWarning(objection));
  }
  const { outDir } = options;
  const planning = new Planning(run, survey, options, outDir === undefined ? "show" : "save");
  const results = await planning.all();
  if (outDir !== undefined) {
    await mkdir(outDir, { recursive: true });
    for (const approval of planning.approvals.values()) await saveApproval(outDir, approval);
  }
  return run.result("plan", results);
}

/** The plan phase of a run. It writes nothing to any store. */
export class Planning {
  /** One for each stack, unless the plans are only shown. */
  readonly approvals = new Map<string, Approval>();
  readonly #outputs: PlannedOutputs;
  readonly #ahead = new PlansAhead();
  readonly #sealer = new Sealer();
  readonly #applyOrder = once(() => gatedOrder(this.run.selection, this.options));

  /** Plans that are made to `ask` for an apply fail on what that apply would refuse. Others warn of it. */
  constructor(
    private readonly run: Run,
    private readonly survey: Survey,
    private readonly options: PlanOptions,
    private readonly purpose: "show" | "save" | "ask",
  ) {
    this.#outputs = new PlannedOutputs(run.workspace, options.earlier);
  }

  async all(): Promise<StackResult[]> {
    const { mode, planAhead = true, resume } = this.options;
    const ahead = (stack: Stack): Promise<void> =>
      this.#ahead.guess(stack, this.#terms(stack, []), () => this.#guard(stack));
    const results = await this.run.phase(mode === "destroy" ? "plan-destroy" : "plan", {
      visit: (step) => this.#visit(step),
      ahead: planAhead && mode === "normal" && !resume ? ahead : undefined,
    });
    for (const stack of this.run.selection.stacks) {
      if (this.purpose !== "show" && !this.approvals.has(stack.id)) this.approvals.set(stack.id, this.#blank(stack));
    }
    return results;
  }

  async #visit(step: Step): Promise<Outcome> {
    const { stack } = step;
    const { mode, inputs, resume } = this.options;
    const [guarded, locks] = await Promise.all([this.#guard(stack), lockWarnings(stack)]);
    step.warnings.push(...guarded, ...locks);
    if (mode === "destroy" && !(await stack.state.snapshot()).applied) return this.#conclude(step, NOTHING, []);

    const broken = (await stack.dependencies()).find(({ id }) => this.#outputs.failedEarlier(id));
    if (broken) throw failure("dependency-failed", `the saved plan of ${broken.id} failed`, { at: broken.at });
    const outputs = mode === "destroy" ? destroyOutputs(stack) : answerFrom(this.#outputs.source);
    const resolved = await resolveStack(stack, outputs, inputs);
    const pending = mode === "destroy" ? [] : await this.#outputs.pendingDependencies(stack);
    if (resume && resolved.kind === "resolved" && (await receiptMatches(stack, resolved))) {
      step.notes.push(RESUMED);
      return this.#conclude(step, { ...NOTHING, outputs: await stack.state.outputs() }, pending, resolved);
    }

    const plan = resolved.kind === "deferred" ? resolved : await this.#plan(step, resolved, outputs, pending);
    const first = (await this.#applyOrder()).get(stack.id);
    const objections =
      mode === "destroy" ? [] : await gateObjections(step, resolved.view.used().release, this.options, first);
    if (resolved.kind === "resolved" && resolved.settings.protect && plan.kind !== "deferred" && mode === "normal") {
      objections.push(...protection(stack, plan.changes, this.options));
    }
    if (this.purpose === "ask" && objections.length > 0) throw new Failure(objections);
    step.warnings.push(...objections.map(asWarning));
    if (plan.kind === "deferred") {
      await this.#conclude(step, { ...NOTHING, outputs: await unknownOutputs(stack) }, pending, resolved, "deferred");
      return { status: "deferred", reason: plan.reason, waitsFor: plan.waitsFor };
    }
    const outcome = await this.#conclude(step, plan, pending, resolved);
    return { ...outcome, waitsFor: resolved.kind === "resolved" ? waitsFor(resolved.inputs) : [] };
  }

  async #guard(stack: Stack): Promise<Diagnostic[]> {
    // The state is asked for now, so that it comes in the same round trip as the receipt.
    await Promise.all([guardRescue(stack, "read"), stack.state.snapshot().catch(() => {})]);
    return guardNewState(stack, this.survey.around(stack), this.options);
  }

  async #plan(step: Step, resolved: Resolved, outputs: Fulfil, pending: readonly string[]): Promise<Planned["plan"]> {
    const terms = this.#terms(step.stack, pending);
    return (
      (await this.#ahead.take(step, outputs, pending)) ??
      (await supervise(step, resolved.settings, () => planStack(step, resolved, this.options.mode, terms))).plan
    );
  }

  #terms(stack: Stack, pendingDependencies: readonly string[]): JobTerms {
    const backendReady = this.survey.backendReady(stack);
    return { access: "read", args: this.options.args ?? [], backendReady, pendingDependencies };
  }

  /** Passes a stack's planned outputs on, and keeps its approval. */
  async #conclude(
    { stack }: Step,
    { changes, outputs, details }: Pick<Plan, "changes" | "outputs" | "details">,
    pendingDependencies: readonly string[],
    resolved?: Resolved | Unresolved,
    status: "unchanged" | "planned" | "deferred" = changes.length > 0 ? "planned" : "unchanged",
  ): Promise<Outcome> {
    const { masker } = this.run.workspace;
    const pending = status !== "unchanged" || pendingDependencies.length > 0;
    this.#outputs.set(stack.id, { outputs, pending });
    if (this.purpose === "show") return { status };
    const { mode, inputs: given, args } = this.options;
    const planned =
      resolved?.kind === "resolved"
        ? { inputs: resolved.inputs, unseenArguments: unseenArguments({ details }, args) }
        : undefined;
    const [sealed, bound] = await Promise.all([
      this.#sealer.seal(changes, masker, details),
      bind(stack, this.#sealer.salt, { mode, given, outputs: resolved?.view.used().outputs ?? {} }, planned),
    ]);
    this.approvals.set(stack.id, {
      ...this.#blank(stack),
      status,
      location: (await stack.state.access()).location.uri,
      digests: await approvalDigests(stack),
      bound,
      changes: sealed,
      outputs: storeValue(masker.conceal(outputs)),
      pending,
    });
    return { status };
  }

  /** The approval of a stack whose plan failed, which approves nothing and replaces any older one. */
  #blank({ id, environment, workspace }: Stack): Approval {
    return {
      project: workspace.project.name,
      id,
      mode: this.options.mode,
      status: "failed",
      created: new Date().toISOString(),
      backend: this.survey.missing.of(environment).map(({ kind, name }) => ({ kind, name })),
      salt: this.#sealer.salt,
      changes: [],
      outputs: storeValue(new Unknown()),
      pending: true,
    };
  }
}

const NOTHING: { changes: []; outputs: Value } = { changes: [], outputs: {} };

/** A destroy can't wait for an output: its dependencies are going, not coming. */
export function destroyOutputs(stack: Stack): Fulfil {
  return knownOnly(answerFrom(outputsOrRecorded(stack)), (outputs) =>
    failure("output-gone", `${outputs} is gone, and the receipt of ${stack.id} doesn't hold it`, {
      hint: "give the input that uses it with --input KEY=VALUE; a secret is never in a receipt",
    }),
  );
}
