import { mkdir } from "node:fs/promises";
import { asWarning } from "../../core/diagnostics.ts";
import type { Io } from "../../core/events.ts";
import type { RunResult } from "../../core/results.ts";
import { loadApprovals, saveApproval } from "../../state/approval.ts";
import { objections } from "../guards/index.ts";
import { type ChangeOptions, requestOf } from "../run/change-request.ts";
import { planAll } from "../run/planning.ts";
import { preflight } from "../run/preflight.ts";
import { Run } from "../run/run.ts";
import type { Selection } from "../select/select.ts";

export interface PlanOptions extends ChangeOptions {
  /** Where to save approvals. */
  readonly outDir?: string;
  /** Where earlier jobs saved theirs, whose planned outputs this one builds on. */
  readonly earlierDir?: string;
}

export async function plan(selection: Selection, io: Io, options: PlanOptions): Promise<RunResult> {
  const { permissions = {}, planAhead, outDir, earlierDir } = options;
  const { project } = selection.context;
  const earlier = earlierDir === undefined ? undefined : await loadApprovals(earlierDir, project.name);
  const run = new Run(selection, io, options);
  const request = await requestOf(selection.stacks, options);
  const found = await preflight(run, permissions);
  if (request.mode === "destroy") {
    const refusals = await objections("destroy", { selection, orphans: found.orphans, permissions });
    for (const refusal of refusals) run.report(asWarning(refusal));
  }
  const purpose = outDir === undefined ? "show" : "save";
  const { results, approvals } = await planAll(run, found, { request, permissions, purpose, planAhead, earlier });
  if (outDir !== undefined) {
    await mkdir(outDir, { recursive: true });
    for (const approval of approvals.values()) await saveApproval(outDir, approval);
  }
  return run.result("plan", results, found.reported);
}
