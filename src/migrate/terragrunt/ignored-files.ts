import { type Body, type Expression, partsOf } from "../../hcl/index.ts";

/** The function that stands for a string in a file that git ignores. No file can call one of this name. */
export const WITHHELD = "a withheld string";
export const MAY_BE_SECRET = "this value is in a file that git ignores, so it may be a secret";

/** People keep secrets in files that git ignores, and the new files are meant to be committed. Keys and shapes stay. */
export function withoutStrings<T extends Body>(body: T): T {
  const attributes = Array.from(body.attributes, ([name, attribute]) => {
    return [name, { ...attribute, expression: withheld(attribute.expression) }] as const;
  });
  return { ...body, attributes: new Map(attributes), blocks: body.blocks.map(withoutStrings) };
}

function withheld(expression: Expression): Expression {
  if (expression.kind === "tuple") return { ...expression, items: expression.items.map(withheld) };
  if (expression.kind === "object") {
    return { ...expression, entries: expression.entries.map(([key, value]) => [key, withheld(value)]) };
  }
  const { at, start, end } = expression;
  return hasString(expression) ? { kind: "call", name: WITHHELD, args: [], spread: false, at, start, end } : expression;
}

function hasString(expression: Expression): boolean {
  if (expression.kind === "literal") return typeof expression.value === "string";
  return expression.kind === "access" && expression.dotted
    ? hasString(expression.of)
    : partsOf(expression).some(hasString);
}
