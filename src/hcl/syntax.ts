import type { Position } from "../core/diagnostics.ts";
import type { Numeral } from "../core/values.ts";

/** Where something is written. `start` and `end` index the text that was parsed, as `String.slice` does. */
export interface Place {
  readonly at: Position;
  readonly start: number;
  readonly end: number;
}

/** A file, or the inside of a block. Both syntaxes are read into this, in the order in which they are written. */
export interface Body {
  readonly attributes: ReadonlyMap<string, Attribute>;
  readonly blocks: readonly Block[];
}

export interface Attribute extends Place {
  readonly name: string;
  readonly expression: Expression;
}

export interface Block extends Body, Place {
  readonly type: string;
  readonly labels: readonly string[];
}

/** Escapes, heredoc margins, strip markers and brackets are already dealt with. */
export type Expression = Form & Place;

export type Form =
  | { readonly kind: "literal"; readonly value: null | boolean | string | Numeral }
  /** Always gives a string. `"${x}"` is parsed as plain `x`, and a string with no interpolation as a literal. */
  | { readonly kind: "template"; readonly parts: readonly Expression[] }
  /** A template's `for` directive: the texts of a loop, run together. */
  | { readonly kind: "join"; readonly loop: Expression }
  | { readonly kind: "tuple"; readonly items: readonly Expression[] }
  | { readonly kind: "object"; readonly entries: readonly (readonly [key: Expression, value: Expression])[] }
  | { readonly kind: "variable"; readonly name: string }
  /** `of.name` is `dotted`, and `of[key]` is not. */
  | { readonly kind: "access"; readonly of: Expression; readonly key: Expression; readonly dotted: boolean }
  /** `each` is what follows the `[*]`, with the variable `SPLAT_ITEM` for the element. */
  | { readonly kind: "splat"; readonly of: Expression; readonly each: Expression }
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Expression[]; readonly spread: boolean }
  | { readonly kind: "unary"; readonly operator: "-" | "!"; readonly operand: Expression }
  | { readonly kind: "binary"; readonly operator: Operator; readonly left: Expression; readonly right: Expression }
  | { readonly kind: "conditional"; readonly test: Expression; readonly yes: Expression; readonly no: Expression }
  | Loop;

export type Operator = "||" | "&&" | "==" | "!=" | "<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/" | "%";

export interface Loop {
  readonly kind: "for";
  readonly keyName?: string;
  readonly itemName: string;
  readonly over: Expression;
  /** Set where the loop builds an object. */
  readonly key?: Expression;
  readonly value: Expression;
  readonly filter?: Expression;
  readonly grouped: boolean;
}

/** No file can write a variable of this name. */
export const SPLAT_ITEM = "*";

export function blocksOf(body: Body, type: string): Block[] {
  return body.blocks.filter((block) => block.type === type);
}

/** The expressions of a body's attributes, and of those in its blocks. */
export function expressionsIn({ attributes, blocks }: Body): Expression[] {
  return [...Array.from(attributes.values(), ({ expression }) => expression), ...blocks.flatMap(expressionsIn)];
}

/** The expressions directly inside one. */
export function partsOf(expression: Expression): readonly Expression[] {
  switch (expression.kind) {
    case "literal":
    case "variable":
      return [];
    case "template":
      return expression.parts;
    case "join":
      return [expression.loop];
    case "tuple":
      return expression.items;
    case "object":
      return expression.entries.flat();
    case "access":
      return [expression.of, expression.key];
    case "splat":
      return [expression.of, expression.each];
    case "call":
      return expression.args;
    case "unary":
      return [expression.operand];
    case "binary":
      return [expression.left, expression.right];
    case "conditional":
      return [expression.test, expression.yes, expression.no];
    case "for":
      return [expression.over, expression.key, expression.value, expression.filter].filter(
        (part) => part !== undefined,
      );
  }
}

export interface Reference {
  /** `local.a["b"][x].c` has the steps `local`, `a` and `b`: they stop at a computed index. */
  readonly steps: readonly string[];
  readonly at: Position;
}

/** The variables that an expression takes from its scope, found without evaluating it. */
export function referencesOf(
  expression: Expression,
  bound: readonly (string | undefined)[] = [SPLAT_ITEM],
): Reference[] {
  const steps = stepsOf(expression);
  if (steps) return bound.includes(steps[0]) ? [] : [{ steps, at: expression.at }];
  const loop = expression.kind === "for" ? expression : undefined;
  const inside = loop ? [...bound, loop.keyName, loop.itemName] : bound;
  return partsOf(expression).flatMap((part) => referencesOf(part, part === loop?.over ? bound : inside));
}

/** The steps of an expression that is nothing but a variable and fixed keys. */
export function stepsOf(expression: Expression): string[] | undefined {
  if (expression.kind === "variable") return [expression.name];
  if (expression.kind !== "access" || expression.key.kind !== "literal" || expression.key.value === null)
    return undefined;
  const { value } = expression.key;
  return stepsOf(expression.of)?.concat(typeof value === "object" ? value.json : String(value));
}
