import { setTimeout } from "node:timers/promises";
import { Cancelled } from "./diagnostics.ts";

/**
 * Listens for an abort until the returned function is called. The listener's own `signal` option would do this, but
 * Node 20 forgets it in a garbage collection.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  signal.addEventListener("abort", listener);
  return () => signal.removeEventListener("abort", listener);
}

/** Waits, or throws `Cancelled` at an abort. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(milliseconds, undefined, { signal }).catch(() => {
    throw new Cancelled();
  });
}
