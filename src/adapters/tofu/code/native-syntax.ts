import { Failure } from "../../../core/diagnostics.ts";
import { Numeral, textOf } from "../../../core/values.ts";
import { parseBody, parseExpression } from "../../../hcl/parse/native.ts";
import type * as hcl from "../../../hcl/syntax.ts";
import type { Block, Entry, Expr, Loop, Span, Syntax } from "./syntax.ts";

/** Reads a file in HCL's native syntax. */
export function readNative(text: string): Syntax {
  return orSyntaxError(() => parseBody(text, "").blocks.map((block) => new Reader(text).block(block)));
}

/** Reads the assignments of a `.tfvars` file. A broken one has none. */
export function readAssignments(text: string): Entry[] {
  return ifValid(() => new Reader(text).entries({ ...parseBody(text, ""), blocks: [] })) ?? [];
}

export function readExpression(text: string): Expr | undefined {
  return ifValid(() => new Reader(text).expr(parseExpression(text, "")));
}

export function orSyntaxError(read: () => Block[]): Syntax {
  try {
    return { blocks: read() };
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    const { line = 1, column = 1 } = thrown.diagnostics[0]?.at ?? {};
    return { blocks: [], error: { line, column } };
  }
}

export function ifValid<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (thrown) {
    if (thrown instanceof Failure) return undefined;
    throw thrown;
  }
}

/** Reduces the full syntax to what following values needs. */
export class Reader {
  constructor(
    private readonly text: string,
    /** Turns a place in `text` into one in the file that it came from. */
    private readonly locate: (offset: number) => number = (offset) => offset,
  ) {}

  block(block: hcl.Block): Block {
    return { ...this.#span(block), type: block.type, labels: block.labels, body: this.entries(block) };
  }

  entries({ attributes, blocks }: hcl.Body): Entry[] {
    const key = (start: number, written: string, value = written): Expr => {
      return { ...this.#span({ start, end: start + written.length }), kind: "constant", value };
    };
    const set = Array.from(attributes.values(), ({ name, start, expression }) => {
      return { key: key(start, name), value: this.expr(expression) };
    });
    const nested = blocks.map((block): Entry => {
      const { type, labels, start } = block;
      const value = { ...this.#span(block), kind: "object", entries: this.entries(block), label: labels[0] } as const;
      return { key: key(start, type, type === "dynamic" ? labels[0] : type), value };
    });
    return [...set, ...nested].sort((a, b) => a.key.start - b.key.start);
  }

  expr(node: hcl.Expression): Expr {
    const span = this.#span(node);
    const all = (...parts: readonly hcl.Expression[]): Expr[] => parts.map((part) => this.expr(part));
    switch (node.kind) {
      case "literal":
        return { ...span, kind: "constant", value: node.value instanceof Numeral ? this.#number(node) : node.value };
      case "template":
        return { ...span, kind: "template", parts: all(...node.parts) };
      case "tuple":
        return { ...span, kind: "tuple", parts: node.items.map((item) => this.expr(item)) };
      case "object":
        return { ...span, kind: "object", entries: node.entries.map((entry) => this.#entry(...entry)) };
      case "call": {
        // A spread list stands for any further arguments.
        const more: Expr[] = node.spread ? [{ ...span, kind: "other", parts: [] }] : [];
        return { ...span, kind: "call", name: node.name, parts: [...all(...node.args), ...more] };
      }
      case "unary": {
        const { operator, operand } = node;
        if (operator === "-" && operand.kind === "literal" && operand.value instanceof Numeral) {
          return { ...span, kind: "constant", value: new Numeral(`-${this.#number(operand).json}`) };
        }
        return { ...span, kind: "other", parts: all(operand), form: { is: "operation", operator } };
      }
      case "binary":
        return {
          ...span,
          kind: "other",
          parts: all(node.left, node.right),
          form: { is: "operation", operator: node.operator },
        };
      case "conditional":
        if (this.text.startsWith("%{", node.start))
          return this.#directive(span, this.expr(node.test), all(node.yes, node.no));
        return { ...span, kind: "choice", parts: all(node.test, node.yes, node.no) };
      case "join":
        return this.#loop(node.loop as hcl.Loop, span, true);
      case "for":
        return this.#loop(node, span, false);
      default:
        return this.#steps(node);
    }
  }

  /** As it is written, because stored digests of inherited inputs hold that text. */
  #number({ start, end }: Span): Numeral {
    return new Numeral(this.text.slice(start, end).replace(/^0+(?=\d)/, ""));
  }

  /** A number as a key is its text. */
  #entry(key: hcl.Expression, value: hcl.Expression): Entry {
    const isNumber = key.kind === "literal" && key.value instanceof Numeral;
    const name = isNumber ? { ...key, value: this.text.slice(key.start, key.end) } : key;
    return { key: this.expr(name), value: this.expr(value) };
  }

  #loop({ keyName, itemName, over, key, value, filter }: hcl.Loop, span: Span, isDirective: boolean): Expr {
    const loop = { names: keyName ? [keyName, itemName] : [itemName], collection: this.expr(over) };
    if (isDirective) return this.#directive(span, loop.collection, [this.expr(value)], loop);
    const form = { is: "for", loop, key: key && this.expr(key), value: this.expr(value) } as const;
    const parts = [loop.collection, form.key, form.value, filter && this.expr(filter)];
    return { ...span, kind: "other", parts: parts.filter((part) => part !== undefined), form };
  }

  #directive(span: Span, head: Expr, branches: readonly Expr[], loop?: Loop): Expr {
    const inside = branches.flatMap((branch) => (branch.kind === "template" ? branch.parts : []));
    const parts = [head, ...inside.filter(({ kind }) => kind !== "constant")];
    return { ...span, kind: "other", parts, form: { is: "directive", branches, loop } };
  }

  /** A variable takes in the fixed keys that follow it. */
  #steps(node: hcl.Expression): Expr {
    const [first, keys] = pathOf(node);
    const steps = keys.map((key) => (typeof key === "string" ? key : this.expr(key)));
    const computed = steps.findIndex((step) => typeof step !== "string");
    const taken = first.kind === "variable" ? steps.splice(0, computed < 0 ? steps.length : computed) : [];
    const span = this.#span(node);
    // A reference starts at its first step, which in `(var.a).b` is not where the expression does.
    const start: Expr =
      first.kind === "variable"
        ? { ...span, start: this.locate(first.start), kind: "reference", steps: [first.name, ...(taken as string[])] }
        : this.expr(first);
    if (steps.length === 0 && start.start === span.start) return start;
    const parts = [start, ...steps.filter((step) => typeof step !== "string")];
    return { ...span, kind: "other", parts, form: { is: "steps", keys: steps } };
  }

  #span({ start, end }: Span): Span {
    return { start: this.locate(start), end: this.locate(end) };
  }
}

/** What some steps start from, and their keys. `*` stands for a splat. */
function pathOf(node: hcl.Expression): [first: hcl.Expression, keys: (string | hcl.Expression)[]] {
  if (node.kind !== "access" && node.kind !== "splat") return [node, []];
  const [first, keys] = pathOf(node.of);
  if (node.kind === "splat") return [first, [...keys, "*", ...pathOf(node.each)[1]]];
  const { key } = node;
  return [first, [...keys, (key.kind === "literal" ? textOf(key.value) : undefined) ?? key]];
}
