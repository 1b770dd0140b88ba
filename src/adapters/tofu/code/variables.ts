import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../../core/json.ts";
import { cached, once } from "../../../core/once.ts";
import {
  field,
  isList,
  isMap,
  mapEntries,
  Numeral,
  reveal,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
} from "../../../core/values.ts";
import { attempt } from "../../../host/expected.ts";
import { isFile } from "../../../host/files.ts";
import type { Env } from "../../../host/runner.ts";
import type { Module } from "../../contract/index.ts";
import type { Configuration, StackValues } from "./configuration.ts";
import { type Variables, WORKSPACE } from "./evaluate.ts";
import { type Guesses, guessOf, HOLE } from "./guesses.ts";
import { readAssignments, readExpression } from "./native-syntax.ts";
import { attribute, type Block, constantOf, type Expr, stringOf } from "./syntax.ts";

/** Reveals inputs, and turns each number into its text wherever the variable's type is a string. */
export function typedInputs({ named }: Configuration, inputs: ValueMap): ValueMap {
  return mapEntries(inputs, (value, name) => {
    return convert(reveal(value), attribute(named.get(`variable.${name}`)?.body ?? [], "type"));
  });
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
 * Reads `TF_VAR_*` as the tool does: as text if the variable's type is primitive or missing, and otherwise as an
 * expression. An expression that is not a constant is left to the tool.
 */
export function inheritedInputs(variables: ReadonlyMap<string, Block>, env: Env): ValueMap {
  const entries = [...variables].flatMap(([name, variable]): [string, Value][] => {
    const text = field(env, `TF_VAR_${name}`);
    if (text === undefined) return [];
    const type = attribute(variable.body, "type");
    if (type === undefined || ["string", "number", "bool"].includes(keywordOf(type) ?? "")) return [[name, text]];
    const expr = readExpression(text.trim());
    const value = expr && constantOf(expr);
    return value === undefined ? [] : [[name, value]];
  });
  return Object.fromEntries(entries);
}

/** The variable files that the tool loads by itself from the root module's folder. */
export const AUTO_VARIABLES = /(^terraform|\.auto)\.tfvars(\.json)?$/;

/** Reads variable files. Each text is parsed once, and only when a variable's value is asked for. */
export class VariableFiles {
  readonly #parsed = new Map<string, ValueMap>();

  /** The root module's variables. With no stack's values, each one may also be anything else. */
  valuesFor(module: Pick<Module, "dir" | "generated">, given: StackValues | undefined): Variables {
    const layers = once(() => [...this.#layers(module, given?.varFiles ?? []), given?.inputs ?? {}]);
    return (name, fallback): Guesses => {
      if (name === WORKSPACE) return [given?.workspace ?? "default"];
      const value = layers()
        .map((layer) => field(layer, name))
        .findLast((found) => found !== undefined);
      const guesses = value === undefined ? fallback() : value === null ? [null, ...fallback()] : [guessOf(value)];
      return given ? guesses : [...guesses, HOLE];
    };
  }

  #layers({ dir, generated }: Pick<Module, "dir" | "generated">, varFiles: readonly string[]): ValueMap[] {
    const automatic = [...new Set([...readdirSync(dir), ...Object.keys(generated)])]
      .filter((name) => AUTO_VARIABLES.test(name) && !name.includes("/"))
      .sort()
      .sort((a, b) => Number(a.includes(".auto.")) - Number(b.includes(".auto.")));
    const read = (path: string, text = isFile(path) ? readFileSync(path, "utf8") : ""): ValueMap => {
      const json = path.endsWith(".json");
      return cached(this.#parsed, `${json}${text}`, () => (json ? jsonValues(text) : nativeValues(text)));
    };
    return [
      ...automatic.map((name) => read(join(dir, name), textOf(field(generated, name)))),
      ...varFiles.map((path) => read(path)),
    ];
  }
}

function nativeValues(text: string): ValueMap {
  const entries = readAssignments(text).map(({ key, value }) => {
    const constant = constantOf(value);
    return [stringOf(key), constant === undefined ? new Unknown() : constant];
  });
  return Object.fromEntries(entries);
}

/** A broken file gives no values here. The tool reports it. */
function jsonValues(text: string): ValueMap {
  const values = attempt(() => parseJson(text));
  return isMap(values) ? values : {};
}
