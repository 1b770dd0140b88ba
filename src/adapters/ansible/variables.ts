import { failure, type Position } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import {
  formatPath,
  isList,
  isMap,
  mapEntries,
  mapLeaves,
  markSecret,
  Numeral,
  Secret,
  UNKNOWN_TEXT,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../../core/values.ts";

/** Ansible reads a map with one of these keys as something else. */
const RESERVED_KEY = /^__ansible_(unsafe|vault|type)$/;

/** Ansible declares no types, so a number that would lose its text (`1.10`, `0644`) goes as that text. */
export function keepText(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (leaf instanceof Secret) return markSecret(keepText(leaf.reveal()));
    if (!(leaf instanceof Numeral)) return leaf;
    const survives = /^-?(0|[1-9]\d*)(\.0)?$/.test(leaf.text) || String(Number(leaf.json)) === leaf.text;
    return survives ? leaf : leaf.text;
  });
}

/** A file of variables or an inventory, with every string marked so that Ansible never runs it as a template. */
export function variablesFile(
  variables: ValueMap,
  setting: readonly string[],
  positionOf: (path: readonly string[]) => Position,
): string {
  const literal = (value: Value, path: ValuePath): Value => {
    if (value instanceof Secret) return literal(value.reveal(), path);
    if (value instanceof Unknown) return UNKNOWN_TEXT;
    if (typeof value === "string") return { __ansible_unsafe: value };
    if (isList(value)) return value.map((item, index) => literal(item, [...path, index]));
    if (!isMap(value)) return value;
    return mapEntries(value, (item, key) => {
      if (!RESERVED_KEY.test(key)) return literal(item, [...path, key]);
      throw failure("reserved-key", `${formatPath(path)} has the key "${key}", which Ansible keeps for itself`, {
        at: positionOf(path.map(String)),
        hint: "rename the key, or pass the map as text with tojson()",
      });
    });
  };
  return stringifyJson(literal(keepText(variables), setting), " ");
}
