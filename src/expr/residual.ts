import { createHash } from "node:crypto";
import { isList, isMap, mapLeaves, Numeral, Secret, sortedEntries, Unknown, type Value } from "../core/values.ts";
import { originOf } from "./datum.ts";

/** Past this, a digest stands for the rest, which also keeps values that repeat one another from growing. */
const LONGEST = 400;

interface Written {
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

const written = new WeakMap<Unknown, Written>();

function combine(items: readonly Value[], join: (texts: string[]) => string, secret = false): Written {
  const parts = items.map(write);
  const text = join(parts.map((part) => part.text));
  const digest = (): string => createHash("sha256").update(text).digest("hex").slice(0, 32);
  return {
    text: text.length > LONGEST ? `${text.slice(0, LONGEST / 2)}…${digest()}` : text,
    secret: secret || parts.some((part) => part.secret),
  };
}

function write(value: Value): Written {
  if (value instanceof Secret) return combine([value.reveal()], (texts) => spell("secret", texts), true);
  if (value instanceof Unknown) {
    const { operation, operands } = originOf(value) ?? { operation: "unknown", operands: value.waitsFor };
    const result = written.get(value) ?? combine(operands, (texts) => spell(operation, texts), operation === "secret");
    written.set(value, result);
    return result;
  }
  if (isList(value)) return combine(value, (texts) => `[${texts.join(", ")}]`);
  if (!isMap(value)) return { text: value instanceof Numeral ? value.text : JSON.stringify(value), secret: false };
  const entries = sortedEntries(value);
  return combine(
    entries.map(([, item]) => item),
    (texts) => `{${entries.map(([key], index) => `${JSON.stringify(key)}: ${texts[index]}`).join(", ")}}`,
  );
}

/** Replaces each unknown leaf with what is left of its expression once all that is known has been put in. */
export function residual(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (!(leaf instanceof Unknown)) return leaf;
    const { text, secret } = write(leaf);
    return secret ? new Secret(`\${${text}}`) : `\${${text}}`;
  });
}
