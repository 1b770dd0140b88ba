import { CST, Lexer } from "yaml";

/** The lexer's signals to the parser, which stand for no text. */
const SIGNALS: readonly string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];
const FLOW_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|'[^']*(?:''[^']*)*'|#[^\n]*|[[\]{}]|[^\s,:[\]{}]+/gs;

/**
 * Indents the lines inside quotes and brackets as far as YAML demands, which changes no value. The parser of Helm and
 * kubectl takes them at any depth, and a template such as `key: {{ toPrettyJson . }}` relies on that.
 */
export function withFlowIndented(text: string): string {
  let mended = text;
  let done = 0;
  // The lexer loses its way at such a line, so it starts again after each repair.
  for (let found = nextShallow(mended, done); found; found = nextShallow(mended, done)) {
    const { start, end, depth } = found;
    const indented = mended.slice(start, end).replaceAll("\n", `\n${" ".repeat(depth)}`);
    mended = mended.slice(0, start) + indented + mended.slice(end);
    done = start + indented.length;
  }
  return mended;
}

/** The first value in quotes or brackets, at or after `from`, that has a line with less than the `depth` it needs. */
function nextShallow(text: string, from: number): { start: number; end: number; depth: number } | undefined {
  let [start, done, previous] = [0, from, ""];
  for (const token of new Lexer().lex(text)) {
    if (start >= done && previous !== CST.SCALAR && /^["'[{]/.test(token)) {
      const end = endOf(text, start);
      if (end === undefined) return undefined;
      const depth = text.slice(text.lastIndexOf("\n", start) + 1, start + 1).search(/[^ -]/) + 1;
      if (new RegExp(`\\n {0,${depth - 1}}[^ \\r\\n]`).test(text.slice(start, end))) return { start, end, depth };
      done = end;
    }
    if (!SIGNALS.includes(token)) start += token.length;
    previous = token;
  }
  return undefined;
}

/** Undefined if the quote or bracket is not closed within its document. */
function endOf(text: string, start: number): number | undefined {
  let open = 0;
  for (const { 0: token, index } of text.slice(start).matchAll(FLOW_TOKEN)) {
    if (token === "[" || token === "{") open++;
    else if (token === "]" || token === "}") open--;
    const end = start + index + token.length;
    if (open === 0) return /\n---\s/.test(text.slice(start, end)) ? undefined : end;
  }
  return undefined;
}
