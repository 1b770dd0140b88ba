import { Failure, type Position } from "../../core/diagnostics.ts";
import { isList, isMap, Numeral, sortedEntries, Unknown, type Value, type ValueMap } from "../../core/values.ts";
import * as hcl from "../../hcl/index.ts";

/** An unknown value that remembers how a run would work it out. */
export abstract class Residual extends Unknown {
  /** The values that it is made of. */
  abstract readonly operands: readonly Value[];

  /** The reader of units names the `origin` where it needs a known value. */
  constructor(origin = "what only a run knows: give the variables of get_env with --assume NAME=VALUE") {
    super([origin]);
  }
}

export interface FormulaFacts {
  readonly type?: "string" | "number" | "bool" | "list" | "map";
  /** An operator stands at its top, so it needs brackets inside another. */
  readonly loose?: boolean;
  /** A test of whether it can be evaluated, for `try` and `can`. Unset where there is no such test. */
  readonly guard?: Value;
  /** A value with the same keys, such as the encrypted form of a SOPS file. Its leaves must never be used. */
  readonly shape?: Value;
  /** What decoding it as JSON or YAML gives. */
  readonly decoded?: Value;
  /** Reads what a `file` look-up holds now, where that is no secret, for uses that can't wait for a run. */
  readonly content?: () => Value;
}

/** A CEL expression: `pieces` of text with `operands` between them. */
export class Formula extends Residual {
  constructor(
    readonly pieces: readonly string[],
    readonly operands: readonly Value[],
    readonly facts: FormulaFacts = {},
  ) {
    super();
  }
}

/** A string with residual parts. Build it with `concatenate`. */
export class Template extends Residual {
  constructor(readonly operands: readonly (string | Residual)[]) {
    super();
  }
}

/** The outputs of the unit in a folder. */
export class Outputs extends Residual {
  readonly operands = [];
  constructor(
    readonly dir: string,
    readonly at: Position,
  ) {
    super();
  }
}

/** Something that was not translated. `error` means that Terragrunt would fail here too, which is what `try` catches. */
export class Gap extends Residual {
  readonly operands = [];
  constructor(
    readonly reason: string,
    readonly at: Position,
    readonly cause: "unsupported" | "error" = "unsupported",
  ) {
    super(`a value that is missing: ${reason}`);
  }
}

/** Thrown by a function or an operator. The evaluator makes it a `Gap` at the expression's position. */
export class Stuck extends Error {
  constructor(
    reason: string,
    override readonly cause: Gap["cause"] = "unsupported",
  ) {
    super(reason);
  }
}

export function gapFor(thrown: unknown, at: Position): Gap {
  if (thrown instanceof Gap) return thrown;
  if (thrown instanceof Stuck) return new Gap(thrown.message, at, thrown.cause);
  if (!(thrown instanceof Failure)) throw thrown;
  const [problem] = thrown.diagnostics;
  return new Gap(problem?.message ?? "", problem?.at ?? at, thrown instanceof hcl.HclError ? "error" : "unsupported");
}

/** Never throws for what a file says: what can't be worked out comes back as a `Gap`. */
export function orGap<T>(at: Position, work: () => Promise<T>): Promise<T | Gap>;
export function orGap<T>(at: Position, work: () => T): T | Gap;
export function orGap(at: Position, work: () => unknown): unknown {
  return hcl.attempt(work, (thrown) => gapFor(thrown, at));
}

/** Passes a gap on to the nearest `orGap`, so that it keeps its own position and reason. */
export function needed(term: Value): Value {
  if (term instanceof Gap) throw term;
  return term;
}

/** A tag for building formulas: ``cel({ type: "number" })`size(${list})` ``. */
export function cel(facts: FormulaFacts = {}): (pieces: readonly string[], ...operands: Value[]) => Formula {
  return (pieces, ...operands) => new Formula(pieces, operands, facts);
}

export function celCall(name: string, args: readonly Value[], facts: FormulaFacts = {}): Formula {
  return new Formula([`${name}(`, ...args.slice(1).map(() => ", "), ")"], args, facts);
}

/** The arguments, if a term is a call of this CEL function. */
export function callArguments(term: Value, name: string): readonly Value[] | undefined {
  return term instanceof Formula && term.pieces[0] === `${name}(` ? term.operands : undefined;
}

export function typeOf(term: Value): FormulaFacts["type"] {
  if (typeof term === "string" || term instanceof Template) return "string";
  if (typeof term === "boolean") return "bool";
  if (term instanceof Numeral) return "number";
  if (isList(term)) return "list";
  if (isMap(term) || term instanceof Outputs) return "map";
  return term instanceof Formula ? term.facts.type : undefined;
}

/** Every residual in a term, nested ones too. */
export function* residuals(term: Value): Generator<Residual> {
  if (term instanceof Residual) yield term;
  const inner = term instanceof Residual ? term.operands : isList(term) || isMap(term) ? Object.values(term) : [];
  for (const item of inner) yield* residuals(item);
}

export function isKnown(term: Value): boolean {
  return residuals(term).next().done === true;
}

export function findGap(term: Value, cause?: Gap["cause"]): Gap | undefined {
  for (const item of residuals(term)) if (item instanceof Gap && (cause ?? item.cause) === item.cause) return item;
  return undefined;
}

/** The term, with a `file` look-up read now. */
export function settle(term: Value): Value {
  return term instanceof Formula && term.facts.content ? term.facts.content() : term;
}

/** Joins the parts of a template, turning numbers and booleans into text as HCL does. */
export function concatenate(parts: readonly Value[]): string | Template {
  const joined: (string | Residual)[] = [];
  for (const part of parts.flatMap<Value>((item) => (item instanceof Template ? item.operands : [item]))) {
    const piece = part instanceof Residual ? part : text(part);
    if (typeof piece === "string" && typeof joined.at(-1) === "string") joined.push(`${joined.pop()}${piece}`);
    else if (piece !== "") joined.push(piece);
  }
  return joined.every((piece) => typeof piece === "string") ? joined.join("") : new Template(joined);
}

/** One of HCL's conversions, for a value that the migration needs now. */
function now<T>(wanted: string, convert: (value: Value | undefined) => T): (term: Value | undefined) => T {
  return (term) => {
    if (!(term instanceof Unknown)) return convert(term);
    throw term instanceof Gap ? term : new Stuck(`this needs ${wanted} now, but it is only known during a run`);
  };
}

export const text: (term: Value | undefined) => string = now("a string", hcl.asString);
export const numeral: (term: Value | undefined) => Numeral = now("a number", hcl.asNumber);
export const truth: (term: Value | undefined) => boolean = now("true or false", hcl.asBool);
export const list: (term: Value | undefined) => readonly Value[] = now("a list", hcl.asList);
export const map: (term: Value | undefined) => ValueMap = now("a map", hcl.asMap);

export function count(term: Value | undefined): number {
  return Number(numeral(term).json);
}

/** Equal for two terms exactly when they are the same. */
export function fingerprint(term: Value): string {
  if (term instanceof Numeral) return term.json;
  if (term instanceof Formula) return `f${JSON.stringify(term.pieces)}${fingerprint(term.operands)}`;
  if (term instanceof Template) return `t${fingerprint(term.operands)}`;
  if (isList(term)) return `[${term.map(fingerprint).join(",")}]`;
  return isMap(term) ? `m${fingerprint(sortedEntries(term))}` : JSON.stringify(term);
}
