import { isList, isMap, Secret, Unknown, type Value } from "../core/values.ts";
import { mapItems } from "./kinds.ts";

/** What is somewhere inside a value. */
export interface Contents {
  readonly unknown: boolean;
  readonly secret: boolean;
  readonly items: number;
  readonly depth: number;
}

const PLAIN: Contents = { unknown: false, secret: false, items: 1, depth: 0 };

/** Values never change, and share their parts. Counting each part once keeps a value that doubles at each level cheap. */
const COUNTED = new WeakMap<object, Contents>();

export function contentsOf(value: Value): Contents {
  if (typeof value !== "object" || value === null) return PLAIN;
  if (value instanceof Unknown) return { ...PLAIN, unknown: true, secret: value.secret };
  if (value instanceof Secret) return { ...contentsOf(value.reveal()), secret: true };
  if (!isList(value) && !isMap(value)) return PLAIN;
  const counted = COUNTED.get(value);
  if (counted) return counted;
  const contents = { unknown: false, secret: false, items: 1, depth: 1 };
  for (const item of isList(value) ? value : Object.values(value)) {
    const inner = contentsOf(item);
    contents.unknown ||= inner.unknown;
    contents.secret ||= inner.secret;
    contents.items += inner.items;
    contents.depth = Math.max(contents.depth, inner.depth + 1);
  }
  COUNTED.set(value, contents);
  return contents;
}

/** The result of work on these values that can't be done yet. */
export function unknownFrom(values: readonly Value[]): Unknown {
  const waits = new Set<string>();
  const collect = (value: Value): void => {
    if (value instanceof Unknown) for (const output of value.waitsFor) waits.add(output);
    else if (contentsOf(value).unknown) Object.values(value as object).forEach(collect);
  };
  values.forEach(collect);
  return new Unknown(
    [...waits].sort(),
    values.some((value) => contentsOf(value).secret),
  );
}

/** Takes the mark off a value that is secret as a whole. Secrets inside a plain list or map stay. */
export function unwrap(value: Value): Value {
  return value instanceof Secret ? value.reveal() : value;
}

/** As `reveal` does, but a set stays a set. */
export function unmarked(value: Value): Value {
  if (!contentsOf(value).secret) return value;
  if (value instanceof Unknown) return new Unknown(value.waitsFor);
  return isList(value) || isMap(value) ? mapItems(value, unmarked) : unwrap(value);
}

/** As `markSecret` does, but a set stays a set. */
export function marked(value: Value): Value {
  if (value instanceof Unknown) return value.secret ? value : new Unknown(value.waitsFor, true);
  if ((isList(value) || isMap(value)) && contentsOf(value).unknown) return mapItems(value, marked);
  return value instanceof Secret ? value : new Secret(unmarked(value));
}

export function markedIf(secret: boolean, value: Value): Value {
  return secret ? marked(value) : value;
}

/** The text of a JSON or YAML file whose values are secret and whose keys are not, as SOPS keeps one. */
export class SecretDocument extends Secret {}

/** Decoding it marks each value alone, so that a `merge` with plain settings leaves those plain. */
export function secretDocument(text: string): Secret {
  return new SecretDocument(text);
}

export function markedLeaves(value: Value): Value {
  return isList(value) || isMap(value) ? mapItems(value, markedLeaves) : marked(value);
}
