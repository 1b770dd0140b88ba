import type { RunEvent } from "../core/events.ts";
import type { Phase } from "../core/results.ts";
import { colorsFor, type Screen } from "./screen.ts";
import { paintStatus } from "./summary.ts";
import { PHASE_NAMES, statusWord } from "./tally.ts";
import { duration, plain, plural } from "./text.ts";

/** Shows what is running, on standard error. */
export interface Progress {
  show(event: RunEvent, phase: Phase): void;
  /** Leaves the screen to other output, until `resume`. */
  pause(): void;
  resume(): void;
  close(): void;
}

/** Progress for a file, a pipe or CI: a line for each step, with its stack in front. */
export function plainProgress(screen: Screen, print: (text: string) => void): Progress {
  const colors = colorsFor(screen, screen.stderr);
  const line = (id: string, text: string): void => print(`${colors.dim(`[${id}]`)} ${text}\n`);
  const idle = (): void => {};
  return {
    show(event, phase) {
      if (event.type === "phase-started" && event.stacks.length > 0) {
        print(`${PHASE_NAMES[phase].doing} ${plural(event.stacks.length, "stack")}\n`);
      } else if (event.type === "stack-activity") {
        line(event.id, plain(event.activity));
      } else if (event.type === "stack-output") {
        for (const text of plain(event.line).split("\n")) if (text.trim() !== "") line(event.id, text);
      } else if (event.type === "stack-ended") {
        const { id, status, durationMs } = event.result;
        const time = durationMs > 0 ? ` (${duration(durationMs)})` : "";
        line(id, paintStatus(colors, status, statusWord(status, phase)) + time);
      }
    },
    pause: idle,
    resume: idle,
    close: idle,
  };
}
