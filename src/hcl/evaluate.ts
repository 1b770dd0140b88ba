import { Failure, type Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { isList, isMap, Numeral, Secret, Unknown, type Value } from "../core/values.ts";
import { HclError, invalid, placed } from "./errors.ts";
import { andThen, attempt, type Eventually, inTurn } from "./eventually.ts";
import { builtIn, noFunction } from "./functions/index.ts";
import { describe, entriesOf, isSet, kindOf, listOf } from "./kinds.ts";
import { LIMITS, pastLimit } from "./limits.ts";
import { contentsOf, marked, markedIf, unknownFrom, unwrap } from "./marks.ts";
import { access, binary, concatenate, noAttribute, objectOf, reconcile, unary } from "./operations.ts";
import { Lazy, type Scope, type Within } from "./scope.ts";
import { type Expression, partsOf, SPLAT_ITEM, stepsOf } from "./syntax.ts";
import { asBool, asList, asString } from "./types.ts";

type Of<Kind extends Expression["kind"]> = Extract<Expression, { kind: Kind }>;

/** Throws, or rejects with, a `Failure` that has a position. */
export function evaluate(expression: Expression, scope: Scope): Eventually<Value> {
  return new Evaluation(scope).value(expression);
}

/** The same, but a `Lazy` that the expression names is handed on as it is. */
export function evaluateLazily(expression: Expression, scope: Scope): Eventually<Value | Lazy> {
  return new Evaluation(scope).lazily(expression);
}

export function force(value: Value | Lazy, at: Position): Eventually<Value> {
  return value instanceof Lazy ? value.whole(at) : value;
}

/** A variable of a loop, and those of the loops around it. */
interface Binding {
  readonly name: string | undefined;
  readonly value: Value;
  readonly outer: Binding | undefined;
}

class Evaluation {
  constructor(
    private readonly scope: Scope,
    private readonly bound?: Binding,
    private readonly spent: { rounds: number } = { rounds: 0 },
  ) {}

  value(expression: Expression): Eventually<Value> {
    const result = this.lazily(expression);
    if (!(result instanceof Promise || result instanceof Lazy)) return result;
    return attempt(
      () => andThen(result, (value) => force(value, expression.at)),
      (thrown) => this.#fail(thrown, expression),
    );
  }

  lazily(expression: Expression): Eventually<Value | Lazy> {
    if (expression.kind === "literal") return expression.value;
    try {
      const result = this.#compute(expression);
      if (!(result instanceof Promise)) return withinLimits(result);
      return result.then(withinLimits).catch((thrown: unknown) => this.#fail(thrown, expression));
    } catch (thrown) {
      return this.#fail(thrown, expression);
    }
  }

  #fail(thrown: unknown, { at }: Expression): Value {
    // Variables that refer to each other in a long chain nest evaluations, and no one file shows how deeply.
    if (thrown instanceof RangeError) throw pastLimit(thrown.message.includes("call stack") ? "depth" : "text", at);
    if (this.scope.symbolic && thrown instanceof Failure) return this.scope.symbolic.failed(thrown, at);
    throw placed(thrown, at);
  }

  /** Works out an expression from the values of its operands, unless the scope wants those that are not known. */
  #from(expression: Expression, operands: readonly Value[], usual: () => Eventually<Value>): Eventually<Value> {
    const { symbolic } = this.scope;
    if (symbolic === undefined || !operands.some((operand) => contentsOf(operand).unknown)) return usual();
    const within: Within = (variables, part) =>
      Object.entries(variables)
        .reduce<Evaluation>((inner, [name, value]) => inner.#with(name, value), this)
        .value(part);
    return andThen(symbolic.defer(expression, operands, within), (value) => (value === undefined ? usual() : value));
  }

  #strict(
    expression: Expression,
    parts: readonly Expression[],
    usual: (operands: Value[]) => Eventually<Value>,
  ): Eventually<Value> {
    return andThen(this.#all(parts), (operands) => this.#from(expression, operands, () => usual(operands)));
  }

  #all(expressions: readonly Expression[]): Eventually<Value[]> {
    return inTurn(expressions, (expression) => this.value(expression));
  }

  /** An error comes back as a result, for the cases in which HCL may not need the value. */
  #outcome(expression: Expression): Eventually<Value | Failure> {
    return attempt(
      () => this.value(expression),
      (thrown) => {
        if (thrown instanceof Failure) return thrown;
        throw thrown;
      },
    );
  }

  #compute(expression: Expression): Eventually<Value | Lazy> {
    switch (expression.kind) {
      case "literal":
        return expression.value;
      case "variable":
        return this.#variable(expression);
      case "template":
        return this.#strict(expression, expression.parts, concatenate);
      case "join":
        return this.#strict(expression, [expression.loop], ([texts = null]) =>
          texts instanceof Unknown ? texts : markedIf(texts instanceof Secret, concatenate(asList(unwrap(texts)))),
        );
      case "tuple":
        return this.#all(expression.items);
      case "object":
        return this.#strict(expression, partsOf(expression), (operands) =>
          objectOf(
            operands.filter((_, index) => index % 2 === 0),
            operands.filter((_, index) => index % 2 === 1),
          ),
        );
      case "access":
        return this.#access(expression);
      case "splat":
        return this.#strict(expression, [expression.of], ([of = null]) => this.#splat(expression, of));
      case "call":
        return this.#call(expression);
      case "unary":
        return this.#strict(expression, [expression.operand], ([operand = null]) =>
          unary(expression.operator, operand),
        );
      case "binary":
        return this.#binary(expression);
      case "conditional":
        return this.#conditional(expression);
      case "for":
        return this.#strict(expression, [expression.over], ([over = null]) => this.#loop(expression, over));
    }
  }

  #variable({ name, at }: Of<"variable">): Eventually<Value | Lazy> {
    for (let binding = this.bound; binding; binding = binding.outer) if (binding.name === name) return binding.value;
    return andThen(this.scope.variable(name, at), (value) => {
      if (value === undefined) throw invalid(`there is no variable "${name}" here`);
      return value;
    });
  }

  #access(expression: Of<"access">): Eventually<Value | Lazy> {
    const { of, key, dotted, at } = expression;
    return andThen(this.lazily(of), (collection) =>
      andThen(this.value(key), (name): Eventually<Value | Lazy> => {
        if (collection instanceof Lazy && typeof name === "string") {
          return andThen(collection.attribute(name, at), (found) => {
            if (found === undefined) throw noAttribute(name);
            return found;
          });
        }
        return andThen(force(collection, at), (whole) =>
          this.#from(expression, [whole, name], () => access(whole, name, dotted)),
        );
      }),
    );
  }

  /** For operands whose errors may not count. A symbolic scope has made values of those already. */
  #lenient(expression: Expression, usual: (outcomes: (Value | Failure)[]) => Value): Eventually<Value> {
    if (this.scope.symbolic) return this.#strict(expression, partsOf(expression), usual);
    const outcomes = inTurn(partsOf(expression), (part) => this.#outcome(part));
    return andThen(outcomes, usual);
  }

  #binary(expression: Of<"binary">): Eventually<Value> {
    const { operator, left, right } = expression;
    if (operator !== "&&" && operator !== "||") {
      return this.#strict(expression, [left, right], ([a = null, b = null]) => binary(operator, a, b));
    }
    // Either side can decide, and then the other may be unknown or even wrong.
    return this.#lenient(expression, (sides) => {
      const known = sides.filter((side): side is Value => !(side instanceof Failure || side instanceof Unknown));
      const [decisive] = known.filter((side) => unwrap(side) !== null && asBool(unwrap(side)) === (operator === "||"));
      if (decisive !== undefined) return markedIf(decisive instanceof Secret, operator === "||");
      const [a = null, b = null] = sides.map(needed);
      return binary(operator, a, b);
    });
  }

  /** HCL evaluates both results, since the type of the one that is not taken can change the other. */
  #conditional(expression: Of<"conditional">): Eventually<Value> {
    return this.#lenient(expression, ([test = null, ...results]) => {
      const condition = needed(test);
      if (condition instanceof Unknown) return unknownFrom([condition, ...results.filter(isValue)]);
      const holds = asBool(unwrap(condition));
      const [taken = null, other = null] = holds ? results : results.toReversed();
      const standIn = (holds ? expression.no : expression.yes).kind === "template" ? "" : null;
      return markedIf(condition instanceof Secret, reconcile(needed(taken), isValue(other) ? other : standIn));
    });
  }

  #call(expression: Of<"call">): Eventually<Value | Lazy> {
    const { name, args, spread, at } = expression;
    if (name === "try" || name === "can") return this.#guarded(expression);
    const run = this.scope.function?.(name) ?? builtIn(name);
    if (run === undefined) throw noFunction(name);
    return andThen(this.#all(args), (values) => {
      const rest = spread ? (values.at(-1) ?? null) : [];
      if (rest instanceof Unknown) return this.#from(expression, values, () => unknownFrom(values));
      const extra = asList(unwrap(rest)).map((item) => markedIf(rest instanceof Secret, item));
      return run(spread ? [...values.slice(0, -1), ...extra] : values, { name, at, scope: this.scope, evaluate });
    });
  }

  /** `try` and `can`. Work on a value that is not known yet may still fail, so their result is not known either. */
  #guarded(expression: Of<"call">): Eventually<Value> {
    const { name, args, spread } = expression;
    if (spread || args.length === 0 || (name === "can" && args.length > 1)) {
      throw invalid(`${name}() takes ${name === "can" ? "one expression" : "one or more expressions"}`);
    }
    if (this.scope.symbolic) return this.#strict(expression, args, ([first = null]) => name === "can" || first);
    const from = (index: number): Eventually<Value> => {
      const candidate = args[index] as Expression;
      return andThen(this.#outcome(candidate), (outcome) => {
        if (outcome instanceof HclError && name === "can") return false;
        if (outcome instanceof HclError && index + 1 < args.length) return from(index + 1);
        const value = needed(outcome);
        if (!contentsOf(value).unknown || (!(value instanceof Unknown) && stepsOf(candidate)))
          return name === "can" || value;
        return unknownFrom([value]);
      });
    };
    return from(0);
  }

  #with(name: string | undefined, value: Value): Evaluation {
    return new Evaluation(this.scope, { name, value, outer: this.bound }, this.spent);
  }

  #spend(rounds: number): void {
    this.spent.rounds += rounds;
    if (this.spent.rounds > LIMITS.rounds) throw pastLimit("rounds");
  }

  #splat({ each }: Of<"splat">, of: Value): Eventually<Value> {
    if (of instanceof Unknown) return unknownFrom([of]);
    const [source, secret] = [unwrap(of), of instanceof Secret];
    const items = isList(source) ? source : source === null ? [] : [source];
    this.#spend(items.length);
    const picked = inTurn(items, (item) => this.#with(SPLAT_ITEM, markedIf(secret, item)).value(each));
    return andThen(picked, (values) => markedIf(secret, kindOf(items) === "tuple" ? values : listOf(values)));
  }

  #loop(loop: Of<"for">, over: Value): Eventually<Value> {
    const round = (key: Value, item: Value): Evaluation => this.#with(loop.keyName, key).#with(loop.itemName, item);
    if (over instanceof Unknown) {
      // One blind round finds the outputs and secrets that the real ones may use.
      const blind = round(unknownFrom([over]), unknownFrom([over]));
      const parts = [loop.filter, loop.key, loop.value].filter((part) => part !== undefined);
      return andThen(
        inTurn(parts, (part) => blind.#outcome(part)),
        (found) => unknownFrom([over, ...found.filter(isValue)]),
      );
    }
    const source = unwrap(over);
    this.#spend(isList(source) ? source.length : Object.keys(source ?? {}).length);
    const pairs = pairsOf(over);
    const [keys, values, tests]: [Value[], Value[], Value[]] = [[], [], [over instanceof Secret ? over : null]];
    const done = inTurn(pairs, ([key, item]) => {
      const inside = round(key, item);
      return andThen(loop.filter ? inside.value(loop.filter) : true, (test) => {
        if (test instanceof Unknown || test instanceof Secret) tests.push(test);
        if (test instanceof Unknown || !asBool(unwrap(test))) return undefined;
        return andThen(inside.#all(loop.key ? [loop.value, loop.key] : [loop.value]), ([value = null, name = null]) => {
          values.push(value);
          keys.push(name);
        });
      });
    });
    return andThen(done, () => {
      const deciding = [...tests, ...keys];
      if (deciding.some((value) => value instanceof Unknown)) {
        return this.#from(loop, [over, tests, keys, values], () => unknownFrom([...deciding, ...values]));
      }
      const secret = deciding.some((value) => value instanceof Secret);
      return markedIf(secret, loop.key ? collect(keys, values, loop.grouped) : values);
    });
  }
}

function isValue(outcome: Value | Failure): outcome is Value {
  return !(outcome instanceof Failure);
}

function needed(outcome: Value | Failure): Value {
  if (outcome instanceof Failure) throw outcome;
  return outcome;
}

function withinLimits(value: Value | Lazy): Value | Lazy {
  if (typeof value === "string" && value.length > LIMITS.text) throw pastLimit("text");
  if (typeof value !== "object" || value instanceof Lazy) return value;
  const { items, depth } = contentsOf(value);
  if (items > LIMITS.items) throw pastLimit("items");
  if (depth > LIMITS.depth) throw pastLimit("depth");
  return value;
}

/** The keys and items that a loop goes through. Those of a secret are secret, so that no error can show one. */
function pairsOf(over: Value): (readonly [Value, Value])[] {
  if (over instanceof Secret) return pairsOf(over.reveal()).map(([key, item]) => [marked(key), marked(item)]);
  if (isMap(over)) return entriesOf(over);
  if (!isList(over)) throw invalid(`a loop needs a list or a map, but has ${describe(over)}`);
  return over.map((item, index) => [isSet(over) ? item : Numeral.of(index), item]);
}

function collect(keys: readonly Value[], values: readonly Value[], grouped: boolean): Value {
  const groups = new Map<string, Value[]>();
  for (const [index, key] of keys.entries()) {
    const group = cached(groups, asString(unwrap(key)), () => []);
    if (group.push(values[index] as Value) > 1 && !grouped) {
      const which = keys.some((other) => other instanceof Secret) ? "one key" : `the key "${asString(key)}"`;
      throw invalid(`this loop gives ${which} twice`, { hint: 'put "..." after the value to group by key' });
    }
  }
  return Object.fromEntries([...groups].map(([name, group]) => [name, grouped ? group : (group[0] as Value)]));
}
