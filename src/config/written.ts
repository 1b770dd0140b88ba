import { isList, isMap, Numeral, SECRET_TEXT, type Value } from "../core/values.ts";
import { escapeText } from "../expr/scan.ts";
import type { Embedded, Node } from "./nodes.ts";
import { plainScalar } from "./yaml.ts";

/** Safe in a block and in a flow, and read as a string by YAML 1.1 too. */
const PLAIN = /^(?!(?:y|n|yes|no|on|off|[\d_:-]+)$)\w[\w./@:+-]*(?<!:)$/i;

export function doubleQuoted(text: string): string {
  return JSON.stringify(escapeText(text)).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** One line of YAML that a layer reads back as exactly this value, which must be known and not secret. */
export function writeValue(value: Value): string {
  if (typeof value === "string") return PLAIN.test(value) && plainScalar(value) === value ? value : doubleQuoted(value);
  if (value instanceof Numeral) return value.text;
  if (isList(value)) return `[${value.map(writeValue).join(", ")}]`;
  if (isMap(value)) return flowMap(Object.entries(value).map(([key, item]) => [key, writeValue(item)]));
  if (typeof value === "object" && value !== null) throw new TypeError("a secret or unknown value can't be written");
  return String(value);
}

function flowMap(entries: readonly (readonly [string, string])[]): string {
  return `{${entries.map(([key, text]) => `${writeValue(key)}: ${text}`).join(", ")}}`;
}

/** Which literals to hide: none, those in expressions that call `secret()`, or all. */
export type Hiding = "none" | "secrets" | "all";

function writeExpression({ source, literals, callsSecret }: Embedded, hiding: Hiding): string {
  const hidden = hiding === "all" || (hiding === "secrets" && callsSecret) ? literals : [];
  const masked = hidden
    .toSorted(([a], [b]) => b - a)
    .reduce((text, [start, end]) => `${text.slice(0, start)}${SECRET_TEXT}${text.slice(end)}`, source);
  return `\${${hiding === "none" ? masked : masked.replace(/\s*\n\s*/g, " ")}}`;
}

/** What a node says, on one line and without its own tag. */
export function writeNode(node: Node, hiding: Hiding): string {
  const inner = (child: Node): string => `${child.tag ? `!${child.tag} ` : ""}${writeNode(child, hiding)}`.trimEnd();
  switch (node.kind) {
    case "value":
      if (node.tag === "unset") return "";
      return hiding === "all" ? SECRET_TEXT : writeValue(node.value);
    case "list":
      return `[${node.items.map(inner).join(", ")}]`;
    case "map":
      return flowMap(Array.from(node.entries, ([key, child]) => [key, inner(child)]));
    case "text": {
      const literal = (text: string): string => (hiding === "all" ? SECRET_TEXT : doubleQuoted(text).slice(1, -1));
      return node.parts
        .map((part) => (typeof part === "string" ? literal(part) : writeExpression(part, hiding)))
        .join("");
    }
  }
}
