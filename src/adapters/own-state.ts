import { createHash, randomUUID } from "node:crypto";
import { z } from "zod";
import { failure } from "../core/diagnostics.ts";
import { fromPlain, parseJson, stringifyJson } from "../core/json.ts";
import {
  isList,
  isMap,
  mapEntries,
  mapLeaves,
  markSecret,
  Numeral,
  reveal,
  Secret,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../core/values.ts";
import type { Driver, StateAccess, StateSnapshot } from "./adapter.ts";

const FORMAT = 1;

/** What stackctl keeps for a tool that has no state of its own. Leaves may be secret, but not unknown. */
export interface OwnState {
  readonly outputs: ValueMap;
  /** Whatever else the adapter must remember. */
  readonly data: ValueMap;
}

/** A `Job` or a `StateAccess`. */
export type OwnStatePlace = Pick<StateAccess, "store" | "location">;

const mapSchema = z.custom<ValueMap>((value) => isMap(value as Value));
const documentSchema = z.object({ outputs: mapSchema, data: mapSchema, secret: z.array(z.string()) });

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
  if (stored !== undefined && encode(stored, "") === encode(state, "")) return;
  await place.store.write(keyOf(place), encode(state, randomUUID()));
}

export function clearOwnState(place: OwnStatePlace): Promise<void> {
  return place.store.remove(keyOf(place));
}

async function snapshot(place: OwnStatePlace): Promise<StateSnapshot> {
  const body = await place.store.read(keyOf(place));
  if (body === undefined) return { exists: false, applied: false, outputs: async () => ({}) };
  const { outputs } = decode(body, place);
  const version = createHash("sha256").update(body).digest("hex").slice(0, 32);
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

function keyOf({ location }: OwnStatePlace): string {
  const { key } = location.details;
  if (key === undefined) throw failure("bad-state", `the record of ${location.uri} does not say where that state is`);
  return key;
}

/** The random `salt` is stored nowhere else, so the file's digest can't be used to guess at its secrets. */
function encode({ outputs, data }: OwnState, salt: string): string {
  const secret: string[] = [];
  const content = mapLeaves(sortKeys({ outputs, data }), (leaf, path) => {
    if (leaf instanceof Secret) secret.push(JSON.stringify(path));
    return sortKeys(reveal(leaf));
  });
  return `${stringifyJson(fromPlain({ version: FORMAT, salt, secret, ...(content as ValueMap) }), "  ")}\n`;
}

function sortKeys(value: Value): Value {
  if (isList(value)) return value.map(sortKeys);
  if (!isMap(value)) return value;
  return Object.fromEntries(Object.entries(mapEntries(value, sortKeys)).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function decode(body: Buffer, { location }: OwnStatePlace): OwnState {
  const damaged = failure("bad-state", `${location.uri} is damaged, or is not stackctl's`, {
    hint: "restore it from an earlier version or a backup",
  });
  let document: Value;
  try {
    document = parseJson(new TextDecoder().decode(body));
  } catch {
    // The parser's own message would quote the file, secrets included.
    throw damaged;
  }
  if (!isMap(document) || !(document.version instanceof Numeral)) throw damaged;
  if (Number(document.version.json) > FORMAT) {
    throw failure(
      "newer-format",
      `${location.uri} has format version ${document.version.json}, and this stackctl reads up to ${FORMAT}`,
      { hint: "upgrade stackctl" },
    );
  }
  const parsed = documentSchema.safeParse(document).data;
  if (parsed === undefined) throw damaged;

  const secret = new Set(parsed.secret);
  const mark = (value: Value, path: ValuePath): Value => {
    if (secret.has(JSON.stringify(path))) return markSecret(value);
    if (isList(value)) return value.map((item, index) => mark(item, [...path, index]));
    return isMap(value) ? markEntries(value, path) : value;
  };
  const markEntries = (map: ValueMap, path: ValuePath): ValueMap =>
    mapEntries(map, (item, key) => mark(item, [...path, key]));
  return { outputs: markEntries(parsed.outputs, ["outputs"]), data: markEntries(parsed.data, ["data"]) };
}
