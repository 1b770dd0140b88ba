import { failure } from "../core/diagnostics.ts";

/** Who holds one of stackctl's own locks. */
export interface LockHolder {
  readonly version: 1;
  /** Unique to one taking of the lock. */
  readonly id: string;
  /** `user@host`. */
  readonly who: string;
  readonly pid: number;
  readonly operation: string;
  /** ISO 8601. */
  readonly since: string;
}

/** stackctl's own locks in a store. They outlive the process that took them. */
export interface Locks {
  /** Takes a lock, or returns who has it. */
  lock(key: string, holder: LockHolder): Promise<LockHolder | undefined>;
  holder(key: string): Promise<LockHolder | undefined>;
  /** Releases the lock if `id` still holds it. With no id, releases it whoever holds it. */
  unlock(key: string, id?: string): Promise<void>;
}

export interface ReadOptions {
  /** Skips the request that confirms an object's absence. For one that is seldom there, and harmless to miss once. */
  readonly peek?: boolean;
}

/** One place where locks are kept: a folder, a bucket or a table. */
export interface LockPlace {
  /** False if the lock is held. */
  take(key: string, record: string): Promise<boolean>;
  find(key: string, options?: ReadOptions): Promise<HeldLock | undefined>;
}

export interface HeldLock {
  readonly record: string;
  /** Releases this taking of the lock, and never a later one. */
  release(): Promise<void>;
}

/** A lock is held once every place has granted it. All runs take the places in one order, so none can deadlock. */
export function locksIn(places: readonly LockPlace[]): Locks {
  return {
    async lock(key, holder) {
      const tried: LockPlace[] = [];
      try {
        for (const place of places) {
          tried.push(place);
          const rival = await take(place, key, holder);
          if (rival === undefined) continue;
          await release(tried.slice(0, -1), key, holder.id);
          return rival;
        }
        return undefined;
      } catch (thrown) {
        // A request that failed may still have been carried out.
        await Promise.allSettled(tried.map((place) => release([place], key, holder.id)));
        throw thrown;
      }
    },
    async holder(key) {
      const held = (await Promise.all(places.map((place) => place.find(key, { peek: true })))).find(Boolean);
      return held && parseHolder(key, held.record);
    },
    unlock: (key, id) => release(places, key, id),
  };
}

async function take(place: LockPlace, key: string, holder: LockHolder): Promise<LockHolder | undefined> {
  // A rival may let go between the refusal and our look at who it is.
  for (let round = 0; round < 20; round++) {
    if (await place.take(key, JSON.stringify(holder))) return undefined;
    const held = await place.find(key);
    if (held === undefined) continue;
    const rival = parseHolder(key, held.record);
    return rival.id === holder.id ? undefined : rival;
  }
  throw failure("lock-contended", `the lock ${key} keeps changing hands`, { hint: "try again in a moment" });
}

async function release(places: readonly LockPlace[], key: string, id: string | undefined): Promise<void> {
  for (const place of places.toReversed()) {
    const held = await place.find(key);
    if (held && (id === undefined || parseRecord(held.record)?.id === id)) await held.release();
  }
}

function parseRecord(record: string): { version?: unknown; id?: unknown } | undefined {
  try {
    return JSON.parse(record);
  } catch {
    return undefined;
  }
}

function parseHolder(key: string, record: string): LockHolder {
  const parsed = parseRecord(record);
  if (parsed?.version === 1 && typeof parsed.id === "string") return parsed as LockHolder;
  if (typeof parsed?.version === "number" && parsed.version > 1) {
    throw failure("newer-format", `the lock ${key} is held by a newer version of stackctl`, {
      hint: "wait for that run to end, and upgrade stackctl",
    });
  }
  throw failure("lock-unreadable", `the lock ${key} is held, but does not say by whom`, {
    hint: "if no run is going on, clear it with `stackctl unlock`",
  });
}
