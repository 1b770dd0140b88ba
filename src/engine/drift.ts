import type { Io } from "../core/events.ts";
import type { RunResult } from "../core/results.ts";
import { hasUnknown, waitsFor } from "../core/values.ts";
import { receiptMatches } from "./digests.ts";
import { guardNewState } from "./guards/new-state.ts";
import { guardRescue } from "./guards/rescue.ts";
import { lockWarnings } from "./locks.ts";
import { answerFrom, outputsOrRecorded } from "./outputs.ts";
import { resolveStack } from "./resolve.ts";
import { type Outcome, Run, type RunOptions } from "./run.ts";
import type { Selection } from "./select.ts";
import type { Step } from "./step.ts";
import { supervise } from "./supervise.ts";
import { Survey } from "./survey.ts";
import type { Workspace } from "./workspace.ts";

/** Finds what was changed outside since each stack's last apply. It writes nothing. */
export async function drift(
  workspace: Workspace,
  selection: Selection,
  io: Io,
  options: RunOptions,
): Promise<RunResult> {
  const run = new Run(workspace, selection, io, options);
  const survey = await Survey.take(run, {});

  async function visit(step: Step): Promise<Outcome> {
    const { stack } = step;
    await guardRescue(stack, "read");
    step.warnings.push(...(await guardNewState(stack, survey.around(stack), {})), ...(await lockWarnings(stack)));
    if (!(await stack.state.snapshot()).applied) return nothingApplied(step);

    const resolved = await resolveStack(stack, answerFrom(outputsOrRecorded(stack)));
    if (resolved.kind === "deferred") return unknown(resolved.reason, { waitsFor: resolved.waitsFor, pending: true });
    if (hasUnknown(resolved.inputs)) {
      return unknown("its inputs are not known yet", { waitsFor: waitsFor(resolved.inputs), pending: true });
    }
    const backendReady = survey.backendReady(stack);
    const terms = { access: "read", args: options.args ?? [], backendReady, pendingDependencies: [] } as const;
    const findings = await supervise(step, resolved.settings, async () =>
      (await step.prepare(resolved, terms)).drift(),
    );
    step.findings = findings;
    const pending = !(await receiptMatches(stack, resolved));
    const { changes, unjudged } = findings;
    if (changes.length === 0)
      return unjudged === undefined ? { status: "unchanged", pending } : unknown(unjudged, { pending });
    if (unjudged !== undefined) step.notes.push(`more may have drifted: ${unjudged}`);
    return { status: "planned", pending };
  }

  return run.result("drift", await run.phase("drift", { visit }));
}

function unknown(why: string, rest: Pick<Outcome, "waitsFor" | "pending">): Outcome {
  return { status: "unknown", reason: `can't tell whether it has drifted: ${why}`, ...rest };
}

async function nothingApplied(step: Step): Promise<Outcome> {
  const { state } = step.stack;
  if (await state.isAsReceipted()) return { status: "unchanged" };
  const receipt = await state.receipt();
  if (receipt?.complete && receipt.operation !== "destroy") {
    const notes = ["it was destroyed outside stackctl"];
    step.findings = { changes: [{ address: "state", action: "delete" }], display: [], notes };
    return { status: "planned", pending: true };
  }
  return { status: "unchanged", pending: true };
}
