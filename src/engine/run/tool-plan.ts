import type { ApplicablePlan, Deferral, Preview } from "../../adapters/contract/index.ts";
import type { Mode, Resolved } from "../model/resolve.ts";
import { runHook } from "./hooks.ts";
import { type JobTerms, type StartedJob, startJob } from "./job.ts";
import type { Task } from "./task.ts";

export interface ToolPlan extends StartedJob {
  readonly plan: ApplicablePlan | Preview | Deferral;
}

/** Has the tool plan a stack, and then runs its policy and its `after_plan` hook. The caller runs `before_plan`. */
export async function planWithTool(task: Task, resolved: Resolved, mode: Mode, terms: JobTerms): Promise<ToolPlan> {
  const { stack, settings } = resolved;
  const job = await startJob(task, resolved, terms);
  const plan = await job.session.plan(mode);
  if (plan.kind === "deferred") return { ...job, plan };

  stack.context.masker.add(plan.outputs);
  task.show(plan);
  if (settings.policy !== undefined) {
    const { checkPolicy } = await import("./policy.ts");
    await checkPolicy(task, resolved, { mode, plan, copy: job.copy });
  }
  await runHook(task, settings, "after_plan", job.copy);
  return { ...job, plan };
}
