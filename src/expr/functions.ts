import { type ScalarTag, stringify } from "yaml";
import { Failure, failure } from "../core/diagnostics.ts";
import { parseJson, stringifyJson } from "../core/json.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  isList,
  isMap,
  mapLeaves,
  markSecret,
  Numeral,
  reveal,
  Secret,
  sortedEntries,
  Unknown,
  type Value,
} from "../core/values.ts";
import {
  bounded,
  checkSize,
  derive,
  isInteger,
  Native,
  secretResult,
  textFor,
  textSize,
  typeOf,
  unwrap,
  wrongType,
} from "./datum.ts";
import { callLibrary, type Form } from "./library.ts";

/**
 * A `deep` function gets operands that are known and revealed throughout. A `shallow` one gets them so only at their
 * top level, and a `raw` one gets them as they are.
 */
interface Builtin {
  readonly reads: "deep" | "shallow" | "raw";
  readonly arity: readonly [least: number, most: number];
  /** Returns undefined to leave these operands to the CEL library. */
  run(...operands: Value[]): Value | undefined;
}

function builtin(reads: Builtin["reads"], least: number, most: number, run: Builtin["run"]): Builtin {
  return { reads, arity: [least, most], run };
}

function listFor(what: string, value: Value): readonly Value[] {
  if (!isList(value)) throw wrongType(what, "a list", value);
  return value;
}

function equal(a: Value, b: Value | undefined): boolean {
  if (a instanceof Numeral && b instanceof Numeral) {
    return isInteger(a) && isInteger(b) ? BigInt(a.json) === BigInt(b.json) : Number(a.json) === Number(b.json);
  }
  if (isList(a) && isList(b)) return a.length === b.length && a.every((item, index) => equal(item, b[index]));
  if (!isMap(a) || !isMap(b)) return a === b;
  const entries = Object.entries(a);
  return entries.length === Object.keys(b).length && entries.every(([key, item]) => equal(item, field(b, key)));
}

/** A map from keys that may be unknown or secret. */
export function mapFrom(pairs: readonly (readonly [Value, Value])[]): Value {
  if (pairs.some(([key]) => key instanceof Unknown)) return derive("tomap", [pairs]);
  const map = Object.fromEntries(pairs.map(([key, item]) => [textFor("a map's key", key), item]));
  if (Object.keys(map).length < pairs.length) throw failure("duplicate-key", "this map has the same key twice");
  return pairs.some(([key]) => key instanceof Secret) ? secretResult(map) : map;
}

function tomap(list: Value): Value {
  const items = listFor("the argument of tomap()", list);
  if (items.some((item) => item instanceof Unknown)) return derive("tomap", [items]);
  return mapFrom(
    items.map((item) => {
      const pair = unwrap(item);
      if (!isList(pair) || pair.length !== 2) throw wrongType("each item for tomap()", "a [key, value] pair", item);
      return (item instanceof Secret ? pair.map(markSecret) : pair) as [Value, Value];
    }),
  );
}

function merge(...maps: Value[]): Value {
  const entries = maps.flatMap((map) => {
    if (map !== null && !isMap(map)) throw wrongType("each argument of merge()", "a map or null", map);
    return Object.entries(map ?? {});
  });
  return Object.fromEntries(entries);
}

/** A map's entries by key, or a list's by index. */
function entriesOf(name: string, value: Value): (readonly [Value, Value])[] {
  if (isList(value)) return value.map((item, index) => [Numeral.of(index), item]);
  if (!isMap(value)) throw wrongType(`the argument of ${name}()`, "a map or a list", value);
  return sortedEntries(value);
}

function flatten(list: Value): Value {
  const spread = (item: Value): readonly Value[] => {
    const inner = unwrap(item);
    if (!isList(inner)) return [item];
    return (item instanceof Secret ? inner.map(markSecret) : inner).flatMap(spread);
  };
  const items = spread(listFor("the argument of flatten()", list));
  // An unknown item may turn out to be a list of any length.
  return items.some((item) => item instanceof Unknown) ? derive("flatten", [items]) : items;
}

export function joinText(parts: readonly string[], separator: string): string {
  checkSize(textSize(parts.reduce((length, part) => length + part.length + separator.length, 0)));
  return parts.join(separator);
}

const NUMERAL_TAG: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  identify: (value) => value instanceof Numeral,
  resolve: (text) => text,
  stringify: (node) => (node.value as Numeral).json,
};

export function toyaml(value: Value): string {
  // Many readers still follow YAML 1.1, where a bare `no` is false.
  return stringify(value, {
    customTags: [NUMERAL_TAG],
    compat: "yaml-1.1",
    aliasDuplicateObjects: false,
    lineWidth: 0,
  });
}

function fromjson(text: Value): Value {
  const json = textFor("the argument of fromjson()", text);
  try {
    return parseJson(json);
  } catch {
    throw failure("invalid-expression", "the argument of fromjson() is not valid JSON, or is nested too deeply");
  }
}

function hide(value: Value): Value {
  return hasUnknown(value) ? mapLeaves(value, secretResult) : markSecret(value);
}

function show(value: Value): Value {
  return mapLeaves(value, (leaf) => (leaf instanceof Unknown ? derive("reveal", [leaf], false) : unwrap(leaf)));
}

const size = builtin("shallow", 1, 1, (value) => {
  if (isList(value)) return Numeral.of(value.length);
  return isMap(value) ? Numeral.of(Object.keys(value).length) : undefined;
});

export const BUILTINS: Readonly<Record<Form, Readonly<Record<string, Builtin>>>> = {
  operator: {
    "==": builtin("deep", 2, 2, equal),
    "!=": builtin("deep", 2, 2, (a, b) => !equal(a, b)),
    in: builtin("deep", 2, 2, (item, list) => listFor('the right of "in"', list).some((other) => equal(item, other))),
    "+": builtin("shallow", 2, 2, (a, b) => (isList(a) && isList(b) ? a.concat(b) : undefined)),
  },
  function: {
    size,
    merge: builtin("shallow", 0, Infinity, merge),
    flatten: builtin("shallow", 1, 1, flatten),
    tomap: builtin("shallow", 1, 1, tomap),
    keys: builtin("shallow", 1, 1, (value) => entriesOf("keys", value).map(([key]) => key)),
    values: builtin("shallow", 1, 1, (value) => entriesOf("values", value).map(([, item]) => item)),
    todo: builtin("raw", 1, 1, (text) => {
      const what = typeof text === "string" ? text : "this value";
      throw failure("todo", `not migrated yet: ${what}`, { hint: "replace it with the real value" });
    }),
    type: builtin("shallow", 1, 1, typeOf),
    dyn: builtin("raw", 1, 1, (value) => value),
    secret: builtin("raw", 1, 1, hide),
    reveal: builtin("raw", 1, 1, show),
    string: builtin("deep", 1, 1, (value) => (value instanceof Numeral ? value.text : undefined)),
    int: builtin("deep", 1, 1, (value) => {
      // The library reads an empty string as 0.
      if (value === "") throw failure("invalid-expression", "int() can't convert an empty string");
      return undefined;
    }),
    tojson: builtin("deep", 1, 1, (value) => stringifyJson(value)),
    fromjson: builtin("deep", 1, 1, fromjson),
    toyaml: builtin("deep", 1, 1, toyaml),
    base64: builtin("deep", 1, 1, (text) => Buffer.from(textFor("the argument of base64()", text)).toString("base64")),
  },
  method: {
    size,
    join: builtin("deep", 1, 2, (list, separator = "") => {
      const parts = listFor("what join() joins", list).map((item) => textFor("each item for join()", item));
      return joinText(parts, textFor("the separator", separator));
    }),
    replace: builtin("deep", 3, 3, (text, from, to) => {
      const parts = textFor("what replace() works on", text).split(textFor("the text to replace", from));
      return joinText(parts, textFor("the replacement", to));
    }),
  },
};

/** Runs `work` on the content of secrets. A message about them could quote them, so only its code is kept. */
export function hidingErrors<T>(name: string, work: () => T): T {
  try {
    return work();
  } catch (thrown) {
    const code = thrown instanceof Failure ? thrown.diagnostics[0]?.code : undefined;
    if (code === "wrong-type" || code === "limit-exceeded") throw thrown;
    throw failure(code ?? "invalid-expression", `"${name}" failed on a secret value, so the cause is not shown`);
  }
}

/** Applies an operator or function. The result is unknown or secret if any part of an operand that it reads is. */
export function apply(form: Form, name: string, operands: readonly (Value | Native)[]): Value | Native {
  const own = field(BUILTINS[form], name);
  const reads = own?.reads ?? "deep";
  const values = operands.map((operand) => (operand instanceof Native ? operand.toValue() : operand));
  if (reads === "raw") return own?.run(...values) ?? null;
  const deep = reads === "deep";
  if (deep ? hasUnknown(values) : values.some((value) => value instanceof Unknown)) return derive(name, values);

  const secret = deep ? hasSecret(values) : values.some((value) => value instanceof Secret);
  const open = secret ? values.map(deep ? reveal : unwrap) : values;
  const run = (): Value | Native => {
    // A timestamp, a duration or bytes are the library's to handle.
    const result = operands.some((operand) => operand instanceof Native) ? undefined : own?.run(...open);
    if (result !== undefined) return result;
    const known = operands.map((operand, index) => (operand instanceof Native ? operand : (open[index] ?? null)));
    return callLibrary(form, name, known);
  };
  const result = secret ? hidingErrors(name, run) : run();
  if (result instanceof Native) {
    if (result.content instanceof Uint8Array) checkSize(textSize(result.content.length));
    return new Native(result.content, secret);
  }
  return secret ? secretResult(bounded(result)) : bounded(result);
}
