import { isList, isMap, Numeral, type Value } from "../core/values.ts";
import { compareText, entriesOf, kindOf, ofKind } from "./kinds.ts";
import { compareNumbers, numberText } from "./numbers.ts";

/** The same for two known values exactly when `==` holds. A list is never equal to a tuple. */
export function identity(value: Value): string {
  if (value instanceof Numeral) return numberText(value);
  if (isList(value)) return `${kindOf(value)}[${value.map(identity)}]`;
  if (isMap(value)) return `${kindOf(value)}[${entriesOf(value).flat().map(identity)}]`;
  return JSON.stringify(value);
}

export function equal(a: Value, b: Value): boolean {
  return a === b || (typeof a === "object" && typeof b === "object" && identity(a) === identity(b));
}

export function withoutRepeats(items: readonly Value[]): Value[] {
  return [...new Map(items.map((item) => [identity(item), item])).values()];
}

/** The items must be known, plain and of one type. */
export function setOf(items: readonly Value[]): readonly Value[] {
  return ofKind("set", withoutRepeats(items).sort(compareItems));
}

function compareItems(a: Value, b: Value): number {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "string" && typeof b === "string") return compareText(a, b);
  if (a instanceof Numeral && b instanceof Numeral) return compareNumbers(a, b);
  return compareText(sortKey(a), sortKey(b));
}

/** OpenTofu orders a set of collections by this text. The order shows once the set becomes a list or an input. */
function sortKey(value: Value): string {
  if (value === null) return "~";
  if (typeof value === "boolean") return value ? "T" : "F";
  if (value instanceof Numeral) return numberText(value);
  if (!isList(value) && !isMap(value)) return JSON.stringify(value);
  const kind = kindOf(value);
  const parts = isList(value)
    ? value.map(sortKey)
    : entriesOf(value).map(([key, item]) => (kind === "map" ? `${sortKey(key)}:` : "") + sortKey(item));
  const [open, close] = kind === "map" ? "{}" : kind === "list" || kind === "set" ? "[]" : "<>";
  return `${open}${parts.map((part) => `${part};`).join("")}${close}`;
}
