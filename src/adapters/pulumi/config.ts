import { error, Failure } from "../../core/diagnostics.ts";
import { fromPlain, stringifyJson } from "../../core/json.ts";
import {
  hasSecret,
  isList,
  mapLeaves,
  markSecret,
  Numeral,
  reveal,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import { encrypt } from "./cipher.ts";
import { configOf, type Declaration, type PulumiProject, wholeKey } from "./project.ts";
import { type Encryption, providerFields } from "./secrets-provider.ts";

/** JSON allows these in a string, but Pulumi's YAML parser refuses them or takes them for line breaks. */
const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** The stack's inputs by whole config key. Those that the project declares secret are marked so. */
export function configInputs(job: Pick<Job, "inputs" | "positionOf">, project: PulumiProject): Map<string, Value> {
  const inputs = new Map<string, Value>();
  const problems = Object.entries(job.inputs).flatMap(([name, value]) => {
    const key = wholeKey(project.name, name);
    const cause = inputs.has(key) ? `sets the Pulumi config key ${key} a second time` : "is not a Pulumi config key";
    if (inputs.has(key) || !/^[^:]+:[^:]+$/.test(key)) {
      const details = { at: job.positionOf(["inputs", name]), hint: "write it once, as NAME or NAMESPACE:NAME" };
      return [error("pulumi-bad-input", `the input "${name}" ${cause}`, details)];
    }
    inputs.set(key, project.declared.get(key)?.secret ? markSecret(value) : value);
    return [];
  });
  if (problems.length > 0) throw new Failure(problems);
  return inputs;
}

/** The user's file for the stack with the inputs laid over it, as text that is both JSON and YAML. */
export async function stackConfig(
  project: PulumiProject,
  stackFile: ValueMap,
  inputs: ReadonlyMap<string, Value>,
  encryption: Encryption,
): Promise<string> {
  const config = configOf(project, stackFile);
  for (const [name, value] of inputs) {
    const plain = reveal(value);
    const key = hasSecret(value) && plain !== null ? await encryption.key() : undefined;
    // Pulumi's config has no null. Leaving the key out is what a program reads as undefined.
    if (plain === null) config.delete(name);
    else config.set(name, entry(plain, project.declared.get(name), key));
  }
  const file = fromPlain({ ...stackFile, ...providerFields(encryption.provider), config: Object.fromEntries(config) });
  return stringifyJson(file, " ").replace(
    UNSAFE_IN_YAML,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * A program gets every value as text, so text is what is written: Pulumi would round a number, and take a map with the
 * key `secure` for a secret. Only a declared array has to be a real list.
 */
function entry(value: Value, declared: Declaration | undefined, key: Buffer | undefined): Value {
  if (declared?.type === "array" && isList(value)) {
    const keepsType = key === undefined && declared.items?.type !== "string" && declared.items?.type !== "array";
    return keepsType ? value : value.map((item) => entry(item, declared.items, key));
  }
  const text = textFor(value, declared?.type);
  return key === undefined ? text : { secure: encrypt(key, text) };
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
