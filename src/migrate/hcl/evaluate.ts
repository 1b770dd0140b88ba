import { Failure, type Position } from "../../core/diagnostics.ts";
import { sortedEntries } from "../../core/values.ts";
import { access, asBool, binary, choose, expand, guardOf, unary } from "./operators.ts";
import type { Expression, Loop } from "./syntax.ts";
import {
  cel,
  concatenate,
  Formula,
  findGap,
  Gap,
  isKnown,
  isTermList,
  isTermMap,
  list,
  numeral,
  Residual,
  Stuck,
  settle,
  type Term,
  text,
  truth,
} from "./term.ts";

/** What names mean where an expression stands. Both methods may throw `Stuck`. */
export interface Scope {
  /** `member` is the name after the dot, so that `local.a` need not evaluate `local.b`. */
  variable(name: string, member?: string): Term;
  call(name: string, args: readonly Term[], at: Position): Term;
  /** What stands in for a string written in the file, where the file may be secret. */
  literal?(at: Position): Term;
}

/** Lists made by `toset`: a loop gives their items as keys too. */
export const SETS: WeakSet<readonly Term[]> = new WeakSet();

/** Never throws for what a file says: what can't be worked out comes back as a `Gap`. */
export function evaluate(expression: Expression, scope: Scope): Term {
  return attempt(expression.at, () => compute(expression, scope));
}

export function attempt<T>(at: Position, work: () => T): T | Gap {
  try {
    return work();
  } catch (thrown) {
    if (thrown instanceof Gap) return thrown;
    if (thrown instanceof Stuck) return new Gap(thrown.message, at, thrown.cause);
    if (thrown instanceof Failure) return new Gap(thrown.message, thrown.diagnostics[0]?.at ?? at);
    throw thrown;
  }
}

/** Passes a gap on to the nearest `attempt`, so that it keeps its own position and reason. */
export function needed(term: Term): Term {
  if (term instanceof Gap) throw term;
  return term;
}

export function withVariables(scope: Scope, variables: ReadonlyMap<string, Term>): Scope {
  return {
    ...scope,
    variable(name, member) {
      const bound = variables.get(name);
      if (bound === undefined) return scope.variable(name, member);
      return member === undefined ? bound : access(bound, member);
    },
  };
}

function compute(expression: Expression, scope: Scope): Term {
  const inner = (child: Expression): Term => evaluate(child, scope);
  switch (expression.kind) {
    case "literal":
      return expression.value;
    case "number":
      return numeral(expression.text);
    case "template":
      return scope.literal?.(expression.at) ?? concatenate(expression.parts.map(inner));
    case "join": {
      const texts = needed(inner(expression.loop));
      return isTermList(texts) ? concatenate(texts) : cel({ type: "string" })`${texts}.join("")`;
    }
    case "list":
      return expression.items.map(inner);
    case "map": {
      const keyScope = { ...scope, literal: undefined };
      return mapOf(expression.entries.map(([key, value]) => [needed(evaluate(key, keyScope)), inner(value)]));
    }
    case "variable":
      return scope.variable(expression.name);
    case "access": {
      const key = needed(inner(expression.key));
      if (expression.of.kind === "variable" && typeof key === "string") return scope.variable(expression.of.name, key);
      return access(inner(expression.of), key);
    }
    case "splat":
      return splat(needed(inner(expression.of)), expression.keys.map(inner));
    case "call": {
      const args = expression.args.map(inner);
      if (expression.spread) args.push(...list(needed(args.pop() ?? null)));
      if (expression.name === "try") return firstThatWorks(args);
      if (expression.name === "can") return requireGuard(args[0] ?? null);
      const failed = findGap(args, "error");
      return failed ?? scope.call(expression.name, args, expression.at);
    }
    case "operation": {
      const [left = null, right] = expression.operands.map((operand) => settle(inner(operand)));
      const { operator } = expression;
      const result = right === undefined ? unary(operator, left) : binary(operator, left, right);
      return findGap(result) ?? result;
    }
    case "choice":
      return choose(needed(inner(expression.test)), inner(expression.yes), inner(expression.no));
    case "loop": {
      const over = expand(needed(inner(expression.over)));
      return over instanceof Residual ? loopLater(expression, over, scope) : loopNow(expression, over, scope);
    }
  }
}

function mapOf(entries: readonly (readonly [Term, Term])[]): Term {
  if (entries.some(([key]) => key instanceof Residual)) return cel({ type: "map" })`tomap(${entries})`;
  return Object.fromEntries(entries.map(([key, value]) => [text(key), value]));
}

function splat(of: Term, keys: readonly Term[]): Term {
  const pick = (item: Term): Term => keys.reduce(access, item);
  if (of instanceof Residual) return cel({ type: "list" })`${of}.map(item, ${pick(new Formula(["item"], []))})`;
  if (of === null) return [];
  return (isTermList(of) ? of : [of]).map(pick);
}

function requireGuard(term: Term): Term {
  const guard = guardOf(term);
  if (guard === undefined) throw findGap(term) ?? new Stuck("only a run can tell whether this expression fails");
  return needed(guard);
}

function firstThatWorks([first = null, ...rest]: readonly Term[]): Term {
  if (rest.length === 0) return first;
  const guard = requireGuard(first);
  if (guard === true) return first;
  return guard === false ? firstThatWorks(rest) : choose(guard, first, firstThatWorks(rest));
}

function bind(loop: Loop, scope: Scope, key: Term, item: Term): Scope {
  const values = loop.names.length === 2 ? [key, item] : [item];
  return withVariables(scope, new Map(loop.names.map((name, index) => [name, values[index] as Term])));
}

function loopNow(loop: Loop, over: Term, scope: Scope): Term {
  const pairs = isTermMap(over)
    ? sortedEntries(over)
    : list(over).map((item, index) => [SETS.has(list(over)) ? item : numeral(String(index)), item] as const);
  const rounds = pairs
    .map(([key, item]) => bind(loop, scope, key, item))
    .filter((round) => !loop.filter || truth(needed(evaluate(loop.filter, round))));
  const { key, value } = loop;
  if (!key) return rounds.map((round) => evaluate(value, round));
  const entries = rounds.map((round) => [needed(evaluate(key, round)), evaluate(value, round)] as const);
  if (!loop.grouped) return mapOf(entries);
  const groups = new Map<string, Term[]>();
  for (const [name, item] of entries) groups.set(text(name), [...(groups.get(text(name)) ?? []), item]);
  return Object.fromEntries(groups);
}

function loopLater(loop: Loop, over: Residual, scope: Scope): Term {
  if (loop.grouped) throw new Stuck("a grouping loop over a value that only a run knows has no equivalent");
  // The suffix keeps it clear of CEL's keywords and of stackctl's own names, such as `env`.
  const cursor = new Formula([`${loop.names[0]?.replace(/\W/g, "_")}_`], []);
  const keyed = loop.names.length === 2;
  const round = bind(loop, scope, cursor, keyed ? access(over, cursor) : cursor);
  const all = keyed ? cel()`keys(${over})` : cel()`values(${over})`;
  const test = loop.filter ? asBool(evaluate(loop.filter, round)) : true;
  const kept = isKnown(test) && truth(test) ? all : cel()`${all}.filter(${cursor}, ${test})`;
  const value = evaluate(loop.value, round);
  if (!loop.key) return cel({ type: "list" })`${kept}.map(${cursor}, ${value})`;
  return cel({ type: "map" })`tomap(${kept}.map(${cursor}, ${[evaluate(loop.key, round), value]}))`;
}
