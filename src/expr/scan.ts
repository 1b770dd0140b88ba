import { failure } from "../core/diagnostics.ts";
import { STRING } from "./compile.ts";
import { LIMITS, pastLimit } from "./limits.ts";

/** Literal text, or the source between a `${` and its `}`. */
export type Piece = string | { readonly source: string };

const BRACE_OR_STRING = new RegExp(`${STRING.source}|[{}]`, "gs");

function sourceFrom(text: string, start: number): string {
  const window = text.slice(start, start + LIMITS.expressionLength + 1);
  let depth = 0;
  for (const { 0: token, index } of window.matchAll(BRACE_OR_STRING)) {
    if (token === "{") depth++;
    if (token === "}" && depth-- === 0) return window.slice(0, index);
  }
  if (window.length > LIMITS.expressionLength) {
    throw pastLimit('this expression is too long, or lacks its "}"', LIMITS.expressionLength, "characters");
  }
  throw failure("invalid-expression", 'this "${" has no closing "}"', {
    hint: 'close it, quote the whole value if it holds " #", or write "$${" for a literal "${"',
  });
}

/** Splits a string at its expressions, and turns each `$${` into a literal `${`. */
export function scan(text: string): Piece[] {
  const pieces: Piece[] = [];
  let literal = "";
  let from = 0;
  for (let open = text.indexOf("${"); open !== -1; open = text.indexOf("${", from)) {
    if (open > from && text[open - 1] === "$") {
      literal += `${text.slice(from, open)}{`;
      from = open + 2;
      continue;
    }
    literal += text.slice(from, open);
    if (literal !== "") pieces.push(literal);
    const source = sourceFrom(text, open + 2);
    pieces.push({ source });
    literal = "";
    from = open + source.length + 3;
  }
  literal += text.slice(from);
  return literal === "" ? pieces : [...pieces, literal];
}

/** The text that `scan` reads back as exactly this literal. */
export function escapeText(text: string): string {
  return text.replaceAll("${", () => "$${");
}
