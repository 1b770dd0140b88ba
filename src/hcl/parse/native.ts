import type { Position } from "../../core/diagnostics.ts";
import type { Attribute, Block, Body, Expression } from "../syntax.ts";
import { ExpressionParser } from "./expression.ts";
import { readTemplate } from "./template.ts";
import { Tokens } from "./tokens.ts";

/** Each of these throws a `Failure` on bad syntax. `file` is only for positions. */
export function parseBody(text: string, file: string): Body {
  return readBody(new ExpressionParser(new Tokens(text, file)));
}

export function parseExpression(text: string, file: string): Expression {
  const tokens = new Tokens(text, file);
  const expression = tokens.inside(false, () => new ExpressionParser(tokens).expression());
  if (tokens.skip(false) < text.length) throw tokens.expected("the end of the expression");
  return expression;
}

/** The contents of a file for `templatefile`, or with `origin` a string that is written there. */
export function parseTemplate(text: string, file: string, origin?: Position): Expression {
  const tokens = new Tokens(text, file, origin);
  return readTemplate(new ExpressionParser(tokens), { at: "end" }, tokens.offset);
}

/** Reads up to the end of the file, or past the `}` of the block that starts at `opening`. */
function readBody(parser: ExpressionParser, opening?: number): Body {
  const { tokens } = parser;
  const attributes = new Map<string, Attribute>();
  const blocks: Block[] = [];
  const oneLine = opening !== undefined && tokens.peek() !== "\n";
  for (;;) {
    const start = tokens.skip(oneLine);
    if (opening === undefined ? start === tokens.text.length : tokens.take("}")) return { attributes, blocks };
    if (start === tokens.text.length) throw tokens.problem("this block is never closed", opening);
    if (oneLine && attributes.size > 0) throw tokens.expected('"}": a block on one line holds one attribute');
    const name = tokens.needName("an attribute or a block");
    const at = tokens.position(start);
    if (tokens.take("=")) {
      const earlier = attributes.get(name);
      if (earlier) throw tokens.problem(`"${name}" is already set on line ${earlier.at.line}`, start);
      attributes.set(name, { name, expression: parser.expression(), at, start, end: tokens.offset });
    } else if (oneLine) throw tokens.expected('"=": a block on one line holds one attribute');
    else {
      const labels = readLabels(parser);
      const level = tokens.enter();
      blocks.push({ type: name, labels, ...readBody(parser, start), at, start, end: tokens.offset });
      tokens.leave(level);
    }
    if (!oneLine && tokens.peek() !== undefined) tokens.need("\n", "a new line");
  }
}

function readLabels(parser: ExpressionParser): string[] {
  const { tokens } = parser;
  const labels: string[] = [];
  while (!tokens.take("{")) {
    if (tokens.peek() !== '"') {
      labels.push(tokens.needName('"=" for an attribute, or "{" for a block'));
      continue;
    }
    const label = parser.quoted();
    if (label.kind !== "literal") throw tokens.problem("a block's label must be plain text", label.start);
    labels.push(String(label.value));
  }
  return labels;
}
