import type { Deferral } from "../adapters/adapter.ts";
import type { Fulfil, Request } from "../core/requests.ts";
import { sameValue } from "../core/stored-value.ts";
import { hasUnknown, type Value } from "../core/values.ts";
import { answerFrom, appliedOutputs } from "./outputs.ts";
import { type Planned, planStack } from "./plan-stack.ts";
import { resolveStack } from "./resolve.ts";
import type { Stack } from "./stack.ts";
import { type JobTerms, Step } from "./step.ts";

interface Guess {
  readonly asked: readonly { readonly request: Request; readonly answer: Value }[];
  readonly plan: Exclude<Planned["plan"], Deferral>;
  readonly step: Step;
  readonly endedAt: number;
}

/**
 * Plans stacks in idle slots, with the outputs that their dependencies have today. Such a plan is kept only if the
 * planned outputs turn out the same, and no change of a dependency could bear on it. So it is the very plan that
 * waiting would have given.
 */
export class PlansAhead {
  readonly #guesses = new Map<string, Guess>();

  /** A guess that fails or defers is dropped: the stack's own turn decides. */
  async guess(stack: Stack, terms: JobTerms, guard: () => Promise<unknown>): Promise<void> {
    const step = new Step(stack, () => {});
    const applied = answerFrom(appliedOutputs(stack.workspace));
    const asked: { request: Request; answer: Value }[] = [];
    try {
      // A hook may do anything, so it runs only when it is due.
      if ((await stack.blind().setting("hooks")) !== undefined || !(await stack.state.snapshot()).applied) return;
      await guard();
      const resolved = await resolveStack(stack, async (request) => {
        const value = await applied(request);
        asked.push({ request, answer: value });
        return value;
      });
      if (resolved.kind === "deferred" || hasUnknown(resolved.inputs)) return;
      (await step.runner()).write("Planning ahead, with the outputs that its dependencies have today.");
      const { plan } = await step.within(resolved.settings.timeoutMs, () => planStack(step, resolved, "normal", terms));
      if (plan.kind !== "deferred") this.#guesses.set(stack.id, { asked, plan, step, endedAt: Date.now() });
    } catch {
      // If the trouble is real, the stack's own turn meets it again.
    } finally {
      step.close();
    }
  }

  /** The plan made ahead for this step's stack, if it holds for these outputs and pending dependencies. */
  async take(step: Step, outputs: Fulfil, pending: readonly string[]): Promise<Planned["plan"] | undefined> {
    const guess = this.#guesses.get(step.stack.id);
    this.#guesses.delete(step.stack.id);
    // It was made as if no dependency had changes pending.
    if (!guess || (pending.length > 0 && !guess.plan.details?.ignoresPending)) return undefined;
    for (const { request, answer } of guess.asked) {
      const value = await outputs(request).catch(() => undefined);
      if (value === undefined || !sameValue(value, answer)) return undefined;
    }
    step.ahead = { startedAt: guess.step.startedAt, durationMs: guess.endedAt - guess.step.startedAt };
    step.findings = guess.step.findings;
    step.logFile = guess.step.logFile;
    step.warnings.push(...guess.step.warnings);
    return guess.plan;
  }
}
