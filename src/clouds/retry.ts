import { setTimeout as sleep } from "node:timers/promises";

/** A busy server is worth many tries. Each try of a silent one costs a whole timeout. */
const ATTEMPTS: Readonly<Record<string, number>> = { busy: 8, unreachable: 3, silent: 2 };

/** Sends a request again while `troubleOf` calls its error busy, unreachable or silent. Throws the last error. */
export async function withRetries<T>(
  send: (repeated: boolean) => Promise<T>,
  troubleOf: (thrown: unknown) => string | undefined,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await send(attempt > 1);
    } catch (thrown) {
      if (attempt >= (ATTEMPTS[troubleOf(thrown) ?? ""] ?? 1)) throw thrown;
      await sleep(25 * 2 ** attempt * (1 + Math.random()));
    }
  }
}
