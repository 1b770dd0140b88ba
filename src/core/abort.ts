import { setTimeout } from "node:timers/promises";
import { Cancelled } from "./diagnostics.ts";

/**
 * Listens for an abort until the returned function is called. `addEventListener` has a `signal` option for this, but on
 * Node 20 it stops working after a garbage collection.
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
