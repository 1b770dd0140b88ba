import type { Io } from "../core/events.ts";

/** Turns a run's events into what a person sees. */
export interface Reporter extends Io {
  /** Resolves once all that was emitted has been written and the terminal is as it was found. */
  close(): Promise<void>;
}
