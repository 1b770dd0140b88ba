import { isList, isMap, mapEntries, Numeral, type Value, type ValueMap } from "../core/values.ts";

export type Kind = "tuple" | "list" | "set" | "object" | "map";

/**
 * A `Value` has only arrays and records, but HCL tells a tuple from a list or a set, and an object from a map. That is
 * kept beside the value, so that results can go anywhere as they are. An array with no entry here is a tuple.
 */
const KINDS = new WeakMap<object, Kind>();

export function kindOf(value: readonly Value[] | ValueMap): Kind {
  return KINDS.get(value) ?? (isList(value) ? "tuple" : "object");
}

/** The array or record must be a new one. The items of a set must already be distinct and in order. */
export function ofKind<T extends readonly Value[] | ValueMap>(kind: Kind, value: T): T {
  if (kind !== "tuple" && kind !== "object") KINDS.set(value, kind);
  return value;
}

export function listOf<T extends Value>(items: readonly T[]): readonly T[] {
  return ofKind("list", items);
}

export function isSet(value: Value): boolean {
  return isList(value) && kindOf(value) === "set";
}

/** A collection of the same kind, with each item changed. */
export function mapItems(value: readonly Value[] | ValueMap, change: (item: Value) => Value): Value {
  const each = (item: Value): Value => change(item);
  return ofKind(kindOf(value), isList(value) ? value.map(each) : mapEntries(value, each));
}

/** Go orders text by its UTF-8 bytes, where JavaScript would put an emoji before some other characters. */
export function compareText(a: string, b: string): number {
  if (/[\uD800-\uDFFF]/.test(a + b)) return Buffer.compare(Buffer.from(a), Buffer.from(b));
  return a < b ? -1 : Number(a > b);
}

/** In the order in which HCL goes through a map. */
export function entriesOf(map: ValueMap): [string, Value][] {
  return Object.entries(map).sort(([a], [b]) => compareText(a, b));
}

/** For messages: "a string", "a list". */
export function describe(value: Value | undefined): string {
  if (isList(value) || isMap(value)) return kindOf(value) === "object" ? "an object" : `a ${kindOf(value)}`;
  if (value === null || value === undefined) return "null";
  if (typeof value !== "object") return typeof value === "string" ? "a string" : "a bool";
  return value instanceof Numeral ? "a number" : "a value that is secret or not known yet";
}
