import { field, isList, isMap, mapEntries, Numeral, type Value, type ValueMap } from "../../../core/values.ts";
import type { Env } from "../../../host/runner.ts";
import { type Parse, readExpression } from "./native-syntax.ts";
import { attribute, type Block, constantOf, type Expr } from "./syntax.ts";

/** A revealed value for a variable, with each number as its text wherever the variable's type wants a string. */
export function typedFor(variable: Block, value: Value): Value {
  return convert(value, attribute(variable.body, "type"));
}

function convert(value: Value, type: Expr | undefined): Value {
  if (value instanceof Numeral && keywordOf(type) === "string") return value.text;
  if (type?.kind !== "call") return value;
  const [inner] = type.parts;
  if (type.name === "optional") return convert(value, inner);
  if (isList(value))
    return value.map((item, index) => convert(item, inner?.kind === "tuple" ? inner.parts[index] : inner));
  if (!isMap(value)) return value;
  return mapEntries(value, (item, key) =>
    convert(item, inner?.kind === "object" ? attribute(inner.entries, key) : inner),
  );
}

function keywordOf(type: Expr | undefined): string | undefined {
  return type?.kind === "reference" ? type.steps[0] : undefined;
}

/**
 * The `TF_VAR_*` of an environment, read as the tool reads them: as text for a variable with a primitive type or
 * none, and else as an expression. One that is more than plain data is left for the tool to find and judge.
 */
export function inheritedInputs(variables: ReadonlyMap<string, Block>, env: Env, parse: Parse): ValueMap {
  const entries = [...variables].flatMap(([name, variable]): [string, Value][] => {
    const text = field(env, `TF_VAR_${name}`);
    if (text === undefined) return [];
    const type = attribute(variable.body, "type");
    if (type === undefined || ["string", "number", "bool"].includes(keywordOf(type) ?? "")) return [[name, text]];
    const expr = readExpression(text.trim(), parse);
    const value = expr && constantOf(expr);
    return value === undefined ? [] : [[name, value]];
  });
  return Object.fromEntries(entries);
}
