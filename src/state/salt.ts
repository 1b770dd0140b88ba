import { cached } from "../core/once.ts";
import { newSalt } from "../host/hashing.ts";
import type { Ledger } from "./ledger.ts";
import type { StateStore } from "./store.ts";

const salts = new WeakMap<StateStore, Map<string, Promise<string>>>();

/**
 * The random salt of a project's receipts, made by the first apply that has a secret. Each digest carries its salt, so
 * losing this object only costs time: receipts with the same secrets then no longer share one slow hash.
 */
export function sharedSalt({ store, prefix }: Ledger): Promise<string> {
  const key = `${prefix}salt.json`;
  const read = async (): Promise<string | undefined> =>
    /"salt":"([0-9a-f]{32})"/.exec(String(await store.read(key)))?.[1];
  const make = async (): Promise<string> => {
    const salt = newSalt();
    const first = await store.write(key, JSON.stringify({ version: 1, salt }), { ifAbsent: true });
    return first ? salt : ((await read()) ?? salt);
  };
  const known = salts.get(store) ?? new Map<string, Promise<string>>();
  salts.set(store, known);
  // An apply should not fail because the salt can't be read or written.
  return cached(known, key, () =>
    read()
      .then((salt) => salt ?? make())
      .catch(newSalt),
  );
}
