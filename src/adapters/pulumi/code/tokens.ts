/** A token of a program. All languages are split the same way, which is enough to find paths. */
export interface Token {
  readonly kind: "word" | "mark" | "string";
  /** For a string, the text between its quotes. */
  readonly text: string;
  /** Matches the expressions in a string that may hold some. */
  readonly holes?: RegExp;
}

const QUOTED = String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`;
const REST = String.raw`(?<word>[\p{L}\p{N}_$]+)|:=|[=!<>]=+|=>|\?\?|\|\||\S`;
const PYTHON = new RegExp(
  `(?<comment>#.*)|(?<prefix>[rbfRBF]{0,2})(?<string>"""[^]*?"""|'''[^]*?'''|${QUOTED})|${REST}`,
  "gu",
);
const OTHERS = new RegExp(
  String.raw`(?<comment>//.*|/\*[^]*?\*/)|(?<prefix>[$@]{0,2})(?<string>${QUOTED}|\x60(?:\\[^]|[^\x60\\])*\x60)|\\.|${REST}`,
  "gu",
);

export function tokensOf(code: string, isPython: boolean): Token[] {
  return [...code.matchAll(isPython ? PYTHON : OTHERS)].flatMap(({ 0: text, groups = {} }): Token | [] => {
    const { comment, prefix = "", string, word } = groups;
    if (comment !== undefined) return [];
    if (string === undefined) return { kind: word === undefined ? "mark" : "word", text };
    const quotes = /^("""|''')./s.test(string) ? 3 : 1;
    const holes = string.startsWith("`") ? /\$\{([^}]*)\}/ : /[fF$]/.test(prefix) ? /\{([^}]*)\}/ : undefined;
    return { kind: "string", text: string.slice(quotes, -quotes), holes };
  });
}

/** Gives each opening bracket's closing one, and each token's surrounding bracket (-1 if there is none). */
export function bracketsOf(tokens: readonly Token[]): { closing: Map<number, number>; opening: number[] } {
  const closing = new Map<number, number>();
  const open: number[] = [];
  const opening = tokens.map(({ kind, text }, index) => {
    const around = open.at(-1) ?? -1;
    if (kind === "mark" && "([{".includes(text)) open.push(index);
    if (kind === "mark" && ")]}".includes(text)) closing.set(open.pop() ?? -1, index);
    return around;
  });
  return { closing, opening };
}
