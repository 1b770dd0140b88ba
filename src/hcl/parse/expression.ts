import { parseNumber } from "../numbers.ts";
import { type Expression, type Form, type Operator, SPLAT_ITEM } from "../syntax.ts";
import { type Inner, type LoopHead, readTemplate } from "./template.ts";
import type { Tokens } from "./tokens.ts";

const OPERATOR = /\|\||&&|[=!<>]=|[<>+\-*/%]/y;
const NUMBER = /\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const PLAIN_STRING = /"[ !#&-[\]-~]*"/y;
const HEREDOC = /<<-?[\p{ID_Start}_][\p{ID_Continue}-]*\r?\n/uy;

const PRECEDENCE: ReadonlyMap<string, number> = new Map(
  ["||", "&&", "== !=", "< <= > >=", "+ -", "* / %"].flatMap((level, rank) =>
    level.split(" ").map((operator) => [operator, rank] as const),
  ),
);

const KEYWORDS: ReadonlyMap<string, boolean | null> = new Map([
  ["true", true],
  ["false", false],
  ["null", null],
]);

export class ExpressionParser implements Inner {
  constructor(readonly tokens: Tokens) {}

  /** The node that runs from `start` to the last token read. */
  node(form: Form, start: number): Expression {
    const node = form as Form & { at: Expression["at"]; start: number; end: number };
    node.at = this.tokens.position(start);
    node.start = start;
    node.end = this.tokens.offset;
    return node;
  }

  expression(): Expression {
    const { tokens } = this;
    const start = tokens.skip();
    const level = tokens.enter();
    let result = this.#operation(0);
    if (tokens.take("?")) {
      const yes = this.expression();
      tokens.need(":", '":" and the result for when the condition is false');
      result = this.node({ kind: "conditional", test: result, yes, no: this.expression() }, start);
    }
    tokens.leave(level);
    return result;
  }

  /** What follows the word `for`. */
  loopHead(): LoopHead {
    const { tokens } = this;
    const first = tokens.needName('a name after "for"');
    const second = tokens.take(",") ? tokens.needName("a second name") : undefined;
    if (!tokens.keyword("in")) throw tokens.expected('"in"');
    return { keyName: second && first, itemName: second ?? first, over: this.expression() };
  }

  quoted(): Expression {
    const start = this.tokens.skip();
    const plain = this.tokens.match(PLAIN_STRING);
    if (plain !== undefined) return this.node({ kind: "literal", value: plain.slice(1, -1) }, start);
    this.tokens.offset++;
    return readTemplate(this, { at: "quote" }, start);
  }

  #operation(least: number): Expression {
    const { tokens } = this;
    const start = tokens.skip();
    let left = this.#operand();
    for (;;) {
      const end = tokens.offset;
      tokens.skip();
      const operator = tokens.match(OPERATOR) as Operator | undefined;
      const rank = PRECEDENCE.get(operator ?? "") ?? -1;
      if (operator === undefined || rank < least) {
        tokens.offset = end;
        return left;
      }
      tokens.enter();
      left = this.node({ kind: "binary", operator, left, right: this.#operation(rank + 1) }, start);
    }
  }

  #operand(): Expression {
    const { tokens } = this;
    const start = tokens.offset;
    const operator = tokens.text[start];
    const level = tokens.enter();
    let result: Expression;
    if (operator === "-" || operator === "!") {
      tokens.offset++;
      tokens.skip();
      result = this.node({ kind: "unary", operator, operand: this.#operand() }, start);
    } else result = this.#steps(this.#term(), start);
    tokens.leave(level);
    return result;
  }

  /** The `.name`, `[key]` and splats after a term. The old `.*` covers dotted steps only. */
  #steps(term: Expression, start: number, dottedOnly = false): Expression {
    const { tokens } = this;
    const item = (): Expression => this.node({ kind: "variable", name: SPLAT_ITEM }, start);
    for (let of = term; ; tokens.enter()) {
      const at = tokens.next();
      const sign = tokens.text[at];
      if (sign === "." && !tokens.text.startsWith("...", at)) {
        tokens.offset = at + 1;
        if (!dottedOnly && tokens.take("*")) {
          of = this.node({ kind: "splat", of, each: this.#steps(item(), start, true) }, start);
        } else of = this.node({ kind: "access", of, ...this.#dottedKey() }, start);
      } else if (sign === "[" && !dottedOnly) {
        tokens.offset = at + 1;
        const key = this.#bracketed("]", () => (tokens.take("*") ? undefined : this.expression()));
        tokens.enter();
        of = key
          ? this.node({ kind: "access", of, key, dotted: false }, start)
          : this.node({ kind: "splat", of, each: this.#steps(item(), start) }, start);
      } else return of;
    }
  }

  #dottedKey(): { key: Expression; dotted: boolean } {
    const start = this.tokens.skip();
    const name = this.tokens.name();
    if (name !== undefined) return { key: this.node({ kind: "literal", value: name }, start), dotted: true };
    return { key: this.#number(/\d+/y, "a name after the dot"), dotted: false };
  }

  #number(pattern: RegExp, otherwise: string): Expression {
    const start = this.tokens.offset;
    const digits = this.tokens.match(pattern);
    if (digits === undefined) throw this.tokens.expected(otherwise);
    const value = parseNumber(digits);
    if (value === undefined) throw this.tokens.problem("this number is too large or too small", start);
    return this.node({ kind: "literal", value }, start);
  }

  #bracketed<T>(closing: string, read: () => T): T {
    return this.tokens.inside(false, () => {
      const result = read();
      this.tokens.need(closing);
      return result;
    });
  }

  #term(): Expression {
    const { tokens } = this;
    const start = tokens.offset;
    if (tokens.text[start] === '"') return this.quoted();
    if (tokens.take("(")) return this.#bracketed(")", () => this.expression());
    if (tokens.take("[")) return this.node(this.#loop("]") ?? this.#tuple(), start);
    if (tokens.take("{")) return this.node(this.#loop("}") ?? this.#object(), start);
    if (tokens.text[start] === "<") return this.#heredoc();
    let name = tokens.name();
    if (name === undefined) return this.#number(NUMBER, "an expression");
    while (tokens.take("::")) name += `::${tokens.needName("a function's name")}`;
    if (tokens.take("(")) return this.node(this.#call(name), start);
    const value = KEYWORDS.get(name);
    return this.node(value === undefined ? { kind: "variable", name } : { kind: "literal", value }, start);
  }

  #heredoc(): Expression {
    const start = this.tokens.offset;
    const opening = this.tokens.match(HEREDOC);
    if (opening === undefined)
      throw this.tokens.expected("an expression, or a heredoc's marker at the end of its line");
    const flush = opening[2] === "-";
    return readTemplate(this, { at: "marker", marker: opening.slice(flush ? 3 : 2).trimEnd(), flush }, start);
  }

  /** Expressions with commas between them, and perhaps one after the last. */
  #list(closing: string): Expression[] {
    const items: Expression[] = [];
    while (this.tokens.peek() !== closing) {
      items.push(this.expression());
      if (!this.tokens.take(",")) break;
    }
    return items;
  }

  #call(name: string): Form {
    return this.tokens.inside(false, () => {
      const args = this.#list(")");
      const spread = this.tokens.take("...");
      this.tokens.need(")", '"," or ")"');
      return { kind: "call", name, args, spread };
    });
  }

  #tuple(): Form {
    return this.tokens.inside(false, () => {
      const items = this.#list("]");
      this.tokens.need("]", '"," or "]"');
      return { kind: "tuple", items };
    });
  }

  #object(): Form {
    const { tokens } = this;
    return tokens.inside(true, () => {
      const entries: [Expression, Expression][] = [];
      for (tokens.skip(false); !tokens.take("}"); tokens.skip(false)) {
        const key = this.#key();
        if (!tokens.take(":")) tokens.need("=", '"=" after the key');
        entries.push([key, this.expression()]);
        if (tokens.peek() !== "}" && !tokens.take(",")) tokens.need("\n", '",", a new line or "}"');
      }
      return { kind: "object", entries };
    });
  }

  /** A bare word is the key itself, and not a variable. */
  #key(): Expression {
    const { tokens } = this;
    const start = tokens.offset;
    const value = tokens.name();
    const after = tokens.next();
    if (value !== undefined && /^(=[^=]|:[^:])/.test(tokens.text.slice(after, after + 2))) {
      return this.node({ kind: "literal", value }, start);
    }
    tokens.offset = start;
    return this.expression();
  }

  #loop(closing: "]" | "}"): Form | undefined {
    const { tokens } = this;
    if (!tokens.inside(false, () => tokens.keyword("for"))) return undefined;
    return this.#bracketed(closing, () => {
      const head = this.loopHead();
      tokens.need(":");
      const key = closing === "}" ? this.expression() : undefined;
      if (key) tokens.need("=>");
      const value = this.expression();
      const grouped = key !== undefined && tokens.take("...");
      return {
        kind: "for",
        ...head,
        key,
        value,
        grouped,
        filter: tokens.keyword("if") ? this.expression() : undefined,
      };
    });
  }
}
