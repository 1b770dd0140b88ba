import type { StackSettings } from "../../config/model.ts";
import { pause } from "../../core/abort.ts";
import { asWarning, type Code, diagnosticsOf, Failure } from "../../core/diagnostics.ts";
import { TOOL_KILLED, withAcknowledgeHint } from "../records/killed-tool.ts";
import { runHook } from "./hooks.ts";
import type { Task } from "./task.ts";

/** Another try would plan against state that lacks what this one made. */
const NEVER_RETRIED: readonly Code[] = ["state-not-saved", TOOL_KILLED];

/** Runs a stack's work under its `timeout`, `retry` and `on_error` settings. */
export function supervise<T>(task: Task, settings: StackSettings, work: (isRetry: boolean) => Promise<T>): Promise<T> {
  return task.within(settings.timeoutMs, async () => {
    try {
      return await retrying(task, settings.retry, work);
    } catch (cause) {
      const thrown = withAcknowledgeHint(task.stack.id, cause);
      if (task.signal.aborted) throw thrown;
      await runHook(task, settings, "on_error").catch((second: unknown) => {
        task.warn(...diagnosticsOf(second).map(asWarning));
      });
      throw thrown;
    }
  });
}

async function retrying<T>(
  task: Task,
  retry: StackSettings["retry"],
  work: (isRetry: boolean) => Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt > 1);
    } catch (thrown) {
      if (!retry || attempt >= retry.attempts || task.signal.aborted || !(thrown instanceof Failure)) throw thrown;
      const pattern = retry.errors.find((candidate) => thrown.message.search(candidate) !== -1);
      if (!pattern || thrown.diagnostics.some(({ code }) => NEVER_RETRIED.includes(code))) throw thrown;
      const note = `attempt ${attempt} of ${retry.attempts} failed with an error that matches ${pattern}`;
      task.note(note);
      (await task.runner()).write(`${note}: trying again`, { live: true });
      await pause(retry.delayMs, task.signal);
    }
  }
}
