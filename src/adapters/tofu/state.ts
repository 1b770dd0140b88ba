import { createHash } from "node:crypto";
import { posix } from "node:path";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { isMap, markSecret, Numeral, type Value, type ValueMap } from "../../core/values.ts";
import type { StateAccess } from "../adapter.ts";
import { keyOf } from "../own-state.ts";

export type StatePlace = Pick<StateAccess, "store" | "location">;

const FORMAT = 4;
const number = z.instanceof(Numeral).transform(({ json }) => Number(json));
const header = { lineage: z.string(), serial: number };
const encryptedSchema = z.object({ ...header, encrypted_data: z.string() });
const plainSchema = z.object({
  ...header,
  outputs: z.preprocess(
    (map) => Object.entries(map ?? {}),
    z.array(z.tuple([z.string(), z.object({ value: z.custom<Value>(), sensitive: z.boolean().optional() })])),
  ),
  resources: z
    .array(
      z.object({
        module: z.string().optional(),
        mode: z.string(),
        type: z.string(),
        name: z.string(),
        instances: z.array(
          z.object({
            index_key: z.unknown().optional(),
            attributes: z.object({ id: z.unknown().optional() }).nullish(),
          }),
        ),
      }),
    )
    .nullish(),
});

export interface StateContent {
  readonly outputs: ValueMap;
  /** One key for each instance of a resource: its address and its id. */
  readonly instances: readonly string[];
  /** The root module's blocks that have instances, as `resource.TYPE.NAME` and `module.NAME`. */
  readonly blocks: ReadonlySet<string>;
}

export interface StateFile {
  readonly lineage: string;
  readonly serial: number;
  /** Undefined where it is encrypted. */
  readonly content?: StateContent;
}

/** An empty file is no state: the tool makes one just to lock it. */
export async function readStateBytes(place: StatePlace): Promise<Buffer | undefined> {
  const bytes = await place.store.read(keyOf(place));
  return bytes?.length ? bytes : undefined;
}

export function parseState(text: string, uri: string): StateFile {
  const damaged = failure("bad-state", `${uri} is damaged, or is not OpenTofu state`, {
    hint: "restore it from an earlier version or a backup",
  });
  let document: Value;
  try {
    document = parseJson(text);
  } catch {
    // The parser's own message would quote the state, secrets included.
    throw damaged;
  }
  const encrypted = encryptedSchema.safeParse(document).data;
  if (encrypted !== undefined) return { lineage: encrypted.lineage, serial: encrypted.serial };
  if (!isMap(document) || !(document.version instanceof Numeral)) throw damaged;
  const version = Number(document.version.json);
  if (version !== FORMAT) {
    throw failure(
      version > FORMAT ? "newer-format" : "bad-state",
      `${uri} has format version ${version}, not ${FORMAT}`,
      {
        hint: version > FORMAT ? "upgrade stackctl" : "apply it once with the tool itself, which upgrades it",
      },
    );
  }
  const state = plainSchema.safeParse({ outputs: null, ...document }).data;
  if (state === undefined) throw damaged;
  const outputs = state.outputs.map(([name, { value, sensitive }]) => [name, sensitive ? markSecret(value) : value]);
  const instances = (state.resources ?? []).flatMap(({ instances, ...resource }) =>
    instances.map((instance) => JSON.stringify([resource, instance])),
  );
  const managed = (state.resources ?? []).filter(({ mode, instances }) => mode === "managed" && instances.length > 0);
  const blocks = new Set(
    managed.map(({ module, type, name }) => module?.match(/^module\.[^.[]+/)?.[0] ?? `resource.${type}.${name}`),
  );
  return {
    lineage: state.lineage,
    serial: state.serial,
    content: { outputs: Object.fromEntries(outputs), instances, blocks },
  };
}

/** The name of the tool's row in the lock table. */
function rowOf(place: StatePlace): string {
  const { backend } = place.store;
  return `${backend.kind === "s3" ? backend.bucket : ""}/${keyOf(place)}`;
}

/** The object that holds the tool's lock on S3, or that describes its lock on a local file. */
function lockKeyOf(place: StatePlace): string {
  const key = keyOf(place);
  if (place.store.backend.kind === "s3") return `${key}.tflock`;
  return posix.join(posix.dirname(key), `.${posix.basename(key).replace(/^\./, "")}.lock.info`);
}

const lockSchema = z.object({ Who: z.string(), Operation: z.string(), Created: z.string() });

export async function lockHolder(place: StatePlace): Promise<string | undefined> {
  const { store } = place;
  // Like the tool, it looks only where `state.lock` says.
  const onlyTable = store.backend.kind === "s3" && store.backend.lock === "dynamodb";
  const [row, object] = await Promise.all([
    store.table?.get(rowOf(place)),
    onlyTable ? undefined : store.read(lockKeyOf(place), { peek: true }),
  ]);
  if (row === undefined && object === undefined) return undefined;
  try {
    const { Who, Operation, Created } = lockSchema.parse(JSON.parse(row?.Info ?? String(object)));
    return `${Who} (${Operation.replace("OperationType", "").toLowerCase()}, since ${Created.replace(/\.\d+/, "")})`;
  } catch {
    return "someone who left no name";
  }
}

export async function unlock(place: StatePlace): Promise<void> {
  await removeRow(place, rowOf(place));
  await place.store.remove(lockKeyOf(place));
}

/** The tool writes its state and then a digest of it, and reads no state that differs. With no digest it reads any. */
export async function mend(place: StatePlace): Promise<string | undefined> {
  const row = await place.store.table?.get(`${rowOf(place)}-md5`);
  if (row === undefined || row.Digest === digestOf((await readStateBytes(place)) ?? Buffer.of())) return undefined;
  await place.store.table?.remove(`${rowOf(place)}-md5`);
  return `an outdated digest of ${place.location.uri} in the lock table`;
}

function digestOf(state: Buffer): string {
  return createHash("md5").update(state).digest("hex");
}

async function removeRow({ store }: StatePlace, id: string): Promise<void> {
  if (await store.table?.get(id)) await store.table?.remove(id);
}

export async function moveState(from: StatePlace, to: StatePlace): Promise<void> {
  if (from.location.uri === to.location.uri) return;
  for (const place of [from, to]) {
    const holder = await lockHolder(place);
    if (holder === undefined) continue;
    throw failure("locked", `${place.location.uri} is locked by ${holder}`, {
      hint: "wait for that run, or if it is dead clear the lock with `stackctl unlock`",
    });
  }
  const bytes = await readStateBytes(from);
  if (bytes === undefined) return;
  const holdsIt = async (place: StatePlace): Promise<boolean> => (await readStateBytes(place))?.equals(bytes) ?? false;

  const emptyFile = (await to.store.read(keyOf(to)))?.length === 0;
  await to.store.write(keyOf(to), bytes, { ifAbsent: !emptyFile });
  if (!(await holdsIt(to))) {
    throw failure("state-exists", `${to.location.uri} holds a different state from ${from.location.uri}`, {
      hint: "nothing was removed: destroy or forget the one that you don't want, then move again",
    });
  }
  // The tool refuses a state that differs from the digest in its table, also where the state is gone.
  await to.store.table?.put(`${rowOf(to)}-md5`, { Digest: digestOf(bytes) });
  if (!(await holdsIt(from))) {
    throw failure("state-changed", `${from.location.uri} changed while it was being moved`, {
      hint: `nothing was removed: delete the outdated copy at ${to.location.uri}, then move again`,
    });
  }
  await removeRow(from, `${rowOf(from)}-md5`);
  await from.store.remove(keyOf(from));
  // Where a file system ignores case, two keys can name one file.
  if ((await readStateBytes(to)) === undefined) await to.store.write(keyOf(to), bytes);
}
