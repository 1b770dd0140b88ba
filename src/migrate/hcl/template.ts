import type { Position } from "../../core/diagnostics.ts";
import type { HclNode } from "../../host/hcl.ts";
import type { Expression } from "./syntax.ts";

/** HCL trims and unindents templates as a flat run of tokens, with one token for each line of a heredoc. */
type Token = Text | HclNode;
interface Text {
  literal: string;
}

/** What reading a template needs from the reader of its file. */
interface Reader {
  readonly source: string;
  at(node: HclNode): Position;
  inner(node: HclNode): Expression;
  loopHead(node: HclNode): { names: string[]; over: Expression };
}

const WRAPPERS = new Set(["template_directive", "template_for", "template_if"]);
const TAGS = /^template_(interpolation|for_start|for_end|if_intro|else_intro|if_end)$/;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

/** Reads a quoted string or a heredoc. The grammar skips white space, so text is cut from the source between tags. */
export function readTemplate(node: HclNode, reader: Reader): Expression {
  const { source } = reader;
  const heredoc = node.type === "heredoc_template";
  const end = heredoc ? source.lastIndexOf("\n", node.endIndex - 1) + 1 : node.endIndex - 1;
  let from = heredoc ? source.indexOf("\n", node.startIndex) + 1 : source.indexOf('"', node.startIndex) + 1;

  const tokens: Token[] = [];
  const addText = (to: number): void => {
    const raw = source.slice(from, to);
    const lines = heredoc ? raw.split(/(?<=\n)/) : [unescapeQuoted(raw)];
    tokens.push(...lines.filter(Boolean).map((line) => ({ literal: line.replace(/([$%])\1\{/g, "$1{") })));
  };
  for (const tag of tagsOf(node)) {
    addText(tag.startIndex + tag.text.search(/[$%]\{/));
    tokens.push(tag);
    from = tag.endIndex;
  }
  addText(end);

  applyStripMarkers(tokens);
  if (heredoc && node.text.trimStart().startsWith("<<-")) removeMargin(tokens);
  const [only] = tokens;
  // A template that is one interpolation keeps that value's type.
  if (tokens.length === 1 && only && !isText(only)) return reader.inner(only);
  return nest(tokens.reverse(), reader, reader.at(node)).template;
}

function isText(token: Token): token is Text {
  return "literal" in token;
}

function tagsOf(node: HclNode): HclNode[] {
  return node.namedChildren.flatMap((child) => {
    if (WRAPPERS.has(child.type)) return tagsOf(child);
    return TAGS.test(child.type) ? [child] : [];
  });
}

function unescapeQuoted(raw: string): string {
  return raw.replace(/\\(u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)/g, (_match, code: string) =>
    code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? code),
  );
}

function applyStripMarkers(tokens: readonly Token[]): void {
  tokens.forEach((token, index) => {
    if (isText(token)) return;
    const [before, after] = [tokens[index - 1], tokens[index + 1]];
    if (before && isText(before) && /^\s*[$%]\{~/.test(token.text)) before.literal = before.literal.trimEnd();
    if (after && isText(after) && token.text.endsWith("~}")) after.literal = after.literal.trimStart();
  });
}

function removeMargin(tokens: readonly Token[]): void {
  const lineStarts = tokens.filter((token, index) => {
    const before = tokens[index - 1];
    const blank = isText(token) && /^\s*\n$/.test(token.literal);
    return !blank && (!before || (isText(before) && before.literal.endsWith("\n")));
  });
  const margin = lineStarts.reduce(
    (least, token) => Math.min(least, isText(token) ? token.literal.length - token.literal.trimStart().length : 0),
    Number.POSITIVE_INFINITY,
  );
  for (const token of lineStarts.filter(isText)) token.literal = token.literal.slice(margin);
}

/** Takes tokens off the end of `pending` up to the tag that closes the current directive. */
function nest(pending: Token[], reader: Reader, at: Position): { template: Expression; closer?: string } {
  const parts: Expression[] = [];
  const template: Expression = { kind: "template", parts, at };
  for (let token = pending.pop(); token; token = pending.pop()) {
    if (isText(token)) {
      parts.push({ kind: "literal", value: token.literal, at });
    } else if (token.type === "template_interpolation") {
      parts.push(reader.inner(token));
    } else if (token.type === "template_for_start") {
      const value = nest(pending, reader, at).template;
      parts.push({ kind: "join", loop: { kind: "loop", ...reader.loopHead(token), value, grouped: false, at }, at });
    } else if (token.type === "template_if_intro") {
      const yes = nest(pending, reader, at);
      const no = nest(yes.closer === "template_else_intro" ? pending : [], reader, at);
      parts.push({ kind: "choice", test: reader.inner(token), yes: yes.template, no: no.template, at });
    } else {
      return { template, closer: token.type };
    }
  }
  return { template };
}
