import { dirname } from "node:path";
import { groupBy } from "../../../core/group-by.ts";
import { ANY, literal, STACK_NAME, setting } from "./patterns.ts";
import { bracketsOf, type Token, tokensOf } from "./tokens.ts";

/** The texts that an expression may have, as patterns, and the token after it. */
interface Evaluated {
  readonly values: readonly string[];
  readonly end: number;
  /** The first token of each expression that this one is built from. */
  readonly parts: readonly number[];
}

/** Gives the texts of a call from those of its arguments. */
type Combine = (args: (readonly string[])[]) => readonly string[];

const UNKNOWN = [ANY];
const MOST_VALUES = 16;
const DEEPEST = 50;

const JOINS = /^(join|Join|joinpath|resolve|Combine|Path|PurePath|File)$/;
const KEEPS = /^(abspath|realpath|realpathSync|normpath|normalize|Abs|Clean|GetFullPath|str|String|fileURLToPath)$/;
const KEEPS_RECEIVER = /^(absolute|as_posix|toString|pathname|toAbsolutePath|getAbsolutePath)$/;
const PARENT = /^(dirname|Dir|GetDirectoryName)$/;
const CURRENT_FOLDER = /^(cwd|getcwd|Getwd|GetCurrentDirectory)$/;
const READS_CONFIG = /^(require|get|Require|Get|Try)$/;
const NAMES_STACK = /^(getStack|get_stack|Stack)$/;

/** Works out the paths that one file's expressions build from strings, its variables, its own place and config. */
export class Expressions {
  readonly tokens: readonly Token[];
  readonly opening: readonly number[];
  readonly #closing: ReadonlyMap<number, number>;
  /** Where each variable's values start. Scopes are ignored, so a name may have several. */
  readonly #assigned: ReadonlyMap<string, readonly { readonly start: number }[]>;
  readonly #known = new Map<number, Evaluated>();
  #depth = 0;

  /** A fragment, such as the expression in a template, takes its variables from `outer`. */
  constructor(
    code: string,
    private readonly file: string,
    private readonly outer?: Expressions,
  ) {
    this.tokens = tokensOf(code, file.endsWith(".py"));
    ({ opening: this.opening, closing: this.#closing } = bracketsOf(this.tokens));
    const assignments = this.tokens.flatMap((token, index) => {
      const start = this.assignedAt(index);
      return start === undefined ? [] : { name: token.text, start };
    });
    this.#assigned = groupBy(assignments, ({ name }) => name);
  }

  /** A word or mark. Empty for a string, or past either end. */
  text(index: number): string {
    const token = this.tokens[index];
    return token === undefined || token.kind === "string" ? "" : token.text;
  }

  /** Where the value starts, if this token is a variable that is being set: `a =`, `a: T =` or `a, err :=`. */
  assignedAt(index: number): number | undefined {
    // Inside parentheses it is a keyword argument, unless they group Go's declarations.
    const around = this.opening[index] ?? -1;
    const isArgument = this.text(around) === "(" && !/^(const|var)$/.test(this.text(around - 1));
    if (this.tokens[index]?.kind !== "word" || this.text(index - 1) === "." || isArgument) return undefined;
    const next = /^[:,]$/.test(this.text(index + 1)) ? index + 3 : index + 1;
    return /^:?=$/.test(this.text(next)) ? next + 1 : undefined;
  }

  at(start: number): Evaluated {
    let found = this.#known.get(start);
    if (found === undefined) {
      // A variable may be set from itself.
      found = { values: UNKNOWN, end: start + 1, parts: [] };
      if (this.#depth > DEEPEST) return found;
      this.#known.set(start, found);
      this.#depth++;
      found = this.#expression(start);
      this.#depth--;
      this.#known.set(start, found);
    }
    return found;
  }

  #expression(start: number): Evaluated {
    const first = this.#term(start);
    const operator = this.text(first.end);
    if (!/^(\+|\?\?|\|\||or)$/.test(operator) && !(operator === "/" && this.file.endsWith(".py"))) return first;
    const rest = this.at(first.end + 1);
    const joins = operator === "+" || operator === "/";
    const either = [...first.values, ...rest.values].slice(0, MOST_VALUES);
    const values = joins ? product([first.values, rest.values], operator === "/" ? "/" : "") : either;
    return { values, end: rest.end, parts: [...first.parts, first.end + 1] };
  }

  #term(start: number): Evaluated {
    let term = this.#primary(start);
    for (;;) {
      const name = this.text(term.end) === "." ? this.text(term.end + 1) : "";
      const next = name === "" ? undefined : this.#member(term, term.end + 1);
      if (next === undefined) return term;
      term = next;
    }
  }

  #primary(start: number): Evaluated {
    const token = this.tokens[start];
    const unknown = { values: UNKNOWN, end: start + 1, parts: [] };
    if (token?.kind === "string") return { ...this.#string(token), end: start + 1 };
    if (token?.text === "(") return this.#call(start, ([only = UNKNOWN]) => only);
    if (token?.kind !== "word") return unknown;
    if (token.text === "new") return this.#primary(start + 1);
    if (this.text(start + 1) === "(") return this.#member(unknown, start) ?? unknown;
    return { ...this.#variable(token.text), end: start + 1 };
  }

  #variable(name: string): Omit<Evaluated, "end"> {
    if (this.outer) return this.outer.#variable(name);
    if (name === "__dirname") return { values: [dirname(this.file)], parts: [] };
    if (name === "__file__" || name === "__filename") return { values: [this.file], parts: [] };
    const parts = (this.#assigned.get(name) ?? []).slice(0, MOST_VALUES).map(({ start }) => start);
    const values = [...new Set(parts.flatMap((start) => this.at(start).values))].slice(0, MOST_VALUES);
    return { values: values.length > 0 ? values : UNKNOWN, parts };
  }

  #string({ text, holes }: Token): Omit<Evaluated, "end"> {
    if (holes === undefined) return { values: [literal(text)], parts: [] };
    const parts: number[] = [];
    const pieces = text.split(holes).map((piece, index) => {
      if (index % 2 === 0) return [literal(piece)];
      const inner = new Expressions(piece, this.file, this.outer ?? this);
      const { values, end, parts: used } = inner.at(0);
      if (inner.tokens.length === 1) parts.push(...used);
      return end === inner.tokens.length ? values : UNKNOWN;
    });
    return { values: product(pieces, ""), parts };
  }

  /** A property or a call, named at `index`. Undefined where it does something else with a known path. */
  #member(receiver: Evaluated, index: number): Evaluated | undefined {
    const name = this.text(index);
    const owner = this.text(index - 1) === "." ? this.text(index - 2) : "";
    const isCall = this.text(index + 1) === "(";
    const after = isCall ? (this.#closing.get(index + 1) ?? index + 1) + 1 : index + 1;
    const own = receiver.values;
    const giving = (values: readonly string[], end = after): Evaluated => ({ values, end, parts: receiver.parts });
    const apply = (combine: Combine): Evaluated => this.#call(index + 1, combine);

    if (own.some((value) => value !== ANY)) {
      if (name === "parent") return giving(product([own, [".."]], "/"));
      if (name === "parents" && /^\d$/.test(this.text(index + 2))) {
        return giving(product([own, ["/..".repeat(Number(this.text(index + 2)) + 1)]], ""), index + 4);
      }
      if (isCall && /^(joinpath|resolve)$/.test(name)) {
        const called = apply((args) => product([own, ...args], "/"));
        return { ...called, parts: [...receiver.parts, ...called.parts] };
      }
      if (KEEPS_RECEIVER.test(name)) return giving(own);
      // A variable may share its name with a module or an object, as `path` often does.
      if (!isCall || !(JOINS.test(name) || PARENT.test(name) || READS_CONFIG.test(name))) return undefined;
    }
    const unknown = { values: UNKNOWN, end: after, parts: [] };
    if (owner === "meta" && /^(dirname|filename|url)$/.test(name)) {
      return giving([name === "dirname" ? dirname(this.file) : this.file]);
    }
    if (!isCall) return name === "StackName" ? giving([setting(STACK_NAME)]) : unknown;
    if (JOINS.test(name) || /^Paths?\.(get|of)$/.test(`${owner}.${name}`)) return apply(joined);
    if (KEEPS.test(name)) return apply(([first = UNKNOWN]) => first);
    if (PARENT.test(name)) return apply(([first = UNKNOWN]) => product([first, [".."]], "/"));
    if (name === "URL") return apply(([path = UNKNOWN, base = UNKNOWN]) => product([base, [".."], path], "/"));
    if (name === "Sprintf") return apply(formatted);
    if (CURRENT_FOLDER.test(name)) return { ...unknown, values: ["."] };
    if (NAMES_STACK.test(name)) return { ...unknown, values: [setting(STACK_NAME)] };
    // Go takes a context before the key, and Python a default after it.
    const key = this.tokens.slice(index + 2, Math.min(index + 5, after)).find(({ kind }) => kind === "string");
    if (owner === "" || !READS_CONFIG.test(name) || key === undefined) return unknown;
    return apply((args) => [setting(key.text), ...args.flat().filter((value) => value !== ANY && value !== key.text)]);
  }

  /** Combines the arguments between the parenthesis at `open` and the one that closes it. */
  #call(open: number, combine: Combine): Evaluated {
    const close = this.#closing.get(open) ?? open;
    const args: (readonly string[])[] = [];
    const parts: number[] = [];
    for (let start = open + 1, end = start; end <= close; end++) {
      if (end < close && (this.text(end) !== "," || this.opening[end] !== open)) continue;
      if (start < end) {
        const whole = this.at(start).end === end;
        args.push(whole ? this.at(start).values : UNKNOWN);
        if (whole) parts.push(start);
      }
      start = end + 1;
    }
    return { values: combine(args), end: close + 1, parts };
  }
}

/** Each way to pick one value from each list, joined. */
function product(lists: readonly (readonly string[])[], separator: string): readonly string[] {
  const [first = UNKNOWN, ...rest] = lists;
  return rest.reduce(
    (heads, tails) => heads.flatMap((head) => tails.map((tail) => head + separator + tail)).slice(0, MOST_VALUES),
    first,
  );
}

/** A path function's result is certainly a path, so a bare name gets `./` in front. */
function joined(args: readonly (readonly string[])[]): string[] {
  return product(args, "/").map((path) => (/^[\p{L}\p{N}_]|^\.[^./]/u.test(path) ? `./${path}` : path));
}

function formatted([formats = UNKNOWN, ...args]: readonly (readonly string[])[]): readonly string[] {
  const pieces = (formats[0] ?? ANY).split(/%[a-z]/);
  const lists = pieces.flatMap((piece, index) => (index === 0 ? [[piece]] : [args[index - 1] ?? UNKNOWN, [piece]]));
  return product(lists, "");
}
