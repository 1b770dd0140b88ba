import { suggest } from "../core/diagnostics.ts";
import { field, isList, isMap, Numeral, Secret, Unknown, type Value } from "../core/values.ts";
import { type HclError, invalid } from "./errors.ts";
import { describe, isSet } from "./kinds.ts";
import { LIMITS, pastLimit } from "./limits.ts";
import { contentsOf, markedIf, unknownFrom, unmarked, unwrap } from "./marks.ts";
import { calculate, compareNumbers } from "./numbers.ts";
import { equal } from "./sets.ts";
import type { Operator } from "./syntax.ts";
import { asBool, asNumber, asString, asWhole, convert, typeOf, unify } from "./types.ts";

/** Works on known, plain values. The result is unknown or secret if any part of an operand is. */
function onPlain(operands: readonly Value[], work: (plain: readonly Value[]) => Value): Value {
  let secret = false;
  for (const operand of operands) {
    const contents = contentsOf(operand);
    if (contents.unknown) return unknownFrom(operands);
    secret ||= contents.secret;
  }
  return markedIf(secret, work(secret ? operands.map(unmarked) : operands));
}

export function unary(operator: "-" | "!", operand: Value): Value {
  return operator === "-" ? binary("-", Numeral.of(0), operand) : onPlain([operand], ([value]) => !asBool(value));
}

export function binary(operator: Operator, left: Value, right: Value): Value {
  // A list or a map is not null, whatever it holds.
  if ((operator === "==" || operator === "!=") && (left === null || right === null)) {
    const other = left ?? right;
    if (isList(other) || isMap(other)) return operator === "!=";
  }
  return onPlain([left, right], ([a = null, b = null]) => {
    switch (operator) {
      case "==":
      case "!=":
        return equal(a, b) === (operator === "==");
      case "&&":
        return [asBool(a), asBool(b)].every(Boolean);
      case "||":
        return [asBool(a), asBool(b)].some(Boolean);
      case "<":
      case "<=":
      case ">":
      case ">=": {
        const order = compareNumbers(asNumber(a), asNumber(b));
        return order === 0 ? operator.endsWith("=") : operator.startsWith(order < 0 ? "<" : ">");
      }
      default:
        return calculate(operator, asNumber(a), asNumber(b));
    }
  });
}

export function concatenate(parts: readonly Value[]): Value {
  return onPlain(parts, (plain) => {
    let text = "";
    for (const part of plain) {
      text += asString(part);
      if (text.length > LIMITS.text) throw pastLimit("text");
    }
    return text.normalize();
  });
}

/** The branch of a conditional that was taken, converted to the type that it shares with the other. */
export function reconcile(taken: Value, other: Value): Value {
  const type = unify([typeOf(taken), typeOf(other)]);
  if (type !== undefined) return convert(taken, type);
  const kinds = `${describe(unwrap(taken))} and ${describe(unwrap(other))}`;
  throw invalid(`the two results of this condition, ${kinds}, have no type in common`);
}

/** `of.key` and `of[key]`. */
export function access(of: Value, key: Value, dotted = false): Value {
  if (of instanceof Unknown || key instanceof Unknown) return unknownFrom([of, key]);
  const secret = of instanceof Secret || key instanceof Secret;
  const [collection, name] = [unwrap(of), unwrap(key)];
  if (isMap(collection)) {
    const found = field(collection, asString(name));
    if (found !== undefined) return markedIf(secret, found);
    const names = secret ? [] : Object.keys(collection);
    throw key instanceof Secret ? invalid("there is no such key here") : noAttribute(asString(name), names);
  }
  if (!isList(collection) || dotted) {
    const wanted = dotted ? `attribute "${asString(name)}"` : "items";
    const hint = isList(collection) ? "pick one item with [0], or all with [*]" : undefined;
    throw invalid(`this is ${describe(collection)}, which has no ${wanted}`, { hint });
  }
  if (isSet(collection)) throw invalid("the items of a set have no index", { hint: "use tolist() or one()" });
  const found = collection[Number(asWhole(name))];
  if (found !== undefined) return markedIf(secret, found);
  throw invalid(secret ? "the list has no such item" : `a list of ${collection.length} has no item ${asString(name)}`);
}

export function noAttribute(name: string, names: readonly string[] = []): HclError {
  return invalid(`there is no "${name}" here`, { hint: suggest(name, names) });
}

export function objectOf(keys: readonly Value[], values: readonly Value[]): Value {
  if (keys.some((key) => key instanceof Unknown)) return unknownFrom([...keys, ...values]);
  const object = Object.fromEntries(keys.map((key, index) => [asString(unwrap(key)), values[index] as Value]));
  return markedIf(
    keys.some((key) => key instanceof Secret),
    object,
  );
}
