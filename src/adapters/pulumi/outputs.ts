import { isDeepStrictEqual } from "node:util";
import { failure } from "../../core/diagnostics.ts";
import { fromPlain } from "../../core/json.ts";
import {
  field,
  formatPath,
  type Leaf,
  mapLeaves,
  markSecret,
  pathsWhere,
  Secret,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import {
  addressOf,
  type Checkpoint,
  type Properties,
  SECRET,
  type SecretsProvider,
  SIGNATURE,
  STACK_TYPE,
} from "./checkpoint.ts";
import { decrypt } from "./cipher.ts";
import { CliStack, type PulumiStack } from "./cli-stack.ts";
import { sealOf } from "./seal.ts";

const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
/** What Pulumi puts in an event where a string holds the text of a secret in the config. */
const MASKED = "[secret]";
const HIDDEN = new Unknown([], true);

/** Whether a text gives away one of the stack's secret inputs. */
export type Reveals = (text: string) => boolean;

function decode(data: unknown, readSecret: (sealed: Properties) => Value): Value {
  if (data === UNKNOWN) return new Unknown();
  if (Array.isArray(data)) return data.map((item) => decode(item, readSecret));
  if (typeof data !== "object" || data === null) return fromPlain(data);
  const object = data as Properties;
  const signature = field(object, SIGNATURE);
  if (signature === SECRET) return readSecret(object);
  // An asset's path differs between machines, and events leave out its text.
  const kept = signature === undefined ? object : { hash: object.hash, urn: object.urn, id: object.id };
  const present = Object.entries(kept).filter(([, item]) => item !== undefined);
  return Object.fromEntries(present.map(([key, item]) => [key, decode(item, readSecret)]));
}

/** Properties in an event. Events never show a secret, so each is unknown. */
export function fromEvent(properties: Properties, reveals: Reveals): ValueMap {
  const decoded = decode(properties, () => HIDDEN);
  return mapLeaves(decoded, (leaf) => {
    if (textOf(leaf)?.includes(MASKED)) return HIDDEN;
    return isExposed(leaf, reveals) ? new Secret(leaf) : leaf;
  }) as ValueMap;
}

/** The outputs in an event that hold a secret with no mark, as when a program exports `config.require("password")`. */
export function exposedPaths(outputs: Properties, reveals: Reveals): string[] {
  const decoded = decode(outputs, () => null);
  return pathsWhere(decoded, (leaf) => isExposed(leaf, reveals)).map(formatPath);
}

function isExposed(leaf: Leaf, reveals: Reveals): boolean {
  const text = textOf(leaf) ?? "";
  return text.includes(MASKED) || (typeof leaf !== "boolean" && reveals(text));
}

/** The applied outputs. The key is opened only if one of them is encrypted. */
export async function appliedOutputs(stack: PulumiStack, checkpoint: Checkpoint, openKey: OpenKey): Promise<ValueMap> {
  const { paths } = await stack.record();
  if (!(stack instanceof CliStack)) return storedOutputs(checkpoint, paths, openKey);
  return storedOutputs(
    JSON.stringify(checkpoint.outputs).includes(SECRET) ? await stack.readDecrypted() : checkpoint,
    paths,
  );
}

/** What a state holds in clear. The stack's own resource has the stack's name, which a move changes. */
export function valuesOf({ outputs, resources }: Checkpoint): Value {
  const others = resources.filter(({ type }) => type !== STACK_TYPE);
  const byAddress = others.map(({ urn, id, inputs, outputs }) => [addressOf(urn), { id, inputs, outputs }]);
  return decode({ outputs, resources: Object.fromEntries(byAddress) }, () => null);
}

type OpenKey = (provider: SecretsProvider) => Promise<Buffer>;

/** Without `openKey`, the secrets must be in plain text. */
export async function storedOutputs(
  { outputs, provider = { type: "no provider" } }: Checkpoint,
  exposed: readonly string[],
  openKey?: OpenKey,
): Promise<ValueMap> {
  const key = JSON.stringify(outputs).includes(SECRET) ? await openKey?.(provider) : undefined;
  const unwrap = (secret: Properties, json: unknown): Value => {
    const content: unknown = JSON.parse(String(json));
    // A secret inside another is not encrypted a second time.
    const value = decode(content, (inner) => unwrap(inner, inner.plaintext ?? inner.ciphertext));
    // A map that was sealed because a key holds a secret stays a plain map, as a preview shows it.
    return sealOf(secret) && typeof content === "object" ? value : markSecret(value);
  };
  const decoded = decode(outputs, (secret) => {
    const json = secret.plaintext ?? (key && decrypt(key, String(secret.ciphertext)));
    if (json === undefined) throw failure("bad-state", "a secret output in Pulumi's state doesn't fit the stack's key");
    return unwrap(secret, json);
  });
  const secretPaths = new Set(exposed);
  return mapLeaves(decoded, (leaf, path) => (secretPaths.has(formatPath(path)) ? markSecret(leaf) : leaf)) as ValueMap;
}

function hideSecrets(value: Value): Value {
  return mapLeaves(value, (leaf) => (leaf instanceof Secret ? HIDDEN : leaf));
}

/** Whether two values are equal, apart from the content of their secrets. */
export function sameButForSecrets(one: Value, other: Value): boolean {
  return isDeepStrictEqual(hideSecrets(one), hideSecrets(other));
}
