import { lstatSync } from "node:fs";
import { mkdir, realpath, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { isMap as isYamlMap, parseDocument } from "yaml";
import { error, Failure, failure } from "../../core/diagnostics.ts";
import { fromPlain, stringifyJson, toPlain } from "../../core/json.ts";
import {
  field,
  hasSecret,
  isList,
  mapLeaves,
  markSecret,
  Numeral,
  reveal,
  textOf,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import { contains, readIfThere } from "../../host/files.ts";
import type { Job, ResolvedStack } from "../contract/index.ts";
import { mapAt } from "../value-at.ts";
import type { SecretsProvider } from "./checkpoint.ts";
import { configOf, type Declaration, type PulumiProject, readPulumiFile, wholeKey } from "./project.ts";
import { hasCiphertext, providerFields } from "./secrets-provider.ts";
import { nearestFolder } from "./source-files.ts";

/** JSON allows these in a string, but Pulumi's YAML parser refuses them or takes them for line breaks. */
const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** The stack's inputs by whole config key. Those that the project declares secret are marked so. */
export function configInputs(stack: ResolvedStack, project: PulumiProject): Map<string, Value> {
  const inputs = new Map<string, Value>();
  const problems = Object.entries(stack.inputs).flatMap(([name, value]) => {
    const key = wholeKey(project.name, name);
    const cause = inputs.has(key) ? `sets the Pulumi config key ${key} a second time` : "is not a Pulumi config key";
    if (inputs.has(key) || !/^[^:]+:[^:]+$/.test(key)) {
      const details = { at: stack.positionOf(["inputs", name]), hint: "write it once, as NAME or NAMESPACE:NAME" };
      return [error("pulumi-bad-input", `the input "${name}" ${cause}`, details)];
    }
    inputs.set(key, project.declared.get(key)?.secret ? markSecret(value) : value);
    return [];
  });
  if (problems.length > 0) throw new Failure(problems);
  return inputs;
}

type Encrypt = (text: string) => Promise<string>;

/** The user's file for the stack with the inputs laid over it, as text that is both JSON and YAML. */
export async function stackConfig(
  project: PulumiProject,
  stackFile: ValueMap,
  inputs: ReadonlyMap<string, Value>,
  provider: SecretsProvider,
  encrypt: Encrypt,
): Promise<string> {
  const config = configOf(project, stackFile);
  for (const [name, value] of inputs) {
    const plain = reveal(value);
    // Pulumi's config has no null. Leaving the key out is what a program reads as undefined.
    if (plain === null) config.delete(name);
    else config.set(name, await entry(plain, project.declared.get(name), hasSecret(value) ? encrypt : undefined));
  }
  const file = fromPlain({ ...stackFile, ...providerFields(provider), config: Object.fromEntries(config) });
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return stringifyJson(file, " ").replace(UNSAFE_IN_YAML, escaped);
}

/**
 * Values are written as text, which is how a program gets them. Otherwise Pulumi would round a number, and take a map
 * with the key `secure` for a secret. Only a declared array has to be a real list.
 */
async function entry(value: Value, declared: Declaration | undefined, encrypt: Encrypt | undefined): Promise<Value> {
  if (declared?.type === "array" && isList(value)) {
    const keepsType = encrypt === undefined && declared.items?.type !== "string" && declared.items?.type !== "array";
    return keepsType ? value : Promise.all(value.map((item) => entry(item, declared.items, encrypt)));
  }
  const text = textFor(value, declared?.type);
  return encrypt === undefined ? text : { secure: await encrypt(text) };
}

function textFor(value: Value, type: string | undefined): string {
  if (typeof value === "string") return value;
  if (value instanceof Numeral) {
    // `config.get` and `config.getNumber` both read `1.10` rightly, but not `0x1F`.
    const servesBoth = Number.parseFloat(value.text) === Number(value.json);
    return type === "string" || (type === undefined && servesBoth) ? value.text : value.json;
  }
  // JSON has no leading zeros, and an account id or a file mode without them is another value.
  return stringifyJson(
    mapLeaves(value, (leaf) => (leaf instanceof Numeral && /^0\d+$/.test(leaf.text) ? leaf.text : leaf)),
  );
}

/** A stack's config in a work copy. */
export interface StackConfig {
  readonly project: PulumiProject;
  readonly stack: string;
  /** The private file that has the inputs laid over the user's own. */
  readonly merged: string;
  readonly inputs: ReadonlyMap<string, Value>;
}

/**
 * Lets `use` run with the merged config where Pulumi looks when it is given no `--config-file`. What the command
 * changes there goes into the user's own file, without the inputs.
 */
export async function withMergedConfig<T>(config: StackConfig, job: Job, use: () => Promise<T>): Promise<T> {
  const file = config.project.stackFile(config.stack);
  if (!contains(await realpath(job.work.workDir), await realpath(nearestFolder(dirname(file))))) {
    throw failure("pulumi-bad-file", "stackConfigDir in Pulumi.yaml leads out of the stack's work copy", {
      hint: "make it a relative path to a folder that exists",
    });
  }
  const before = readPulumiFile(config.merged) ?? {};
  const aside = lstatSync(file, { throwIfNoEntry: false }) && join(job.work.privateDir, "pulumi-stack-file");
  await mkdir(dirname(file), { recursive: true });
  if (aside) await rename(file, aside);
  await symlink(config.merged, file);
  let result: T;
  let after: ValueMap;
  try {
    result = await use();
    after = readPulumiFile(file) ?? before;
  } finally {
    await rm(file, { force: true });
    if (aside) await rename(aside, file);
  }

  const changed = changedKeys(config.project, before, after);
  const rekeyed = Object.keys(providerFields()).some((name) => field(before, name) !== field(after, name));
  const own = changed.filter((key) => !config.inputs.has(key));
  if (own.length > 0 || rekeyed) await keepChanges(file, config.project, own, after);
  // A new key changes the text of every secret.
  const input = rekeyed ? undefined : changed.find((key) => config.inputs.has(key));
  if (input === undefined) return result;
  throw failure("pulumi-config-is-input", `the change to ${input} was not kept, as the stack's inputs set that key`, {
    at: job.stack.positionOf(["inputs", input.replace(`${config.project.name}:`, "")]),
    hint: "change the input instead",
  });
}

/** Pulumi may quote a number as it saves a file. */
function changedKeys(project: PulumiProject, before: ValueMap, after: ValueMap): string[] {
  const [old, next] = [configOf(project, before), configOf(project, after)];
  const asText = (value: Value | undefined): Value => mapLeaves(value ?? null, (leaf) => textOf(leaf) ?? null);
  const keys = [...new Set([...old.keys(), ...next.keys()])];
  return keys.filter((key) => !isDeepStrictEqual(asText(old.get(key)), asText(next.get(key))));
}

/** Edits the file in place, which keeps its comments. */
async function keepChanges(file: string, project: PulumiProject, keys: string[], after: ValueMap): Promise<void> {
  const own = readPulumiFile(file) ?? {};
  const document = parseDocument(readIfThere(file)?.toString() ?? "", { intAsBigInt: !file.endsWith(".json") });
  const values = configOf(project, after);
  if (keys.length > 0 && !isYamlMap(document.get("config"))) document.set("config", document.createNode({}));
  for (const key of keys) {
    const name = Object.keys(mapAt(own, "config")).find((one) => wholeKey(project.name, one) === key) ?? key;
    const value = values.get(key);
    if (value === undefined) document.deleteIn(["config", name]);
    else document.setIn(["config", name], document.createNode(toPlain(value)));
  }
  // State records the provider, so the file needs it only for secrets of its own.
  const fields = Object.keys(providerFields());
  const namesProvider =
    keys.some((key) => hasCiphertext(values.get(key) ?? null)) || fields.some((name) => name in own);
  if (keys.length === 0 && !namesProvider) return;
  for (const name of namesProvider ? fields : []) {
    if (field(after, name) === undefined) document.delete(name);
    else document.set(name, textOf(field(after, name)));
  }
  const text = file.endsWith(".json")
    ? `${JSON.stringify(document, undefined, 2)}\n`
    : document.toString({ lineWidth: 0 });
  await writeFileAtomic(file, text);
}

/** After a `state move`, the stack's config may still be in the file of its old name, where Pulumi won't look. */
export function refuseLeftConfig(config: StackConfig, former: string | undefined, id: string): void {
  const { project, stack, inputs } = config;
  if (former === undefined || readIfThere(project.stackFile(stack)) !== undefined) return;
  const [from, to] = [project.stackFile(former), project.stackFile(stack)];
  const lost = [...configOf(project, readPulumiFile(from) ?? {}).keys()].filter((key) => !inputs.has(key));
  if (lost.length === 0) return;
  const message = `${id} was moved, and its config is still in ${basename(from)}: ${lost.join(", ")}`;
  const hint = `rename that file to ${basename(to)}, or make an empty one to do without it`;
  throw failure("pulumi-config-left", message, { hint });
}
