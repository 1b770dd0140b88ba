import { type Diagnostic, error, Failure, failure, gather, warning } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import type { RunResult, StackResult } from "../core/results.ts";
import type { Approval } from "../state/approval.ts";
import { StackApply, type StackApplyOptions } from "./apply-stack.ts";
import { checkGivenInputs } from "./given-inputs.ts";
import { destroyObjections } from "./guards/destruction.ts";
import { gatedOrder } from "./guards/gate.ts";
import { findOrphans } from "./orphans.ts";
import { Planning } from "./plan.ts";
import { Run } from "./run.ts";
import type { Selection } from "./select.ts";
import type { Stack } from "./stack.ts";
import { Survey } from "./survey.ts";
import type { Workspace } from "./workspace.ts";

export interface ApplyOptions extends StackApplyOptions {
  /** Plan and apply each stack in one pass. */
  readonly yes?: boolean;
  /** Saved plans, one for each selected stack. They bind also under `yes`. */
  readonly approvals?: ReadonlyMap<string, Approval>;
}

/** `apply`, or in the mode `destroy`, `destroy`. */
export async function apply(
  workspace: Workspace,
  selection: Selection,
  io: Io,
  options: ApplyOptions,
): Promise<RunResult> {
  const command = options.mode === "destroy" ? "destroy" : "apply";
  const mustAsk = !options.yes && !options.approvals && selection.stacks.length > 0;
  if (mustAsk && !io.confirm) {
    throw failure("approval-required", `${command} needs an approval, and there is no terminal to ask at`, {
      hint: "pass --yes, or --plans DIR with what plan --out-dir saved",
    });
  }
  const run = new Run(workspace, selection, io, options);
  await checkGivenInputs(selection.stacks, options.inputs ?? {});
  const survey = await Survey.take(run, options);
  const objections = [
    ...(options.approvals ? unusableApprovals(selection.stacks, options.approvals, survey, options) : []),
    ...(command === "destroy" ? await destroyObjections(workspace, selection, survey.orphans, options) : []),
  ];
  if (objections.length > 0) throw new Failure(objections);
  await warnOfLocalStateInCi(run);

  let { approvals } = options;
  if (mustAsk) {
    const planning = new Planning(run, survey, options, "ask");
    const plans = await planning.all();
    if (!(await isApproved(run, command, plans, options))) return run.result(command, plans);
    approvals = planning.approvals;
    // The person may have taken hours.
    for (const id of workspace.project.stacks.keys()) workspace.stack(id).state.refresh();
    if (command === "destroy") {
      const orphans = await findOrphans(workspace, selection.environments);
      const newer = await destroyObjections(workspace, selection, orphans, options);
      if (newer.length > 0) throw new Failure(newer);
    }
  }

  const working = command === "destroy" ? await withState(selection.stacks) : selection.stacks;
  if (!run.interrupted)
    await survey.missing.create(
      working.map(({ environment }) => environment),
      io,
    );
  const results = await run.phase(command, {
    order: command === "apply" ? await gatedOrder(selection, options) : undefined,
    visit: (step) => new StackApply(run, survey, step, options, approvals?.get(step.stack.id)).perform(),
  });
  return run.result(command, results);
}

/** Asks once for the whole run. Plans that change nothing need no yes. */
async function isApproved(
  run: Run,
  command: "apply" | "destroy",
  plans: readonly StackResult[],
  { allowDeferred }: ApplyOptions,
): Promise<boolean> {
  if (run.interrupted) return false;
  const failed = plans.find(({ status }) => status === "failed");
  if (failed) {
    const hint = `put that right, or leave it out with '!...${failed.id}'`;
    run.report(error("plan-failed", `nothing was changed, because the plan of ${failed.id} failed`, { hint }));
    return false;
  }
  const changing = plans.filter(({ status }) => status !== "unchanged").length;
  if (changing === 0 && (run.missingBackend.length === 0 || command === "destroy")) return true;
  const stacks = changing === 1 ? "1 stack" : `${changing} stacks`;
  const deferred = plans.filter(({ status }) => status === "deferred").length;
  const later = deferred > 0 && !allowDeferred ? ` (${deferred} deferred, to be asked about once planned)` : "";
  const text = `${command === "destroy" ? "Destroy" : "Apply the changes to"} ${stacks}${later}?`;
  if (await run.io.confirm?.({ text }, run.workspace.options.signals.interrupt)) return true;
  if (!run.interrupted) run.report(error("not-approved", "nothing was changed, because the answer was not yes"));
  return false;
}

function unusableApprovals(
  stacks: readonly Stack[],
  approvals: ReadonlyMap<string, Approval>,
  survey: Survey,
  { mode }: ApplyOptions,
): Diagnostic[] {
  return stacks.flatMap(({ id, environment }) => {
    const approval = approvals.get(id);
    const hint = "plan again with --out-dir";
    if (!approval || approval.status === "failed") {
      return error("no-approval", `the saved plan of ${id} failed, so it approves nothing`, { stack: id, hint });
    }
    if (approval.mode !== mode) {
      const [saved, wanted] = mode === "destroy" ? ["an apply", "apply"] : ["a destroy", "destroy"];
      return error("no-approval", `the saved plan of ${id} is for ${saved}`, { hint: `use ${wanted} --plans` });
    }
    return survey.missing
      .of(environment)
      .filter((part) => !approval.backend.some(({ kind, name }) => kind === part.kind && name === part.name))
      .map(({ kind, name }) => error("beyond-approval", `creating the ${kind} ${name} was not approved`, { hint }));
  });
}

async function withState(stacks: readonly Stack[]): Promise<Stack[]> {
  const snapshots = await gather(stacks.map(({ state }) => state.snapshot()));
  return stacks.filter((_, index) => snapshots[index]?.applied);
}

async function warnOfLocalStateInCi(run: Run): Promise<void> {
  const { CI } = run.workspace.options.env;
  if (!CI || CI === "false") return;
  for (const environment of new Set(run.selection.stacks.map((stack) => stack.environment))) {
    if ((await environment.state()).backend.kind !== "local") continue;
    const message = `${environment.name} keeps its state in stackctl.state/, which ends with this CI job`;
    run.report(warning("local-state-in-ci", message, { hint: "set state.bucket" }));
  }
}
