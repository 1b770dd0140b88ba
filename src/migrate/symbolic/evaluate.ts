import { isList, someLeaf, Unknown, type Value } from "../../core/values.ts";
import { andThen, type Eventually, type Expression, inTurn } from "../../hcl/index.ts";
import type { Symbolic, Within } from "../../hcl/scope.ts";
import { type Loop, SPLAT_ITEM } from "../../hcl/syntax.ts";
import { access, asBool, binary, choose, expand, guardOf, unary } from "./operators.ts";
import {
  cel,
  concatenate,
  Formula,
  findGap,
  gapFor,
  isKnown,
  list,
  needed,
  orGap,
  Residual,
  Stuck,
  settle,
} from "./term.ts";

/** Makes the evaluator write CEL for what only a run knows, and a `Gap` for whatever fails. */
export const SYMBOLIC: Symbolic = {
  failed: gapFor,
  defer: (expression, operands, within) => orGap(expression.at, () => defer(expression, traced(operands), within)),
};

/** The reader of units makes plain unknown values in a few places, and those have no formula. */
export function traced<T extends Value>(value: T): T {
  if (!someLeaf(value, (leaf) => leaf instanceof Unknown && !(leaf instanceof Residual))) return value;
  throw new Stuck("this is worked out from values that only a run knows, in a way that has no equivalent");
}

function defer(expression: Expression, operands: readonly Value[], within: Within): Eventually<Value | undefined> {
  const [first = null, second = null, third = null] = operands;
  switch (expression.kind) {
    case "template":
      return concatenate(operands);
    case "join":
      return isList(needed(first)) ? concatenate(first as Value[]) : cel({ type: "string" })`${first}.join("")`;
    case "object": {
      const entries = expression.entries.map((_, index) => operands.slice(2 * index, 2 * index + 2));
      return entries.some(([key = null]) => needed(key) instanceof Residual) ? mapFrom(entries) : undefined;
    }
    case "access":
      return first instanceof Residual || second instanceof Residual ? access(first, needed(second)) : undefined;
    case "splat":
      if (!(needed(first) instanceof Residual)) return undefined;
      return andThen(
        within({ [SPLAT_ITEM]: new Formula(["item"], []) }, expression.each),
        (each) => cel({ type: "list" })`${first}.map(item, ${each})`,
      );
    case "unary":
      return gapOr(unary(expression.operator, settle(first)));
    case "binary":
      return gapOr(binary(expression.operator, settle(first), settle(second)));
    case "conditional":
      return choose(needed(first), second, third);
    case "call":
      if (expression.name === "try") return firstThatWorks(operands);
      if (expression.name === "can") return requireGuard(first);
      throw findGap(operands) ?? new Stuck("only a run knows how many arguments this call has");
    case "for":
      if (operands.length > 1) return rounds(expression, operands.slice(1).map(list));
      return needed(first) instanceof Residual ? loop(expression, first, within) : undefined;
    default:
      return undefined;
  }
}

function gapOr(result: Value): Value {
  return findGap(result) ?? result;
}

function mapFrom(entries: Value): Value {
  return cel({ type: "map" })`tomap(${entries})`;
}

function requireGuard(value: Value): Value {
  const guard = guardOf(value);
  if (guard === undefined) throw findGap(value) ?? new Stuck("only a run can tell whether this expression fails");
  return needed(guard);
}

function firstThatWorks([first = null, ...rest]: readonly Value[]): Value {
  if (rest.length === 0) return first;
  const guard = requireGuard(first);
  if (guard === true) return first;
  return guard === false ? firstThatWorks(rest) : choose(guard, first, firstThatWorks(rest));
}

function loop(written: Loop & Expression, over: Value, within: Within): Eventually<Value> {
  const { keyName, itemName, filter, key, value } = written;
  const entries = expand(over);
  if (entries !== over) {
    const name = "the entries";
    return within({ [name]: entries }, { ...written, over: { ...written.over, kind: "variable", name } });
  }
  if (written.grouped) throw new Stuck("a grouping loop over a value that only a run knows has no equivalent");
  // The suffix keeps it clear of CEL's keywords and of stackctl's own names, such as `env`.
  const cursor = new Formula([`${(keyName ?? itemName).replace(/\W/g, "_")}_`], []);
  const round = keyName ? { [keyName]: cursor, [itemName]: access(over, cursor) } : { [itemName]: cursor };
  const parts = inTurn([filter, key, value], (part) => (part ? within(round, part) : true));
  return andThen(parts, ([test = true, name = null, item = null]) => {
    const all = keyName ? cel()`keys(${over})` : cel()`values(${over})`;
    const kept = asBool(test) === true ? all : cel()`${all}.filter(${cursor}, ${asBool(test)})`;
    return key
      ? mapFrom(cel()`${kept}.map(${cursor}, ${[name, item]})`)
      : cel({ type: "list" })`${kept}.map(${cursor}, ${item})`;
  });
}

function rounds({ grouped }: Loop, [tests = [], keys = [], values = []]: readonly (readonly Value[])[]): Value {
  if (grouped || !isKnown(tests)) {
    throw findGap([tests, keys]) ?? new Stuck("only a run knows which items this loop keeps, or how it groups them");
  }
  return mapFrom(keys.map((key, index) => [needed(key), values[index] ?? null]));
}
