import { isList, isMap, mapEntries, Numeral, Secret, Unknown, type Value, type ValueMap } from "../core/values.ts";
import { type HclError, invalid } from "./errors.ts";
import { describe, kindOf, mapItems, ofKind } from "./kinds.ts";
import { contentsOf, markedIf, unknownFrom, unmarked } from "./marks.ts";
import { numberText, parseNumber } from "./numbers.ts";
import { setOf } from "./sets.ts";

/** Null and unknown values are of the type `any`, which goes with every other. */
export type Type =
  | "any"
  | "string"
  | "number"
  | "bool"
  | { readonly kind: "list" | "set" | "map"; readonly of: Type }
  /** A tuple's parts are keyed by their index. */
  | { readonly kind: "tuple" | "object"; readonly parts: ReadonlyMap<string, Type> };

export function typeOf(value: Value): Type {
  if (typeof value === "string") return "string";
  if (typeof value === "boolean") return "bool";
  if (value instanceof Numeral) return "number";
  if (value instanceof Secret) return typeOf(value.reveal());
  if (value === null || value instanceof Unknown) return "any";
  const kind = kindOf(value);
  if (kind !== "tuple" && kind !== "object") return { kind, of: unify(Object.values(value).map(typeOf)) ?? "any" };
  return { kind, parts: new Map(Object.entries(value).map(([key, item]) => [key, typeOf(item)])) };
}

/** The one type that values of all these types can be converted to, if there is one. */
export function unify(types: readonly Type[]): Type | undefined {
  const known = types.filter((type) => type !== "any");
  return unifyKnown(known) ?? (known.length < types.length ? "any" : undefined);
}

function unifyKnown(types: readonly Type[]): Type | undefined {
  const [first = "any"] = types;
  if (types.every((type) => type === first)) return first;
  if (types.every((type) => typeof type === "string")) return types.includes("string") ? "string" : undefined;
  const compound = types.filter((type) => typeof type !== "string");
  const kinds = new Set(compound.map((type) => type.kind));
  const keyed = kinds.has("object") || kinds.has("map");
  const ordered = kinds.has("tuple") || kinds.has("list") || kinds.has("set");
  if (compound.length < types.length || (keyed && ordered)) return undefined;

  const shapes = compound.filter((type) => "parts" in type);
  const [shape] = shapes;
  const keys = [...(shape?.parts.keys() ?? [])];
  const alike = shapes.every(({ parts }) => parts.size === keys.length && keys.every((key) => parts.has(key)));
  if (shape && alike && shapes.length === types.length) {
    const parts = keys.map((key) => [key, unify(shapes.map((type) => type.parts.get(key) as Type))] as const);
    const fits = parts.every((part): part is [string, Type] => part[1] !== undefined);
    return fits ? { kind: shape.kind, parts: new Map(parts) } : undefined;
  }
  const of = unify(compound.flatMap((type) => ("of" in type ? [type.of] : [...type.parts.values()])));
  return of && { kind: keyed ? "map" : kinds.has("set") && !kinds.has("list") ? "set" : "list", of };
}

/** The type must come from `unify`, with this value's type among those given. */
export function convert(value: Value, type: Type): Value {
  if (type === "any" || value === null || value instanceof Unknown) return value;
  if (value instanceof Secret) {
    const content = convert(value.reveal(), type);
    return content === value.reveal() ? value : new Secret(content);
  }
  if (typeof type === "string") return type === "string" ? asString(value) : value;
  const part = (item: Value, key: string | number): Value =>
    convert(item, "of" in type ? type.of : (type.parts.get(String(key)) ?? "any"));
  if (!isList(value)) return ofKind(type.kind, mapEntries(asMap(value), part));
  if (type.kind !== "set") return ofKind(type.kind, value.map(part));
  const { unknown, secret } = contentsOf(value);
  return unknown ? unknownFrom(value) : markedIf(secret, setOf(value.map(unmarked).map(part)));
}

/** The items of a collection, converted to the type that they share. */
export function uniform<T extends readonly Value[] | ValueMap>(collection: T): T {
  const type = unify(Object.values(collection).map(typeOf));
  if (type === undefined) throw invalid("the items must all be of one type");
  return mapItems(collection, (item) => convert(item, type)) as T;
}

function mismatch(value: Value | undefined, wanted: string): HclError {
  return invalid(`this needs ${wanted}, but has ${describe(value)}`);
}

/** Each of these converts a known, plain value as HCL does, or throws an `HclError`. */
export function asString(value: Value | undefined): string {
  if (typeof value === "string") return value;
  if (typeof value === "boolean") return String(value);
  if (value instanceof Numeral) return numberText(value);
  throw mismatch(value, "a string");
}

export function asNumber(value: Value | undefined): Numeral {
  const number = typeof value === "string" ? parseNumber(value) : value;
  if (number instanceof Numeral) return number;
  throw mismatch(value, "a number");
}

export function asWhole(value: Value | undefined): bigint {
  const text = numberText(asNumber(value));
  if (text.includes(".")) throw invalid("this needs a whole number");
  return BigInt(text);
}

export function asBool(value: Value | undefined): boolean {
  if (value === true || value === "true" || value === "1") return true;
  if (value === false || value === "false" || value === "0") return false;
  throw mismatch(value, "true or false");
}

export function asList(value: Value | undefined): readonly Value[] {
  if (isList(value)) return value;
  throw mismatch(value, "a list");
}

export function asMap(value: Value | undefined): ValueMap {
  if (isMap(value)) return value;
  throw mismatch(value, "a map");
}
