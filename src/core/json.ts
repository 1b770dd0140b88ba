import { isList, isMap, mapEntries, Numeral, Secret, Unknown, type Value } from "./values.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/**
 * Parses JSON with its numbers exact. Node 20's parser rounds them and lossless-json drops a `__proto__` key,
 * so each number is swapped for its index in a side table before the native parser runs.
 */
export function parseJson(text: string): Value {
  const numerals: Numeral[] = [];
  const indexed = text.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') ? token : ` ${numerals.push(new Numeral(token)) - 1} `,
  );
  return JSON.parse(indexed, (_key, value: unknown) => (typeof value === "number" ? numerals[value] : value));
}

/** Writes JSON with exact numbers. It refuses secrets, so each caller has to choose between `reveal` and `redact`. */
export function stringifyJson(value: Value, indent = ""): string {
  const write = (item: Value, margin: string): string => {
    if (item instanceof Secret || item instanceof Unknown) throw new TypeError("reveal or redact a value first");
    if (item instanceof Numeral) return item.json;
    if (!isList(item) && !isMap(item)) return JSON.stringify(item);
    const inner = margin + indent;
    const parts = isList(item)
      ? item.map((entry) => write(entry, inner))
      : Object.entries(item).map(([key, entry]) => `${JSON.stringify(key)}:${indent && " "}${write(entry, inner)}`);
    const body = indent && parts.length > 0 ? `\n${inner}${parts.join(`,\n${inner}`)}\n${margin}` : parts.join(",");
    return isList(item) ? `[${body}]` : `{${body}}`;
  };
  return write(value, "");
}

/** Ordinary JavaScript data as a value. Values inside it stay as they are, and undefined entries are left out. */
export function fromPlain(data: unknown): Value {
  if (data === null || data === undefined) return null;
  if (typeof data === "number" || typeof data === "bigint") return Numeral.of(data);
  if (typeof data !== "object" || data instanceof Numeral || data instanceof Secret || data instanceof Unknown) {
    return data as Value;
  }
  if (Array.isArray(data)) return data.map(fromPlain);
  const present = Object.entries(data).filter(([, item]) => item !== undefined);
  return Object.fromEntries(present.map(([key, item]) => [key, fromPlain(item)]));
}

/** A known value as ordinary data for a schema to check: secrets are revealed and numbers rounded to doubles. */
export function toPlain(value: Value): unknown {
  if (value instanceof Unknown) throw new TypeError("an unknown value has no plain form");
  if (value instanceof Secret) return toPlain(value.reveal());
  if (value instanceof Numeral) return Number(value.json);
  if (isList(value)) return value.map(toPlain);
  return isMap(value) ? mapEntries(value, toPlain) : value;
}
