import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { decode, encode } from "@msgpack/msgpack";
import writeAtomically from "write-file-atomic";
import { ifWritable } from "../../../host/expected.ts";
import { readIfThere } from "../../../host/files.ts";
import { sha256 } from "../../../host/hashing.ts";
import { codeOf, headersFor, messageOf, OK, type Reply, replyOf, UNIMPLEMENTED } from "./grpc.ts";
import type { ProviderProcess } from "./provider-process.ts";
import { cutter, IDENTITIES, maySkipSchemaCall, methodOf, type Protocol, reportsError, SCHEMAS } from "./schema.ts";

const VERSION = 1;
const DIGEST_LENGTH = 64;
/** The tool reads a smaller schema in less time than the relay would add. */
const SMALLEST_SCHEMA = 256 * 1024;

/** A file of the cache: the SHA-256 of the rest in hex, and then this in MessagePack. */
interface Entry {
  readonly version: number;
  readonly protocol: Protocol;
  /** Absent for a provider that the relay can't speed up. */
  readonly schemas?: Uint8Array;
  /** Absent for a provider that is older than that call. */
  readonly identities?: Uint8Array;
}

export interface CachedSchema {
  readonly protocol: Protocol;
  /** By gRPC method. */
  readonly replies: ReadonlyMap<string, (types: ReadonlySet<string>) => Reply>;
}

/** Lends a running provider. */
export type WithProvider = <T>(use: (provider: ProviderProcess) => Promise<T>) => Promise<T>;

/** Keeps what each provider says of its types, by the checksum of its package. */
export class SchemaCache {
  readonly #loaded = new Map<string, Promise<CachedSchema | undefined>>();

  constructor(private readonly dir: string) {}

  /** Undefined for a provider that has to run without the relay. */
  get(checksum: string, withProvider: WithProvider): Promise<CachedSchema | undefined> {
    const load = (): Promise<CachedSchema | undefined> => this.#load(join(this.dir, sha256(checksum)), withProvider);
    // If another stack's try failed or timed out, this stack tries for itself.
    const schema = this.#loaded.get(checksum)?.catch(load) ?? load();
    this.#loaded.set(checksum, schema);
    return schema;
  }

  async #load(file: string, withProvider: WithProvider): Promise<CachedSchema | undefined> {
    const { protocol, schemas, identities } = readEntry(file) ?? writeEntry(file, await withProvider(ask));
    if (schemas === undefined) return undefined;
    const cutSchemas = cutter(SCHEMAS, schemas);
    const cutIdentities = identities && cutter(IDENTITIES, identities);
    const replies: CachedSchema["replies"] = new Map([
      [methodOf(SCHEMAS, protocol), (types) => replyOf(OK, cutSchemas(types))],
      [methodOf(IDENTITIES, protocol), (types) => replyOf(identities ? OK : UNIMPLEMENTED, cutIdentities?.(types))],
    ]);
    return { protocol, replies };
  }
}

async function ask(provider: ProviderProcess): Promise<Entry> {
  const protocol = await provider.protocol();
  const answerTo = async (call: typeof SCHEMAS): Promise<Buffer | undefined> => {
    const reply = await provider.call(headersFor(methodOf(call, protocol)));
    if (codeOf(reply) === UNIMPLEMENTED) return undefined;
    if (codeOf(reply) === OK && !reportsError(call, messageOf(reply))) return messageOf(reply);
    throw new Error("the provider did not give its schema");
  };
  const schemas = await answerTo(SCHEMAS);
  const gains = schemas !== undefined && schemas.length >= SMALLEST_SCHEMA && maySkipSchemaCall(schemas);
  return { version: VERSION, protocol, ...(gains && { schemas, identities: await answerTo(IDENTITIES) }) };
}

/** Undefined for an entry that is missing, damaged or of another version. */
function readEntry(file: string): Entry | undefined {
  const bytes = readIfThere(file) ?? Buffer.of();
  const content = bytes.subarray(DIGEST_LENGTH);
  if (bytes.toString("latin1", 0, DIGEST_LENGTH) !== sha256(content)) return undefined;
  const entry = decode(content) as Entry;
  return entry.version === VERSION ? entry : undefined;
}

function writeEntry(file: string, entry: Entry): Entry {
  const content = encode(entry, { ignoreUndefined: true });
  ifWritable(() => {
    mkdirSync(dirname(file), { recursive: true });
    writeAtomically.sync(file, Buffer.concat([Buffer.from(sha256(content)), content]), { fsync: false });
  });
  return entry;
}
