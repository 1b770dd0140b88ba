import type { Position } from "../../core/diagnostics.ts";
import { Numeral, sortedEntries } from "../../core/values.ts";

/** A value as far as a migration can work it out. What only a run can know stays in it as a `Residual`. */
export type Term = null | boolean | string | Numeral | Residual | readonly Term[] | TermMap;

export interface TermMap {
  readonly [key: string]: Term;
}

export abstract class Residual {
  /** The terms that it is made of. */
  abstract readonly operands: readonly Term[];
}

export interface FormulaFacts {
  readonly type?: "string" | "number" | "bool" | "list" | "map";
  /** An operator stands at its top, so it needs brackets inside another. */
  readonly loose?: boolean;
  /** A test of whether it can be evaluated, for `try` and `can`. Unset where there is no such test. */
  readonly guard?: Term;
  /** A value with the same keys, such as the encrypted form of a SOPS file. Its leaves must never be used. */
  readonly shape?: Term;
  /** What decoding it as JSON or YAML gives. */
  readonly decoded?: Term;
  /** Reads what a `file` look-up holds now, where that is no secret, for uses that can't wait for a run. */
  readonly content?: () => Term;
}

/** A CEL expression: `pieces` of text with `operands` between them. */
export class Formula extends Residual {
  constructor(
    readonly pieces: readonly string[],
    readonly operands: readonly Term[],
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
    super();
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

/** A tag for building formulas: ``cel({ type: "number" })`size(${list})` ``. */
export function cel(facts: FormulaFacts = {}): (pieces: readonly string[], ...operands: Term[]) => Formula {
  return (pieces, ...operands) => new Formula(pieces, operands, facts);
}

export function celCall(name: string, args: readonly Term[], facts: FormulaFacts = {}): Formula {
  return new Formula([`${name}(`, ...args.slice(1).map(() => ", "), ")"], args, facts);
}

/** The arguments, if a term is a call of this CEL function. */
export function callArguments(term: Term, name: string): readonly Term[] | undefined {
  return term instanceof Formula && term.pieces[0] === `${name}(` ? term.operands : undefined;
}

export function isTermList(term: Term | undefined): term is readonly Term[] {
  return Array.isArray(term);
}

export function isTermMap(term: Term | undefined): term is TermMap {
  return typeof term === "object" && term !== null && Object.getPrototypeOf(term) === Object.prototype;
}

export function typeOf(term: Term): FormulaFacts["type"] {
  if (typeof term === "string" || term instanceof Template) return "string";
  if (typeof term === "boolean") return "bool";
  if (term instanceof Numeral) return "number";
  if (isTermList(term)) return "list";
  if (isTermMap(term) || term instanceof Outputs) return "map";
  return term instanceof Formula ? term.facts.type : undefined;
}

/** Every residual in a term, nested ones too. */
export function* residuals(term: Term): Generator<Residual> {
  if (term instanceof Residual) yield term;
  const inner =
    term instanceof Residual ? term.operands : isTermList(term) || isTermMap(term) ? Object.values(term) : [];
  for (const item of inner) yield* residuals(item);
}

export function isKnown(term: Term): boolean {
  return residuals(term).next().done === true;
}

export function findGap(term: Term, cause?: Gap["cause"]): Gap | undefined {
  for (const item of residuals(term)) if (item instanceof Gap && (cause ?? item.cause) === item.cause) return item;
  return undefined;
}

/** The term, with a `file` look-up read now. */
export function settle(term: Term): Term {
  return term instanceof Formula && term.facts.content ? term.facts.content() : term;
}

/** Joins the parts of a template, turning numbers and booleans into text as HCL does. */
export function concatenate(parts: readonly Term[]): string | Template {
  const joined: (string | Residual)[] = [];
  for (const part of parts.flatMap<Term>((item) => (item instanceof Template ? item.operands : [item]))) {
    const piece = part instanceof Residual ? part : text(part);
    if (typeof piece === "string" && typeof joined.at(-1) === "string") joined.push(`${joined.pop()}${piece}`);
    else if (piece !== "") joined.push(piece);
  }
  return joined.every((piece) => typeof piece === "string") ? joined.join("") : new Template(joined);
}

function mismatch(term: Term | undefined, wanted: string): Stuck {
  if (term instanceof Residual) return new Stuck(`this needs ${wanted} now, but it is only known during a run`);
  if (term === null || term === undefined) return new Stuck(`this needs ${wanted}, but has no value`, "error");
  return new Stuck(`this needs ${wanted}, but has a ${typeOf(term)}`, "error");
}

export function text(term: Term | undefined): string {
  if (typeof term === "string" || typeof term === "boolean") return String(term);
  if (term instanceof Numeral) return term.json;
  throw mismatch(term, "a string");
}

export function numeral(term: Term | undefined): Numeral {
  if (term instanceof Numeral) return term;
  const match = typeof term === "string" && /^(-?)0*(\d+)(?:\.(\d*?)0*)?$/.exec(term);
  if (match) return new Numeral(`${match[1]}${match[2]}${match[3] ? `.${match[3]}` : ""}`);
  if (typeof term === "string" && /^-?[\d.]+e[+-]?\d+$/i.test(term)) return Numeral.of(Number(term));
  throw mismatch(term, "a number");
}

export function count(term: Term | undefined): number {
  return Number(numeral(term).json);
}

export function truth(term: Term | undefined): boolean {
  if (term === true || term === "true") return true;
  if (term === false || term === "false") return false;
  throw mismatch(term, "true or false");
}

export function list(term: Term | undefined): readonly Term[] {
  if (isTermList(term)) return term;
  throw mismatch(term, "a list");
}

export function map(term: Term | undefined): TermMap {
  if (isTermMap(term)) return term;
  throw mismatch(term, "a map");
}

/** Equal for two terms exactly when they are the same. */
export function fingerprint(term: Term): string {
  if (term instanceof Numeral) return term.json;
  if (term instanceof Formula) return `f${JSON.stringify(term.pieces)}${fingerprint(term.operands)}`;
  if (term instanceof Template) return `t${fingerprint(term.operands)}`;
  if (isTermList(term)) return `[${term.map(fingerprint).join(",")}]`;
  return isTermMap(term) ? `m${fingerprint(sortedEntries(term))}` : JSON.stringify(term);
}
