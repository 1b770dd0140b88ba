import type { ApplicablePlan, Deferral, Preview, Session } from "../adapters/adapter.ts";
import { runHook } from "./hooks.ts";
import type { Resolved } from "./resolve.ts";
import type { JobTerms, Step } from "./step.ts";

export type Mode = "normal" | "destroy";

export interface Planned {
  readonly session: Session;
  readonly plan: ApplicablePlan | Preview | Deferral;
}

/** One plan of one stack, with its hooks and its policy. `beforeTool` runs once hooks have had their say on the source. */
export async function planStack(
  step: Step,
  resolved: Resolved,
  mode: Mode,
  terms: JobTerms,
  beforeTool?: () => Promise<void>,
): Promise<Planned> {
  const { settings } = resolved;
  await runHook(step, settings, "before_plan");
  await beforeTool?.();
  const session = await step.prepare(resolved, terms);
  const plan = await session.plan(mode);
  if (plan.kind === "deferred") return { session, plan };

  step.stack.workspace.masker.add(plan.outputs);
  step.findings = plan;
  if (settings.policy !== undefined) await (await import("./policy.ts")).checkPolicy(step, resolved, mode, plan);
  await runHook(step, settings, "after_plan");
  return { session, plan };
}
