import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { cached } from "../../core/once.ts";
import { withRetries } from "../retry.ts";
import { type Action, azureFailure, headerOf, troubleOf } from "./errors.ts";

const LONGEST_PAUSE_SECONDS = 30;

/** For each host. Requests wait here and not in the pool of sockets, where the wait would count towards their timeout. */
const queues = new Map<string, LimitFunction>();

/**
 * Repeats `send` while that may help, and turns what it still throws into a `Failure`. The SDKs' own retries are off,
 * because they don't cover reading a body, and they wait minutes for a host that is down.
 */
export function retrying<T>(action: Action, send: (repeated: boolean) => Promise<T>): Promise<T> {
  let pause = 0;
  async function attempt(repeated: boolean): Promise<T> {
    if (pause > 0) await sleep(Math.min(pause, LONGEST_PAUSE_SECONDS) * 1000);
    return cached(queues, action.host, () => pLimit(50))(() => send(repeated));
  }
  return withRetries(attempt, (thrown) => {
    // Resource Manager turns away whatever comes before the time that it named.
    pause = Number(headerOf(thrown, "retry-after"));
    return troubleOf(thrown);
  }).catch((thrown: unknown) => Promise.reject(azureFailure(thrown, action)));
}
