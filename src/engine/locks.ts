import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Cancelled, type Diagnostic, diagnosticsOf, failure, warning } from "../core/diagnostics.ts";
import { caller } from "../host/machine.ts";
import type { Env } from "../host/runner.ts";
import type { Ledger } from "../state/ledger.ts";
import type { LockHolder } from "../state/store.ts";
import type { Stack } from "./stack.ts";

const POLL_MS = 1000;

export interface LockRequest {
  readonly ledger: Ledger;
  readonly id: string;
  readonly operation: string;
  readonly env: Env;
  /** How long to wait for another holder. */
  readonly waitMs?: number;
  readonly signal?: AbortSignal;
  /** Told if the lock could not be released. */
  warn(diagnostic: Diagnostic): void;
}

/** Does the work under a stack's lock. */
export async function withLock<T>(request: LockRequest, work: () => Promise<T>): Promise<T> {
  const { ledger, id, operation, env, waitMs = 0, signal } = request;
  const since = new Date().toISOString();
  const holder: LockHolder = { version: 1, id: randomUUID(), who: caller(env), pid: process.pid, operation, since };
  const deadline = Date.now() + waitMs;
  let refusal: Error | undefined;
  try {
    for (let other = await ledger.lock(id, holder); other; other = await ledger.lock(id, holder)) {
      if (Date.now() >= deadline) {
        refusal = failure("locked", `${id} is locked by ${describeHolder(other)}`, {
          hint: `wait for it, as --lock-timeout does; if that run is over, run \`stackctl unlock ${id}\``,
        });
        throw refusal;
      }
      await setTimeout(POLL_MS, undefined, { signal }).catch(() => {
        throw new Cancelled();
      });
    }
    return await work();
  } finally {
    // Also after a request for the lock that failed, since only its answer may have been lost.
    if (!refusal) {
      await ledger.unlock(id, holder.id).catch((thrown: unknown) => {
        const message = `the lock of ${id} could not be released\n${diagnosticsOf(thrown)[0]?.message}`;
        request.warn(warning("lock-left", message, { hint: `run \`stackctl unlock ${id}\`` }));
      });
    }
  }
}

export function describeHolder({ who, pid, operation, since }: LockHolder): string {
  return `${who} (${operation}, process ${pid}, since ${since})`;
}

/** Who holds a stack's lock, or else its tool's. */
export async function lockedBy(stack: Stack): Promise<string | undefined> {
  const [holder, toolHolder] = await Promise.all([
    stack.state.ledger().then((ledger) => ledger.holder(stack.id)),
    stack.state.access().then(async (access) => (await stack.driver()).lockHolder(access)),
  ]);
  return holder ? describeHolder(holder) : toolHolder;
}

/** What makes a plan of this stack doubtful: a held lock, or an apply that never ended. */
export async function lockWarnings(stack: Stack): Promise<Diagnostic[]> {
  const { id, state } = stack;
  const [who, receipt] = await Promise.all([lockedBy(stack), state.receipt()]);
  const warnings: Diagnostic[] = [];
  if (who) {
    const hint = `its state may be changing; if that run is over, run \`stackctl unlock ${id}\``;
    warnings.push(warning("locked", `${id} is locked by ${who}`, { hint }));
  }
  if (receipt?.outcome === "started") {
    const message = `the ${receipt.operation} of ${id} that ${receipt.caller} began at ${receipt.started} has not ended`;
    warnings.push(
      warning("unfinished-apply", message, { hint: "if that run is over, apply again to finish its work" }),
    );
  }
  return warnings;
}
