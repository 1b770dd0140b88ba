import { type Code, Failure, failure } from "../core/diagnostics.ts";
import { field, isList, isMap, markSecret, Numeral, Secret, Unknown, type Value } from "../core/values.ts";
import type { Loop, Term } from "./compile.ts";
import {
  bounded,
  checkSize,
  type Datum,
  derive,
  missingKey,
  Namespace,
  Native,
  secretResult,
  sizeOf,
  textFor,
  toValue,
  unwrap,
  wrongType,
} from "./datum.ts";
import { apply, mapFrom } from "./functions.ts";
import type { Form } from "./library.ts";

/** What an expression can read and call. */
export interface Scope {
  root(name: string): Promise<Datum>;
  call(name: string, operands: readonly Value[]): Promise<Value>;
  /** Whether to look into branches whose condition is unknown, to find all that the expression may come to read. */
  readonly explores: boolean;
  /** Counts work, and fails past the limit. */
  spend(steps: number): void;
  /** Told of each operation's operands and result, to follow credentials through it. */
  computed?(operands: readonly Value[], result: Value): void;
}

/** These errors are raised even from a branch that may never be taken, because the graph must be right before a run. */
const ALWAYS_RAISED = new Set<Code>(["unknown-stack", "disabled-stack", "computed-stack", "limit-exceeded"]);

/** Evaluates a branch that may not be needed. An error makes it unknown, and is raised only if the branch is taken. */
export async function speculate(
  work: () => Promise<Datum>,
  alwaysRaised: ReadonlySet<Code> = ALWAYS_RAISED,
): Promise<Value> {
  try {
    return await toValue(await work());
  } catch (thrown) {
    if (!(thrown instanceof Failure) || thrown.diagnostics.some(({ code }) => alwaysRaised.has(code))) throw thrown;
    return derive("error", []);
  }
}

/** Undefined while it is unknown. */
function truthOf(value: Value): boolean | undefined {
  const open = unwrap(value);
  if (open instanceof Unknown) return undefined;
  if (typeof open !== "boolean") throw wrongType("a condition", "true or false", value);
  return open;
}

/** One entry of a map or list that messages call `owner`. */
export function entryOf(container: Value, key: Value, owner: string): Value {
  if (container instanceof Unknown) return derive("[]", [container, key]);
  const open = unwrap(container);
  const hidden = container instanceof Secret || key instanceof Secret;
  let found: Value | undefined;
  if (isList(open)) {
    const index = unwrap(key);
    if (!(index instanceof Numeral)) throw wrongType(`an index into the list ${owner}`, "a number", key);
    found = open[Number(index.json)];
    if (found === undefined) {
      const detail = hidden ? "such item" : `item ${index.text}: it has ${open.length}`;
      throw failure("index-out-of-range", `${owner} has no ${detail}`);
    }
  } else {
    if (!isMap(open)) throw wrongType(owner, "a map or a list", container);
    const name = textFor("a map's key", key);
    found = field(open, name);
    if (found === undefined) {
      throw missingKey(owner, key instanceof Secret ? String(key) : name, hidden ? [] : Object.keys(open));
    }
  }
  return hidden ? secretResult(found) : found;
}

export function hasKey(container: Value, key: Value): Value {
  if (container instanceof Unknown || key instanceof Unknown) return derive("has", [container, key]);
  const open = unwrap(container);
  if (open !== null && !isMap(open)) throw wrongType("what is asked for a key", "a map", container);
  const found = open !== null && Object.hasOwn(open, textFor("a map's key", key));
  return container instanceof Secret || key instanceof Secret ? markSecret(found) : found;
}

const isPlain = (value: Value): boolean => !(value instanceof Unknown || value instanceof Secret);

const asValue = (item: Value | Native): Value => (item instanceof Native ? item.toValue() : item);

/** What an operation costs for each entry of its operands, in steps. Those that are not listed cost a tenth. */
const STEPS_PER_ENTRY: Readonly<Record<string, number>> = { tojson: 1, fromjson: 2, toyaml: 10, fromyaml: 2 };

type Locals = ReadonlyMap<string, Datum>;

class Evaluator {
  constructor(private readonly scope: Scope) {}

  async datum(term: Term, locals: Locals): Promise<Datum> {
    this.scope.spend(1);
    switch (term.kind) {
      case "constant":
        return term.value;
      case "root":
        return this.scope.root(term.name);
      case "local":
        return locals.get(term.name) ?? null;
      case "select":
        return this.select(await this.datum(term.of, locals), await this.value(term.key, locals), term.owner);
      case "has":
      case "in":
        return this.contains(term.kind, await this.datum(term.of, locals), await this.value(term.key, locals));
      case "list":
        return bounded(await this.values(term.items, locals));
      case "map": {
        const pairs: [Value, Value][] = [];
        for (const entry of term.entries) pairs.push((await this.values(entry, locals)) as [Value, Value]);
        return bounded(mapFrom(pairs));
      }
      case "choice":
        return this.choose(await this.value(term.test, locals), term.yes, term.no, locals);
      case "logic":
        return this.logic(term.operator, await this.value(term.left, locals), term.right, locals);
      case "apply":
        return this.apply(term.form, term.name, term.operands, locals);
      case "host": {
        const operands = this.spendOn(await this.values(term.operands, locals), term.name);
        return bounded(await this.scope.call(term.name, operands));
      }
      case "bind":
        return this.datum(term.body, new Map(locals).set(term.name, await this.datum(term.value, locals)));
      case "loop":
        return this.loop(term, locals);
    }
  }

  private async value(term: Term, locals: Locals): Promise<Value> {
    return toValue(await this.datum(term, locals));
  }

  private async values(terms: readonly Term[], locals: Locals): Promise<Value[]> {
    const values: Value[] = [];
    for (const term of terms) values.push(await this.value(term, locals));
    return values;
  }

  private async apply(form: Form, name: string, terms: readonly Term[], locals: Locals): Promise<Datum> {
    const operands: (Value | Native)[] = [];
    for (const term of terms) {
      const datum = await this.datum(term, locals);
      const keysOnly = name === "size" || name === "keys";
      operands.push(datum instanceof Namespace ? await (keysOnly ? datum.shape() : datum.whole()) : datum);
    }
    if (name !== "size" || !isList(operands[0] as Value)) this.spendOn(operands, name);
    this.scope.spend(name === "matches" ? 200 : 2);
    const result = apply(form, name, operands);
    this.scope.computed?.(operands.map(asValue), asValue(result));
    return this.spendOn([result] as const)[0];
  }

  private spendOn<T extends readonly (Value | Native)[]>(operands: T, operation = ""): T {
    const rate = field(STEPS_PER_ENTRY, operation) ?? 0.1;
    for (const item of operands) this.scope.spend(rate * sizeOf(asValue(item)));
    return operands;
  }

  private unknown(operation: string, operands: readonly Value[]): Unknown {
    return derive(operation, this.spendOn(operands));
  }

  private async explore(terms: readonly (Term | undefined)[], locals: Locals): Promise<Value[]> {
    const values: Value[] = [];
    for (const term of this.scope.explores ? terms : []) {
      if (term) values.push(await speculate(() => this.datum(term, locals)));
    }
    return values;
  }

  private async select(of: Datum, key: Value, owner: string): Promise<Datum> {
    if (of instanceof Namespace && isPlain(key)) return of.get(textFor("a map's key", key));
    if (!(key instanceof Unknown)) return entryOf(await toValue(of), key, owner);
    const skipped = of instanceof Namespace && !this.scope.explores;
    return this.unknown("[]", [skipped ? null : await speculate(async () => of), key]);
  }

  private async contains(kind: "has" | "in", of: Datum, key: Value): Promise<Datum> {
    if (of instanceof Namespace) {
      return isPlain(key) ? of.has(textFor("a map's key", key)) : hasKey(await of.shape(), key);
    }
    const container = await toValue(of);
    if (kind === "has" || isMap(unwrap(container))) return hasKey(container, key);
    return apply("operator", "in", this.spendOn([key, container]));
  }

  private async choose(test: Value, yes: Term, no: Term, locals: Locals): Promise<Datum> {
    const truth = truthOf(test);
    if (truth === undefined) return this.unknown("?:", [test, ...(await this.explore([yes, no], locals))]);
    const chosen = await this.datum(truth ? yes : no, locals);
    return test instanceof Secret ? secretResult(await toValue(chosen)) : chosen;
  }

  private async logic(operator: "&&" | "||", left: Value, rest: Term, locals: Locals): Promise<Value> {
    const decisive = operator === "||";
    const first = truthOf(left);
    if (first === decisive) return left;
    const right = await (first === undefined ? speculate(() => this.datum(rest, locals)) : this.value(rest, locals));
    const second = truthOf(right);
    if (second !== decisive && (first === undefined || second === undefined)) return derive(operator, [left, right]);
    return left instanceof Secret ? secretResult(right) : right;
  }

  private async loop(loop: Loop, outer: Locals): Promise<Value> {
    const { macro, test, yields } = loop;
    const source = await this.datum(loop.range, outer);
    const range = await (source instanceof Namespace ? source.shape() : toValue(source));
    const locals = new Map(outer);
    if (range instanceof Unknown) {
      locals.set(loop.name, derive("each", [range]));
      return this.unknown(macro, [range, ...(await this.explore([test, yields], locals))]);
    }
    const open = unwrap(range);
    if (!isList(open) && !isMap(open)) throw wrongType(`what ${macro}() goes over`, "a list or a map", range);

    // The answer that ends `exists` or `all` early.
    const decisive = macro === "exists" || macro === "all" ? macro === "exists" : undefined;
    let secret = range instanceof Secret;
    const finish = (value: Value): Value => (secret ? secretResult(value) : value);
    const kept: Value[] = [];
    const undecided: Value[] = [];
    let size = 0;
    for (const [index, content] of (isList(open) ? open : Object.keys(open)).entries()) {
      const item = range instanceof Secret ? markSecret(content) : content;
      locals.set(loop.name, item);
      const verdict = test ? await this.value(test, locals) : true;
      const truth = truthOf(verdict);
      secret ||= verdict instanceof Secret;
      if (truth === undefined) {
        undecided.push([Numeral.of(index), item, verdict, ...(await this.explore([yields], locals))]);
      } else if (truth === decisive) return finish(truth);
      else if (truth) {
        const result = yields ? await this.value(yields, locals) : item;
        size += sizeOf(result);
        checkSize(size);
        kept.push(result);
      }
    }
    if (undecided.length > 0) return finish(this.unknown(macro, [kept, undecided]));
    if (decisive !== undefined) return finish(!decisive);
    return finish(macro === "exists_one" ? kept.length === 1 : bounded(kept));
  }
}

/** Reads only what the result needs, one thing at a time. A `Failure` from the expression itself has no position. */
export function evaluate(term: Term, scope: Scope): Promise<Datum> {
  return new Evaluator(scope).datum(term, new Map());
}
