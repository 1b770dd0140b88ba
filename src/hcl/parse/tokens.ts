import { Source } from "./source.ts";

const ASCII_NAME = /[A-Za-z_][\w-]*(?![\w\-\u0080-\uFFFF])/y;
const NAME = /[\p{ID_Start}_][\p{ID_Continue}-]*/uy;

/** The words and signs of the native syntax. After each one `offset` is at its end, and not past the spaces after it. */
export class Tokens extends Source {
  /** A line break ends an attribute or an entry of an object. Inside other brackets it is only a space. */
  #linesMatter = true;

  /** Where the next token starts. */
  next(linesMatter: boolean = this.#linesMatter): number {
    const { text } = this;
    let at = this.offset;
    for (;;) {
      const sign = text[at];
      if (sign === " " || sign === "\t" || (sign === "\r" && text[at + 1] === "\n")) at++;
      else if (sign === "\n" && !linesMatter) at++;
      else if (sign === "#" || (sign === "/" && text[at + 1] === "/")) {
        const end = text.indexOf("\n", at);
        at = end < 0 ? text.length : end;
      } else if (sign === "/" && text[at + 1] === "*") {
        const end = text.indexOf("*/", at + 2);
        if (end < 0) throw this.problem("this comment is never closed", at);
        at = end + 2;
      } else return at;
    }
  }

  /** Moves to the start of the next token. */
  skip(linesMatter?: boolean): number {
    this.offset = this.next(linesMatter);
    return this.offset;
  }

  peek(): string | undefined {
    return this.text[this.next()];
  }

  take(sign: string): boolean {
    const at = this.next();
    if (!this.text.startsWith(sign, at)) return false;
    this.offset = at + sign.length;
    return true;
  }

  need(sign: string, what: string = `"${sign}"`): void {
    if (this.take(sign)) return;
    this.skip();
    throw this.expected(what);
  }

  name(): string | undefined {
    this.skip();
    return this.match(ASCII_NAME) ?? this.match(NAME);
  }

  needName(what: string): string {
    const name = this.name();
    if (name === undefined) throw this.expected(what);
    return name;
  }

  keyword(word: string): boolean {
    const before = this.offset;
    if (this.text.startsWith(word, this.next()) && this.name() === word) return true;
    this.offset = before;
    return false;
  }

  /** Reads what stands inside a pair of brackets. */
  inside<T>(linesMatter: boolean, read: () => T): T {
    const outer = this.#linesMatter;
    this.#linesMatter = linesMatter;
    const result = read();
    this.#linesMatter = outer;
    return result;
  }
}
