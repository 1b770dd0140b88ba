import { randomUUID } from "node:crypto";
import * as z from "zod";
import { failure } from "../core/diagnostics.ts";
import { canonical } from "../core/stored-value.ts";
import {
  isList,
  isMap,
  mapEntries,
  mapLeaves,
  markSecret,
  reveal,
  Secret,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../core/values.ts";
import { sha256 } from "../host/hashing.ts";
import { readDocument, writeDocument } from "../state/document.ts";
import type { Driver, StateAccess, StateSnapshot } from "./adapter.ts";

/** What stackctl keeps for a tool that has no state of its own. Leaves may be secret, but not unknown. */
export interface OwnState {
  readonly outputs: ValueMap;
  /** Whatever else the adapter must remember. */
  readonly data: ValueMap;
}

/** A `Job` or a `StateAccess`. */
export type OwnStatePlace = Pick<StateAccess, "store" | "location">;

const valueMap = z.custom<ValueMap>((value) => isMap(value as Value));
const FORMAT = {
  name: "state",
  version: 1,
  /** The random `salt` is stored nowhere else, so the file's digest can't be used to guess at its secrets. */
  schema: z.object({ salt: z.string(), secret: z.array(z.string()), outputs: valueMap, data: valueMap }),
  remedy: "restore it from an earlier version or a backup",
};

/** The part of a driver that is the same for every such tool. None has a lock besides stackctl's. */
export function ownStateDriver(
  tool: string,
): Pick<Driver, "locate" | "readState" | "lockHolder" | "unlock" | "moveState"> {
  return {
    locate: async ({ project, id, store }) => {
      const key = `${project}/${id}/${tool}.state.json`;
      return { uri: store.uri(key), details: { key } };
    },
    readState: snapshot,
    lockHolder: async () => undefined,
    unlock: async () => {},
    moveState: move,
  };
}

export async function readOwnState(place: OwnStatePlace): Promise<OwnState | undefined> {
  const body = await place.store.read(keyOf(place));
  return body && decode(body, place);
}

/** Writes nothing if the content is the same, so that the version stays too. */
export async function writeOwnState(place: OwnStatePlace, state: OwnState): Promise<void> {
  const stored = await readOwnState(place);
  const content = unmark(state);
  if (stored !== undefined && canonical(unmark(stored)) === canonical(content)) return;
  await place.store.write(keyOf(place), writeDocument(FORMAT, { salt: randomUUID(), ...content }));
}

export function clearOwnState(place: OwnStatePlace): Promise<void> {
  return place.store.remove(keyOf(place));
}

async function snapshot(place: OwnStatePlace): Promise<StateSnapshot> {
  const body = await place.store.read(keyOf(place));
  if (body === undefined) return { exists: false, applied: false, outputs: async () => ({}) };
  const { outputs } = decode(body, place);
  const version = sha256(body).slice(0, 32);
  return { exists: true, applied: true, version, outputs: async () => outputs };
}

async function move(from: OwnStatePlace, to: OwnStatePlace): Promise<void> {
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

export function keyOf({ location }: OwnStatePlace): string {
  const { key } = location.details;
  if (key === undefined) throw failure("bad-state", `the record of ${location.uri} does not say where that state is`);
  return key;
}

/** Plain values, with the paths of the secret ones beside them. */
function unmark({ outputs, data }: OwnState): { secret: string[]; outputs: ValueMap; data: ValueMap } {
  const secret: string[] = [];
  const plain = (map: ValueMap, name: string): ValueMap =>
    mapLeaves(map, (leaf, path) => {
      if (leaf instanceof Secret) secret.push(JSON.stringify([name, ...path]));
      return reveal(leaf);
    }) as ValueMap;
  const content = { outputs: plain(outputs, "outputs"), data: plain(data, "data") };
  return { secret: secret.sort(), ...content };
}

function decode(body: Buffer, { location }: OwnStatePlace): OwnState {
  const document = readDocument(FORMAT, body, location.uri);
  const secret = new Set(document.secret);
  const mark = (value: Value, path: ValuePath): Value => {
    if (secret.has(JSON.stringify(path))) return markSecret(value);
    if (isList(value)) return value.map((item, index) => mark(item, [...path, index]));
    return isMap(value) ? markEntries(value, path) : value;
  };
  const markEntries = (map: ValueMap, path: ValuePath): ValueMap =>
    mapEntries(map, (item, key) => mark(item, [...path, key]));
  return { outputs: markEntries(document.outputs, ["outputs"]), data: markEntries(document.data, ["data"]) };
}
