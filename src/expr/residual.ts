import { createHash } from "node:crypto";
import { cached } from "../core/once.ts";
import { isList, isMap, mapLeaves, Numeral, Secret, sortedEntries, Unknown, type Value } from "../core/values.ts";
import { derivations } from "./datum.ts";

/** Longer text is cut, and ends in a digest. That also keeps values that repeat each other from growing. */
const LONGEST = 400;

interface Spelling {
  readonly text: string;
  /** Whether the text holds the content of a secret. */
  readonly secret: boolean;
}

function spell(operation: string, operands: readonly string[]): string {
  const [first, second, third] = operands;
  if (operation === "name") return JSON.parse(first ?? "");
  if (operation === "[]")
    return /^"[\w-]+"$/.test(second ?? "") ? `${first}.${second?.slice(1, -1)}` : `${first}[${second}]`;
  if (operation === "?:") return `(${first} ? ${second} : ${third})`;
  if (operation === "text") return `(${operands.join(" + ")})`;
  if (/^\W+$|^in$/.test(operation)) return second ? `(${first} ${operation} ${second})` : `${operation}${first}`;
  return `${operation}(${operands.join(", ")})`;
}

const written = new WeakMap<Unknown, Spelling>();

function combine(items: readonly Value[], join: (texts: string[]) => string, secret = false): Spelling {
  const parts = items.map(write);
  const text = join(parts.map((part) => part.text));
  const digest = (): string => createHash("sha256").update(text).digest("hex").slice(0, 32);
  return {
    text: text.length > LONGEST ? `${text.slice(0, LONGEST / 2)}…${digest()}` : text,
    secret: secret || parts.some((part) => part.secret),
  };
}

function write(value: Value): Spelling {
  if (value instanceof Secret) return combine([value.reveal()], (texts) => spell("secret", texts), true);
  if (value instanceof Unknown) {
    const { operation, operands } = derivations.get(value) ?? { operation: "unknown", operands: value.waitsFor };
    return cached(written, value, () => combine(operands, (texts) => spell(operation, texts), operation === "secret"));
  }
  if (isList(value)) return combine(value, (texts) => `[${texts.join(", ")}]`);
  if (!isMap(value)) return { text: value instanceof Numeral ? value.text : JSON.stringify(value), secret: false };
  const entries = sortedEntries(value);
  return combine(
    entries.map(([, item]) => item),
    (texts) => `{${entries.map(([key], index) => `${JSON.stringify(key)}: ${texts[index]}`).join(", ")}}`,
  );
}

/** Replaces each unknown leaf with the text of its expression, in which all known values have been filled in. */
export function residual(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (!(leaf instanceof Unknown)) return leaf;
    const { text, secret } = write(leaf);
    return secret ? new Secret(`\${${text}}`) : `\${${text}}`;
  });
}
