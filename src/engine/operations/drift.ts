import type { Io } from "../../core/events.ts";
import type { RunResult } from "../../core/results.ts";
import { hasUnknown, waitsFor } from "../../core/values.ts";
import { resolveStack } from "../model/resolve.ts";
import { outputsOrRecorded, reread, type Stack } from "../model/stack.ts";
import { receiptMatches } from "../records/digests.ts";
import { lockWarnings } from "../records/locks.ts";
import { guardReading } from "../run/guard-state.ts";
import { startJob } from "../run/job.ts";
import { preflight } from "../run/preflight.ts";
import { type Outcome, Run, type RunOptions } from "../run/run.ts";
import { supervise } from "../run/supervise.ts";
import type { Task } from "../run/task.ts";
import type { Selection } from "../select/select.ts";

/** Finds what was changed outside since each stack's last apply. It writes nothing. */
export async function drift(selection: Selection, io: Io, options: RunOptions): Promise<RunResult> {
  const run = new Run(selection, io, options);
  const { missing, orphansNear, reported } = await preflight(run, {});

  async function visit(task: Task): Promise<Outcome> {
    // Its state and its receipt must be of one moment, and another stack may have read the state long ago.
    const stack = reread(task.stack);
    task.warn(...(await guardReading({ stack, orphans: () => orphansNear(stack), permissions: {} })));
    task.warn(...(await lockWarnings(stack)));
    if (!(await stack.state.isApplied())) return nothingApplied(task, stack);

    const resolved = await resolveStack(stack, outputsOrRecorded(stack));
    if (resolved.kind === "deferred") return unknown(resolved.reason, { waitsFor: resolved.waitsFor, pending: true });
    if (hasUnknown(resolved.inputs)) {
      return unknown("its inputs are not known yet", { waitsFor: waitsFor(resolved.inputs), pending: true });
    }
    const backendReady = missing.of(stack.environment).length === 0;
    const terms = { access: "read", args: options.args ?? [], backendReady, pendingDependencies: [] } as const;
    const findings = await supervise(task, resolved.settings, async () =>
      (await startJob(task, resolved, terms)).session.drift(),
    );
    task.show(findings);
    const pending = !(await receiptMatches(resolved));
    const { changes, unjudged } = findings;
    if (changes.length === 0)
      return unjudged === undefined ? { status: "unchanged", pending } : unknown(unjudged, { pending });
    if (unjudged !== undefined) task.note(`more may have drifted: ${unjudged}`);
    return { status: "planned", pending };
  }

  return run.result("drift", await run.phase("drift", { visit }), reported);
}

function unknown(why: string, rest: Pick<Outcome, "waitsFor" | "pending">): Outcome {
  return { status: "unknown", reason: `can't tell whether it has drifted: ${why}`, ...rest };
}

async function nothingApplied(task: Task, { state }: Stack): Promise<Outcome> {
  if (await state.matchesReceipt()) return { status: "unchanged" };
  const receipt = await state.receipt();
  if (receipt?.complete && receipt.operation !== "destroy") {
    const notes = ["it was destroyed outside stackctl"];
    task.show({ changes: [{ address: "state", action: "delete" }], display: [], notes });
    return { status: "planned", pending: true };
  }
  return { status: "unchanged", pending: true };
}
