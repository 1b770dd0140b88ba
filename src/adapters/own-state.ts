import { randomUUID } from "node:crypto";
import * as z from "zod";
import { failure } from "../core/diagnostics.ts";
import { canonical } from "../core/stored-value.ts";
import {
  isList,
  isMap,
  mapEntries,
  markSecret,
  reveal,
  secretPaths,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../core/values.ts";
import { sha256 } from "../host/hashing.ts";
import { readDocument, writeDocument } from "../state/document.ts";
import type { StateStore } from "../state/store.ts";
import {
  NO_STATE,
  type StateContents,
  type StateDriver,
  type StateLocation,
  type StoredState,
} from "./contract/index.ts";

/** What stackctl keeps for a tool that has no state of its own. Leaves may be secret, but not unknown. */
interface OwnState {
  readonly outputs: ValueMap;
  /** Whatever else the adapter must remember. */
  readonly data: ValueMap;
}

const valueMap = z.custom<ValueMap>((value) => isMap(value as Value));
const FORMAT = {
  name: "state" as const,
  version: 1,
  /** The random `salt` keeps anyone from guessing the file's secrets from its digest, which is shown. */
  schema: z.object({ salt: z.string(), secret: z.array(z.string()), outputs: valueMap, data: valueMap }),
  remedy: "restore it from an earlier version or a backup",
};

/** The state driver for every such tool. These tools have no lock besides stackctl's. */
export function ownStateDriver(tool: string): StateDriver {
  return {
    locate: async ({ project, id, store }) => locationIn(store, `${project}/${id}/${tool}.state.json`),
    read: readContents,
    lockHolder: async () => undefined,
    unlock: async () => {},
    move,
  };
}

export function locationIn(store: StateStore, key: string): StateLocation {
  return { uri: store.uri(key), details: { key } };
}

export async function readOwnState(place: StoredState): Promise<OwnState | undefined> {
  const body = await place.store.read(keyOf(place));
  return body && decode(body, place);
}

/** Writes nothing if the content is the same, so that the version stays too. */
export async function writeOwnState(place: StoredState, state: OwnState): Promise<void> {
  const stored = await readOwnState(place);
  const content = unmark(state);
  if (stored !== undefined && canonical(unmark(stored)) === canonical(content)) return;
  await place.store.write(keyOf(place), writeDocument(FORMAT, { salt: randomUUID(), ...content }));
}

export function clearOwnState(place: StoredState): Promise<void> {
  return place.store.remove(keyOf(place));
}

async function readContents(place: StoredState): Promise<StateContents> {
  const body = await place.store.read(keyOf(place));
  if (body === undefined) return NO_STATE;
  const { outputs, data } = decode(body, place);
  const version = sha256(body).slice(0, 32);
  return { exists: true, applied: true, version, outputs: async () => outputs, values: () => ({ outputs, data }) };
}

async function move(from: StoredState, to: StoredState): Promise<void> {
  const body = await from.store.read(keyOf(from));
  if (body === undefined || from.location.uri === to.location.uri) return;
  await to.store.write(keyOf(to), body, { ifAbsent: true });
  if (!(await to.store.read(keyOf(to)))?.equals(body)) {
    throw failure("state-exists", `${to.location.uri} holds a different state from ${from.location.uri}`, {
      hint: "nothing was removed: destroy or forget the one that you don't want, then move again",
    });
  }
  await clearOwnState(from);
}

export function keyOf({ location }: StoredState): string {
  const { key } = location.details;
  if (key === undefined) throw failure("bad-state", `the record of ${location.uri} does not say where that state is`);
  return key;
}

/** The values without their marks, and the paths of the secret ones. */
function unmark({ outputs, data }: OwnState): { secret: string[]; outputs: ValueMap; data: ValueMap } {
  const secret = secretPaths({ outputs, data }).map((path) => JSON.stringify(path));
  return { secret: secret.sort(), outputs: reveal(outputs) as ValueMap, data: reveal(data) as ValueMap };
}

function decode(body: Buffer, { location }: StoredState): OwnState {
  const { secret, outputs, data } = readDocument(FORMAT, body, location.uri);
  const paths = new Set(secret);
  const mark = (value: Value, path: ValuePath): Value => {
    if (paths.has(JSON.stringify(path))) return markSecret(value);
    if (isList(value)) return value.map((item, index) => mark(item, [...path, index]));
    return isMap(value) ? mapEntries(value, (item, key) => mark(item, [...path, key])) : value;
  };
  return { outputs: mark(outputs, ["outputs"]) as ValueMap, data: mark(data, ["data"]) as ValueMap };
}
