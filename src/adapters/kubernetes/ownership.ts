import { isDeepStrictEqual } from "node:util";
import { parseJson } from "../../core/json.ts";
import { isList, isMap, type Value, type ValueMap } from "../../core/values.ts";
import { sha256 } from "../../host/hashing.ts";
import { listAt, mapAt, textAt, valueAt } from "../value-at.ts";

const PREFIX = "stackctl:";
const LONGEST_MANAGER = 128;

/** Each stack is a field manager of its own, so the cluster itself knows which stacks apply an object. */
export function managerFor(project: string, id: string): string {
  const name = `${PREFIX}${project}/${id}`;
  return name.length <= LONGEST_MANAGER ? name : PREFIX + sha256(name);
}

function isApplication(entry: Value): boolean {
  return textAt(entry, "operation") === "Apply" && textAt(entry, "subresource") === "";
}

/** Whether an entry of `managedFields` records what that manager applied. */
export function isApplicationBy(entry: Value, manager: string): boolean {
  return isApplication(entry) && textAt(entry, "manager") === manager;
}

/** The set of fields that a manager holds, in the API's FieldsV1 form. Undefined if it holds none. */
export function fieldsOf(object: Value | undefined, manager: string): Value | undefined {
  const ours = listAt(object, "metadata", "managedFields").find((entry) => isApplicationBy(entry, manager));
  return valueAt(ours, "fieldsV1");
}

/** The other stacks that apply an object. */
export function otherStacks(object: Value | undefined, manager: string): string[] {
  return listAt(object, "metadata", "managedFields")
    .filter(isApplication)
    .map((entry) => textAt(entry, "manager"))
    .filter((name) => name.startsWith(PREFIX) && name !== manager)
    .map((name) => name.slice(PREFIX.length));
}

/** The part of a value that a set of fields covers. */
export function covered(value: Value, fields: Value): Value {
  const members = Object.entries(mapAt(fields)).filter(([key]) => key !== ".");
  if (members.length === 0) return value;
  if (isList(value)) {
    return members.flatMap(([key, inner]) => {
      const wanted = parseJson(key.slice(2));
      const item = value.find((candidate) =>
        key.startsWith("k:") ? hasKeys(candidate, mapAt(wanted)) : isDeepStrictEqual(candidate, wanted),
      );
      return item === undefined ? [] : [covered(item, inner)];
    });
  }
  if (!isMap(value)) return value;
  return Object.fromEntries(
    members.flatMap(([key, inner]) => {
      const child = valueAt(value, key.slice(2));
      return child === undefined ? [] : [[key.slice(2), covered(child, inner)]];
    }),
  );
}

function hasKeys(item: Value, keys: ValueMap): boolean {
  return Object.entries(keys).every(([key, value]) => isDeepStrictEqual(valueAt(item, key), value));
}
