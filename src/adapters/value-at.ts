import { field, isList, isMap, mapLeaves, textOf, type Value, type ValueMap, type ValuePath } from "../core/values.ts";

export function valueAt(value: Value | undefined, ...path: ValuePath): Value | undefined {
  return path.reduce<Value | undefined>((parent, step) => {
    if (typeof step === "number") return isList(parent) ? parent[step] : undefined;
    return isMap(parent) ? field(parent, step) : undefined;
  }, value);
}

export function textAt(value: Value | undefined, ...path: ValuePath): string {
  return textOf(valueAt(value, ...path)) ?? "";
}

export function listAt(value: Value | undefined, ...path: ValuePath): readonly Value[] {
  const found = valueAt(value, ...path);
  return isList(found) ? found : [];
}

export function mapAt(value: Value | undefined, ...path: ValuePath): ValueMap {
  const found = valueAt(value, ...path);
  return isMap(found) ? found : {};
}

export function without(map: ValueMap, ...keys: string[]): ValueMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}

/** Replaces a text in every string of a value. */
export function replaceText(value: Value, text: string, replacement: string): Value {
  return mapLeaves(value, (leaf) => (typeof leaf === "string" ? leaf.replaceAll(text, replacement) : leaf));
}
