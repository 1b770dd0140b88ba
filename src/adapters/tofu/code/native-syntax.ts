import { Numeral, type Value } from "../../../core/values.ts";
import { childrenOf, type HclNode, syntaxError } from "../../../host/hcl.ts";
import {
  type Block,
  descend,
  type Entry,
  type Expr,
  type Form,
  partsOf,
  type Span,
  type Syntax,
  stringOf,
} from "./syntax.ts";

export type Parse = (text: string) => HclNode;

const STEP = /\s*(?:\.\s*([\p{ID_Continue}-]+|\*)|\[\s*(?:"([^"\\$%]*)"|(\d+|\*))\s*\])/uy;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };
const PUNCTUATION = /^(comment|identifier|.*_(start|end))$/;

/** Reads a file in HCL's native syntax. */
export function readNative(text: string, parse: Parse): Syntax {
  return withTree(text, parse, (root) => {
    const reader = new Reader(text);
    const found = childrenOf(root, "body").flatMap((body) => childrenOf(body, "block"));
    return { blocks: found.map((block) => reader.block(block)), error: syntaxError(root) };
  });
}

/** Reads the assignments of a `.tfvars` file. */
export function readAssignments(text: string, parse: Parse): Entry[] {
  return withTree(text, parse, (root) => childrenOf(root, "body").flatMap((body) => new Reader(text).body(body)));
}

/** Reads one expression. `locate` turns a place in `text` into one in the file that it came from. */
export function readExpression(text: string, parse: Parse, locate = (offset: number) => offset): Expr | undefined {
  const opening = "x = ";
  const source = `${opening}${text}\n`;
  return withTree(source, parse, (root) => {
    const [body] = childrenOf(root, "body");
    if (root.hasError || body === undefined) return undefined;
    const entries = new Reader(source, (offset) => locate(offset - opening.length)).body(body);
    return entries.length === 1 ? entries[0]?.value : undefined;
  });
}

function withTree<T>(text: string, parse: Parse, use: (root: HclNode) => T): T {
  // The grammar lacks numbers such as `1e3`. Values are taken from the real text, so a stand-in of that length will do.
  const root = parse(text.replace(/\b\d+e[+-]?\d+\b/gi, (number) => "0".repeat(number.length)));
  try {
    return use(root);
  } finally {
    root.tree.delete();
  }
}

class Reader {
  constructor(
    private readonly text: string,
    private readonly locate: (offset: number) => number = (offset) => offset,
  ) {}

  block(node: HclNode): Block {
    const [type = "", ...labels] = childrenOf(node, "identifier", "string_lit").map((label) =>
      label.type === "identifier" ? this.#source(label) : (stringOf(this.#template(label)) ?? ""),
    );
    return { ...this.#span(node), type, labels, body: childrenOf(node, "body").flatMap((body) => this.body(body)) };
  }

  body(node: HclNode): Entry[] {
    return childrenOf(node, "attribute", "block").map((child): Entry => {
      const name = child.firstNamedChild ?? child;
      if (child.type === "attribute") {
        const value = this.#expr(childrenOf(child, "expression")[0] ?? name);
        return { key: this.#constant(name, this.#source(name)), value };
      }
      const { type, labels, body } = this.block(child);
      const key = this.#constant(name, type === "dynamic" ? (labels[0] ?? type) : type);
      return { key, value: { ...this.#span(child), kind: "object", entries: body, label: labels[0] } };
    });
  }

  #expr(node: HclNode): Expr {
    const span = this.#span(node);
    switch (node.type) {
      case "null_lit":
        return this.#constant(node, null);
      case "bool_lit":
        return this.#constant(node, this.#source(node) === "true");
      case "numeric_lit":
        return this.#constant(node, new Numeral(this.#source(node).replace(/^0+(?=\d)/, "")));
      case "string_lit":
      case "quoted_template":
      case "heredoc_template":
        return this.#template(node);
      case "variable_expr":
        return { ...span, kind: "reference", steps: this.#steps(node) };
      case "function_call": {
        const parts = childrenOf(node, "function_arguments").flatMap((list) => this.#parts(list));
        return { ...span, kind: "call", name: this.#source(node.firstNamedChild ?? node), parts };
      }
      case "tuple":
        return { ...span, kind: "tuple", parts: this.#parts(node) };
      case "conditional":
        return { ...span, kind: "choice", parts: this.#parts(node) };
      case "object":
        return { ...span, kind: "object", entries: childrenOf(node, "object_elem").map((pair) => this.#entry(pair)) };
      case "expression":
      case "literal_value":
      case "collection_value":
      case "template_expr":
      case "template_interpolation":
      case "operation": {
        const [first, ...rest] = this.#parts(node);
        if (first === undefined) return { ...span, kind: "other", parts: [] };
        if (rest.length === 0) return first;
        // A reference has already taken in the fixed steps that follow it.
        const fixed = first.kind === "reference" && [...descend(rest)].every(({ kind }) => kind !== "reference");
        if (fixed) return { ...first, end: span.end };
        return { ...span, kind: "other", parts: [first, ...rest], form: { is: "operation" } };
      }
      default: {
        const source = this.#source(node);
        const negative = node.type === "unary_operation" && /^-(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(source);
        if (negative) return this.#constant(node, new Numeral(source));
        const parts = this.#parts(node);
        return { ...span, kind: "other", parts, form: this.#form(node, parts) };
      }
    }
  }

  #form(node: HclNode, parts: readonly Expr[]): Form | undefined {
    const keys = (): (string | Expr)[] =>
      parts.flatMap((part) => (part.kind === "other" && part.form?.is === "step" ? part.form.keys : [part]));
    switch (node.type) {
      case "get_attr":
      case "legacy_index":
        return { is: "step", keys: [this.#source(node).replace(/^\s*\.\s*/, "")] };
      case "index":
      case "new_index":
      case "splat":
        return { is: "step", keys: keys() };
      case "attr_splat":
      case "full_splat":
        return { is: "step", keys: ["*", ...keys()] };
      case "unary_operation":
      case "binary_operation":
        return { is: "operation", operator: node.children.find((child) => !child.isNamed)?.type };
      case "for_expr":
      case "template_directive":
        return { is: "operation" };
      case "for_tuple_expr":
      case "for_object_expr": {
        const names = childrenOf(node, "for_intro").flatMap((intro) => childrenOf(intro, "identifier"));
        const [intro, ...results] = parts;
        const [collection] = intro ? partsOf(intro) : [];
        const [key, value] = node.type === "for_object_expr" ? results : [undefined, ...results];
        if (collection === undefined || value === undefined) return undefined;
        return { is: "for", loop: { names: names.map((name) => this.#source(name)), collection }, key, value };
      }
      case "template_for":
      case "template_if":
        return this.#directive(node, parts);
      default:
        return undefined;
    }
  }

  #directive(node: HclNode, parts: readonly Expr[]): Form {
    const span = this.#span(node);
    const converted = node.namedChildren.filter((child) => !PUNCTUATION.test(child.type)).map(({ id }) => id);
    const branches: Expr[][] = [];
    let from = node.startIndex;
    for (const child of node.namedChildren.filter(({ type }) => type !== "template_literal")) {
      const start = child.startIndex + Math.max(0, this.#source(child).search(/[$%]\{/));
      branches.at(-1)?.push({ ...span, kind: "constant", value: unescapeLiteral(this.text.slice(from, start), false) });
      const part = parts[converted.indexOf(child.id)];
      if (/_(start|intro)$/.test(child.type)) branches.push([]);
      else if (part) branches.at(-1)?.push(part);
      from = child.endIndex;
    }
    const [opening] = childrenOf(node, "template_for_start");
    const [collection] = opening ? childrenOf(opening, "expression") : [];
    const names = opening ? childrenOf(opening, "identifier").map((name) => this.#source(name)) : [];
    if (!opening && branches.length === 1) branches.push([]);
    return {
      is: "directive",
      branches: branches.map((inner) => ({ ...span, kind: "template", parts: inner })),
      loop: collection && { names, collection: this.#expr(collection) },
    };
  }

  #parts(node: HclNode): Expr[] {
    return node.namedChildren.filter((child) => !PUNCTUATION.test(child.type)).map((child) => this.#expr(child));
  }

  /** A bare name as a key is that name, and no reference. */
  #entry(pair: HclNode): Entry {
    const [key = pair, value = pair] = childrenOf(pair, "expression");
    const name = this.#source(key);
    const bare = /^[\p{ID_Continue}-]+$/u.test(name);
    const empty: Expr = { ...this.#span(pair), kind: "other", parts: [] };
    return {
      key: bare || key === pair ? this.#constant(key, name) : this.#expr(key),
      value: value === pair ? empty : this.#expr(value),
    };
  }

  /** Reads the steps from the text, because the grammar attaches them to whichever operation is nearest. */
  #steps(node: HclNode): string[] {
    const steps = [this.#source(node)];
    STEP.lastIndex = node.endIndex;
    for (let step = STEP.exec(this.text); step !== null; step = STEP.exec(this.text)) {
      steps.push(step[1] ?? step[2] ?? step[3] ?? "");
    }
    return steps;
  }

  /** The literal parts are cut from the text between the other parts, because the grammar drops blank ones. */
  #template(node: HclNode): Expr {
    const source = this.#source(node);
    const heredoc = node.type === "heredoc_template";
    const start = node.startIndex + (heredoc ? source.indexOf("\n") + 1 : source.indexOf('"') + 1);
    const end = node.startIndex + (heredoc ? source.lastIndexOf("\n") + 1 : source.length - 1);
    const span = this.#span(node);
    const parts: Expr[] = [];
    let from = start;
    const literal = (to: number): void => {
      const value = unescapeLiteral(this.text.slice(from, to), heredoc);
      if (value !== "") parts.push({ ...span, kind: "constant", value });
    };
    for (const child of childrenOf(node, "template_interpolation", "template_directive")) {
      literal(child.startIndex + Math.max(0, this.#source(child).search(/[$%]\{/)));
      parts.push(this.#expr(child));
      from = child.endIndex;
    }
    literal(end);
    // The text of an indented heredoc is not worked out, so it never counts as a constant.
    const plain = from === start && !source.trimStart().startsWith("<<-");
    return plain ? (parts[0] ?? this.#constant(node, "")) : { ...span, kind: "template", parts };
  }

  #constant(node: HclNode, value: Value): Expr {
    return { ...this.#span(node), kind: "constant", value };
  }

  #source(node: HclNode): string {
    return this.text.slice(node.startIndex, node.endIndex);
  }

  #span(node: HclNode): Span {
    return { start: this.locate(node.startIndex), end: this.locate(node.endIndex) };
  }
}

function unescapeLiteral(raw: string, heredoc: boolean): string {
  return raw.replace(/\$\$\{|%%\{|\\(?:u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.)/g, (found) => {
    if (heredoc && found.startsWith("\\")) return found;
    if (found.length > 3) return String.fromCodePoint(Number.parseInt(found.slice(2), 16));
    return ESCAPES[found.slice(1)] ?? found.slice(1);
  });
}
