import { stringifyJson } from "./json.ts";
import {
  hasUnknown,
  isList,
  isMap,
  mapLeaves,
  Numeral,
  reveal,
  Secret,
  sortedEntries,
  textOf,
  Unknown,
  type Value,
} from "./values.ts";

/** A fact about a leaf that JSON can't express. A secret is stored as a digest, or not at all. */
export type Mark =
  | { readonly is: "unknown"; readonly waits_for: readonly string[]; readonly secret: boolean }
  | { readonly is: "secret"; readonly digest?: string }
  | { readonly is: "number"; readonly text: string };

/** A value as a receipt or approval stores it. Marks are keyed by JSON pointer, apart from the user's own keys. */
export interface StoredValue {
  /** With null for each unknown or secret leaf. */
  readonly value: Value;
  readonly marks?: Readonly<Record<string, Mark>>;
}

export function storeValue(value: Value, digest?: (secret: Secret) => string): StoredValue {
  const marks: Record<string, Mark> = {};
  const plain = mapLeaves(value, (leaf, path) => {
    if (leaf instanceof Unknown)
      marks[pointer(path)] = { is: "unknown", waits_for: leaf.waitsFor, secret: leaf.secret };
    else if (leaf instanceof Secret) marks[pointer(path)] = { is: "secret", digest: digest?.(leaf) };
    else if (leaf instanceof Numeral && leaf.text !== leaf.json)
      marks[pointer(path)] = { is: "number", text: leaf.text };
    return leaf instanceof Unknown || leaf instanceof Secret ? null : leaf;
  });
  return Object.keys(marks).length > 0 ? { value: plain, marks } : { value: plain };
}

/** A secret comes back as unknown, unless `secret` makes something else of its digest. */
export function restoreValue(
  { value, marks }: StoredValue,
  secret: (digest: string | undefined) => Value = () => new Unknown([], true),
): Value {
  if (!marks) return value;
  return mapLeaves(value, (leaf, path) => {
    const mark = marks[pointer(path)];
    if (mark?.is === "unknown") return new Unknown(mark.waits_for, mark.secret);
    if (mark?.is === "secret") return secret(mark.digest);
    return mark && leaf instanceof Numeral ? new Numeral(leaf.json, mark.text) : leaf;
  });
}

function pointer(path: readonly (string | number)[]): string {
  return path.map((step) => `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** Gives equal values the same text, whatever their key order. It reveals secrets, so only hash or compare it. */
export function canonical(value: Value): string {
  if (value instanceof Secret) return canonical(reveal(value));
  if (value instanceof Unknown) return "?";
  if (value instanceof Numeral) return textOf(value) as string;
  if (isList(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isMap(value)) return stringifyJson(value);
  const entries = sortedEntries(value);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${canonical(item)}`).join(",")}}`;
}

/** Whether two values are known, equal, and secret in the same places. */
export function sameValue(a: Value, b: Value): boolean {
  const marked = (value: Value): string => canonical([value, mapLeaves(value, (leaf) => leaf instanceof Secret)]);
  return !hasUnknown(a) && !hasUnknown(b) && marked(a) === marked(b);
}
