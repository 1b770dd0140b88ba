import type { PulumiObjects } from "../../../state/store.ts";
import type { PulumiBackend } from "../backend.ts";
import type { StackName } from "../checkpoint.ts";
import { type DataKeys, restoreSeals, sealCheckpoint, sealHistory, unsealCheckpoint, withText } from "../seal.ts";
import { SecretTexts } from "../secret-texts.ts";
import { holdsState, isCheckpoint } from "../stored-stack.ts";

/** What it takes to keep one stack's secret inputs out of its objects. */
export interface Sealing {
  readonly name: StackName;
  readonly secrets: readonly string[];
  /** The key that Pulumi will write with comes first. */
  readonly keys: DataKeys;
}

/** Seals an object if it holds the stack's state or config. Any other is returned as it is. */
export function sealer({ name, secrets, keys }: Sealing): (key: string, body: Buffer) => Buffer {
  const texts = new SecretTexts(secrets);
  const [current] = keys.values();
  return (key, body) => {
    if (!holdsState(key, name)) return body;
    return withText(body, (text) =>
      current && /\.history\.json(\.gz)?$/.test(key)
        ? sealHistory(text, texts, current)
        : sealCheckpoint(text, texts, keys),
    );
  };
}

/**
 * The backend that Pulumi sees. An update reads the state unsealed, to compare it with the program's values. `exec`
 * reads it sealed, so that Pulumi hides those values, and re-encrypts them on a change of key.
 */
export function sealingBackend(backend: PulumiBackend, sealing: Sealing, reads: "sealed" | "unsealed"): PulumiObjects {
  const seal = sealer(sealing);
  const isOwn = (key: string): boolean => isCheckpoint(key, sealing.name);
  let served = "";
  // Pulumi copies the last checkpoint before each save. It holds the lock, so that one can be cached.
  let last: { key: string; body: Buffer } | undefined;
  const stored = async (key: string): Promise<Buffer | undefined> =>
    last?.key === key ? last.body : backend.read(key);

  return {
    has: async (key) => (await stored(key)) !== undefined,
    async read(key) {
      const body = await stored(key);
      if (body === undefined || !isOwn(key)) return body;
      if (reads === "unsealed") return withText(body, (text) => unsealCheckpoint(text, sealing.keys).text);
      return withText(seal(key, body), (text) => {
        served = text;
        return text;
      });
    },
    async write(key, given) {
      const body = seal(key, isOwn(key) ? withText(given, (text) => restoreSeals(text, served)) : given);
      last = undefined;
      await backend.write(key, body);
      if (isOwn(key)) last = { key, body };
    },
    async copy(from, to) {
      const body = await stored(from);
      if (body !== undefined) await backend.write(to, body === last?.body ? body : seal(to, body));
      return body !== undefined;
    },
    async remove(key) {
      last = undefined;
      await backend.remove(key);
    },
    // In a folder, Pulumi keeps each object's attributes in a file of their own.
    list: async (folder) => (await backend.list(folder)).filter((key) => !key.endsWith(".attrs")),
  };
}
