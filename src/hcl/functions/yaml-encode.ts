import { isList, isMap, type Value } from "../../core/values.ts";
import { entriesOf } from "../kinds.ts";
import { encodeJson } from "./json.ts";

/** A quoted string is folded at the first space past this column. */
const WIDTH = 80;
const LONGEST_PLAIN_KEY = 128;

const UNPRINTABLE = /[^\n -~\u00A0-\uD7FF\uE000-\uFEFE\uFF00-\uFFFD]/u;
const ESCAPED = /[^ -~\u00A0-\uD7FF\uE000-\uFEFE\uFF00-\uFFFD]|["\\\u2028\u2029]/u;
const ESCAPES: ReadonlyMap<string, string> = new Map(
  Array.from('\0\x07\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029', (character, at) => [character, '0abtnvfre"\\NLP'.charAt(at)]),
);

/**
 * As `yamlencode` writes a known value, byte for byte. No library writes the same, and another layout would show as a
 * change in every resource that takes the text.
 */
export function encodeYaml(value: Value): string {
  const text = node(value, 0, 0);
  const plain = typeof value !== "string" && !isList(value) && !isMap(value);
  return endLine(text) + (plain ? "...\n" : "");
}

function endLine(text: string): string {
  return text.endsWith("\n") ? text : `${text}\n`;
}

function isBlock(value: Value): boolean {
  return (isList(value) || isMap(value)) && Object.keys(value).length > 0;
}

/** A value that starts at `column`. Its further lines are indented by `margin`. */
function node(value: Value, margin: number, column: number): string {
  if (typeof value === "string") return string(value, Math.max(margin, 2), column);
  if (!isBlock(value)) return encodeJson(value);
  const nested = (sign: string, item: Value): string => endLine(`${sign} ${node(item, margin + 2, margin + 2)}`);
  const entry = ([key, item]: [string, Value]): string => {
    if (/[\r\n\x85\u2028\u2029]/.test(key) || Buffer.byteLength(key) > LONGEST_PLAIN_KEY) {
      return nested("?", key) + " ".repeat(margin) + nested(":", item);
    }
    const head = `${quoted(key, 0, Number.NEGATIVE_INFINITY)}:`;
    if (!isBlock(item)) return endLine(`${head} ${node(item, margin + 2, margin + [...head].length + 1)}`);
    const inner = isList(item) ? margin : margin + 2;
    return `${head}\n${" ".repeat(inner)}${node(item, inner, inner)}`;
  };
  const lines = isMap(value)
    ? entriesOf(value).map(entry)
    : isList(value)
      ? value.map((item) => nested("-", item))
      : [];
  return lines.join(" ".repeat(margin));
}

function string(text: string, margin: number, column: number): string {
  if (!text.includes("\n") || / (\n|$)/.test(text) || UNPRINTABLE.test(text)) return quoted(text, margin, column);
  const ending = !text.endsWith("\n") ? "-" : text === "\n" || text.endsWith("\n\n") ? "+" : "";
  const lines = text.split("\n").map((line) => line && " ".repeat(margin) + line);
  return `|${/^[ \n]/.test(text) ? 2 : ""}${ending}\n${lines.join("\n")}`;
}

function quoted(text: string, margin: number, start: number): string {
  const all = [...text];
  let column = start + 1;
  const pieces = all.map((character, at) => {
    if (character === " " && column > WIDTH && at > 0 && at < all.length - 1 && all[at - 1] !== " ") {
      const lead = " ".repeat(margin) + (all[at + 1] === " " ? "\\" : "");
      column = lead.length;
      return `\n${lead}`;
    }
    const piece = ESCAPED.test(character) ? `\\${escapeOf(character)}` : character;
    column += piece.length;
    return piece;
  });
  return `"${pieces.join("")}"`;
}

function escapeOf(character: string): string {
  const hex = (character.codePointAt(0) as number).toString(16).toUpperCase();
  const [letter, size] = hex.length <= 2 ? ["x", 2] : hex.length <= 4 ? ["u", 4] : ["U", 8];
  return ESCAPES.get(character) ?? letter + hex.padStart(size, "0");
}
