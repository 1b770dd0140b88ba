import type { Value } from "../../../core/values.ts";

/** A stretch of a file's text. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** An expression, in enough detail to follow values through a module. Both syntaxes are parsed into this. */
export type Expr = Span &
  (
    | { readonly kind: "constant"; readonly value: Value }
    /** `var.a[0].b` has the steps `var`, `a`, `0`, `b`. They stop at a computed index. It starts at its first step. */
    | { readonly kind: "reference"; readonly steps: readonly string[] }
    | { readonly kind: "call"; readonly name: string; readonly parts: readonly Expr[] }
    /** A nested block is an object too, so keys may repeat. Only the native syntax gives it a `label`. */
    | { readonly kind: "object"; readonly entries: readonly Entry[]; readonly label?: string }
    /** A `choice` has a condition and two branches. `other` is anything else that is computed from its parts. */
    | { readonly kind: "template" | "tuple" | "choice"; readonly parts: readonly Expr[] }
    | { readonly kind: "other"; readonly parts: readonly Expr[]; readonly form?: Form }
  );

/** What the parts of an `other` expression mean, where that is known. */
export type Form =
  /** The parts are the operands. */
  | { readonly is: "operation"; readonly operator: string }
  /** Each `.name`, `[key]` or `[*]` that follows the first part. `*` stands for every element. */
  | { readonly is: "steps"; readonly keys: readonly (string | Expr)[] }
  /** `%{ if }` or `%{ for }` in a template, with the text of each branch. */
  | { readonly is: "directive"; readonly branches: readonly Expr[]; readonly loop?: Loop }
  /** `for NAMES in collection : key => value`. A list has no `key`. */
  | { readonly is: "for"; readonly loop: Loop; readonly key?: Expr; readonly value: Expr };

export interface Loop {
  readonly names: readonly string[];
  readonly collection: Expr;
}

export interface Entry {
  readonly key: Expr;
  readonly value: Expr;
}

/** A top-level block. In JSON its span runs from its last label to the end of its body. */
export interface Block extends Span {
  readonly type: string;
  readonly labels: readonly string[];
  readonly body: readonly Entry[];
}

export interface Syntax {
  readonly blocks: readonly Block[];
  /** Where the first syntax error is. There are no blocks then. */
  readonly error?: { readonly line: number; readonly column: number };
}

export function stringOf(expr: Expr | undefined): string | undefined {
  return expr?.kind === "constant" && typeof expr.value === "string" ? expr.value : undefined;
}

export function isTrue(expr: Expr | undefined): boolean {
  return expr?.kind === "constant" && (expr.value === true || expr.value === "true");
}

export function valuesAt(entries: readonly Entry[], ...names: string[]): Expr[] {
  return entries.filter(({ key }) => names.some((name) => name === stringOf(key))).map(({ value }) => value);
}

export function attribute(entries: readonly Entry[], name: string): Expr | undefined {
  return valuesAt(entries, name).at(-1);
}

/** The bodies of the nested blocks of one type. JSON may list several in an array. */
export function nestedBlocks(entries: readonly Entry[], type: string): (readonly Entry[])[] {
  return valuesAt(entries, type)
    .flatMap((value) => (value.kind === "tuple" ? value.parts : [value]))
    .flatMap((value) => (value.kind === "object" ? [value.entries] : []));
}

export function partsOf(expr: Expr): readonly Expr[] {
  if (expr.kind === "object") return expr.entries.flatMap(({ key, value }) => [key, value]);
  return "parts" in expr ? expr.parts : [];
}

/** Some expressions, and all that is inside them. */
export function* descend(exprs: readonly Expr[]): Generator<Expr> {
  for (const expr of exprs) {
    yield expr;
    yield* descend(partsOf(expr));
  }
}

/** The arguments of a block at any depth, each with its innermost name. It skips the `excluded` nested blocks. */
export function leafArguments(body: readonly Entry[], excluded: readonly unknown[] = []): [string, Expr][] {
  const flatten = (name: string, value: Expr): [string, Expr][] => {
    if (value.kind === "object") return leafArguments(value.entries, excluded);
    return value.kind === "tuple" ? value.parts.flatMap((part) => flatten(name, part)) : [[name, value]];
  };
  return excluded.includes(body) ? [] : body.flatMap(({ key, value }) => flatten(stringOf(key) ?? "", value));
}

export function valuesOf(entries: readonly Entry[]): Expr[] {
  return entries.map(({ value }) => value);
}

/** The value of an expression that is nothing but data. */
export function constantOf(expr: Expr): Value | undefined {
  if (expr.kind === "constant") return expr.value;
  if (expr.kind === "tuple") {
    const items = expr.parts.map(constantOf);
    return items.every((item) => item !== undefined) ? items : undefined;
  }
  if (expr.kind !== "object") return undefined;
  const pairs = expr.entries.map(({ key, value }) => [stringOf(key), constantOf(value)]);
  return pairs.every((pair) => !pair.includes(undefined)) ? Object.fromEntries(pairs) : undefined;
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

/** Text as a template that yields exactly it. */
export function escapeTemplate(text: string): string {
  return text.replace(/([$%])\{/g, "$1$1{");
}
