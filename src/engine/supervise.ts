import type { StackSettings } from "../config/model.ts";
import { pause } from "../core/abort.ts";
import { asWarning, diagnosticsOf, Failure } from "../core/diagnostics.ts";
import { TOOL_KILLED, withWayOn } from "./guards/killed-tool.ts";
import { runHook } from "./hooks.ts";
import type { Step } from "./step.ts";

/** Another try would plan against state that lacks what this one made. */
const NEVER_RETRIED = ["state-not-saved", TOOL_KILLED];

/** Runs a stack's work under its `timeout`, `retry` and `on_error` settings. */
export function supervise<T>(step: Step, settings: StackSettings, work: () => Promise<T>): Promise<T> {
  return step.within(settings.timeoutMs, async () => {
    try {
      return await retrying(step, settings.retry, work);
    } catch (cause) {
      const thrown = withWayOn(step.stack.id, cause);
      if (step.signal.aborted) throw thrown;
      await runHook(step, settings, "on_error").catch((second: unknown) => {
        step.warnings.push(...diagnosticsOf(second).map(asWarning));
      });
      throw thrown;
    }
  });
}

async function retrying<T>(step: Step, retry: StackSettings["retry"], work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (thrown) {
      if (!retry || attempt >= retry.attempts || step.signal.aborted || !(thrown instanceof Failure)) throw thrown;
      const pattern = retry.errors.find((candidate) => thrown.message.search(candidate) !== -1);
      if (!pattern || thrown.diagnostics.some(({ code }) => NEVER_RETRIED.includes(code))) throw thrown;
      const note = `attempt ${attempt} of ${retry.attempts} failed with an error that matches ${pattern}`;
      step.notes.push(note);
      (await step.runner()).write(`${note}: trying again`, { live: true });
      await pause(retry.delayMs, step.signal);
    }
  }
}
