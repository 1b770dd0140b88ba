import { readFileSync } from "node:fs";
import { decode } from "@msgpack/msgpack";
import Zip from "adm-zip";
import { cached } from "../../core/once.ts";
import { field, type ValuePath } from "../../core/values.ts";
import { attempt } from "../../host/expected.ts";
import { fieldsOf } from "./protobuf.ts";
import { hasSetAt, type IsSet } from "./types.ts";

/** Field numbers in the plan's protocol buffer. Both tools have the same. */
const PLAN = { resources: 3, outputs: 4 };
const RESOURCE = { deposed: 7, change: 9, address: 13 };
const OUTPUT = { name: 1, change: 2 };
const CHANGE_VALUES = 2;
const VALUE_BYTES = 1;

/**
 * Tells sets from lists by a saved plan, since its JSON form writes both alike. Only the file has the types of outputs,
 * and of attributes that take any type. It tells nothing if it is encrypted, or in a format that we don't know.
 */
export function typesInPlan(file: string): IsSet {
  const packed = attempt(() => plannedValues(new Zip(readFileSync(file)).readFile("tfplan") ?? Buffer.of()));
  const values = new Map<string, unknown>();
  const unpack = (address: string): unknown => attempt(() => decode(packed?.get(address) ?? []));
  return (address, path) =>
    isSetIn(
      cached(values, address, () => unpack(address)),
      path,
    );
}

/** The value that each resource and output will have, in MessagePack. It is the last of its change's values. */
function plannedValues(plan: Buffer): Map<string, Buffer | undefined> {
  const planned = (message: Buffer, change: number): Buffer | undefined =>
    fieldsOf(fieldsOf(fieldsOf(message, change)[0], CHANGE_VALUES).at(-1), VALUE_BYTES)[0];
  const resources = fieldsOf(plan, PLAN.resources).filter((one) => fieldsOf(one, RESOURCE.deposed).length === 0);
  const values = new Map(resources.map((one) => [`${fieldsOf(one, RESOURCE.address)}`, planned(one, RESOURCE.change)]));
  for (const one of fieldsOf(plan, PLAN.outputs)) {
    values.set(`output.${fieldsOf(one, OUTPUT.name)}`, planned(one, OUTPUT.change));
  }
  return values;
}

/** A value that may be of any type is stored as a pair: the type as JSON in a binary string, and then the value. */
function isSetIn(value: unknown, path: ValuePath): boolean | undefined {
  if (Array.isArray(value) && value.length === 2 && value[0] instanceof Uint8Array) {
    return attempt(() => hasSetAt(JSON.parse(Buffer.from(value[0]).toString()), path));
  }
  const [step, ...rest] = path;
  if (step === undefined || typeof value !== "object" || value === null) return undefined;
  return isSetIn(field(value as Record<string, unknown>, String(step)), rest);
}
