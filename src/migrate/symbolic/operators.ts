import { field, isMap, mapEntries, Numeral, type Value } from "../../core/values.ts";
import * as known from "../../hcl/operations.ts";
import type { Operator } from "../../hcl/syntax.ts";
import { cel, concatenate, Formula, Gap, isKnown, numeral, Outputs, Residual, truth, typeOf } from "./term.ts";

const CEL_RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while|__proto__|prototype|constructor)$/;

export function unary(operator: string, operand: Value): Value {
  if (operator === "-") return binary("-", Numeral.of(0), operand);
  return operand instanceof Residual ? cel({ type: "bool", loose: true })`!${asBool(operand)}` : !truth(operand);
}

export function binary(operator: Operator, left: Value, right: Value): Value {
  if (isKnown([left, right])) return known.binary(operator, left, right);
  const infix = (type: "bool" | "number", ...operands: Value[]): Formula =>
    new Formula(["", ` ${operator} `, ""], operands, { type, loose: true });

  if (operator === "&&" || operator === "||") {
    const [a, b] = [asBool(left), asBool(right)];
    const decisive = operator === "||";
    if (a === decisive || b === decisive) return decisive;
    if (a === !decisive) return b;
    return b === !decisive ? a : infix("bool", a, b);
  }
  if (operator === "==" || operator === "!=") return infix("bool", left, right);
  const [a, b] = [asNumber(left), asNumber(right)];
  // CEL rounds a division of whole numbers, and HCL doesn't.
  if (operator === "/") return infix("number", cel()`double(${a})`, cel()`double(${b})`);
  return infix("+-*%".includes(operator) ? "number" : "bool", a, b);
}

export function asBool(term: Value): Value {
  if (!(term instanceof Residual)) return truth(term);
  return typeOf(term) === "string" ? cel({ type: "bool" })`bool(${term})` : term;
}

export function asNumber(term: Value): Value {
  if (!(term instanceof Residual)) return numeral(term);
  return typeOf(term) === "string" ? cel({ type: "number" })`fromjson(${term})` : term;
}

export function choose(test: Value, yes: Value, no: Value): Value {
  // HCL gives both branches one type, and between a string and another scalar that is the string.
  const stringly = typeOf(yes) === "string" || typeOf(no) === "string";
  const unify = (branch: Value): Value =>
    stringly && (typeOf(branch) === "number" || typeOf(branch) === "bool") ? concatenate([branch]) : branch;
  const [a, b] = [unify(yes), unify(no)];
  if (!(test instanceof Residual)) return truth(test) ? a : b;
  const type = typeOf(a) === typeOf(b) ? typeOf(a) : undefined;
  return cel({ type, loose: true })`${asBool(test)} ? ${a} : ${b}`;
}

/** `of.key` and `of[key]`. */
export function access(of: Value, key: Value): Value {
  if (of instanceof Gap) return of;
  return of instanceof Residual || key instanceof Residual ? accessLater(of, key) : known.access(of, key);
}

function accessLater(of: Value, key: Value): Formula {
  const known = of instanceof Formula ? of.facts.shape : undefined;
  const shape = isMap(known) && typeof key === "string" ? field(known, key) : undefined;
  const facts = { shape, guard: both(guardOf(of), shape !== undefined || has(of, key)) };
  if (typeof key === "string" && /^[A-Za-z_]\w*$/.test(key) && !CEL_RESERVED.test(key)) {
    return new Formula(["", `.${key}`], [of], facts);
  }
  return cel(facts)`${of}[${key}]`;
}

export function has(collection: Value, key: Value): Value {
  const facts = { type: "bool", loose: true } as const;
  return typeOf(key) === "number" ? cel(facts)`size(${collection}) > ${key}` : cel(facts)`${key} in ${collection}`;
}

/** A test of whether a term can be evaluated, or undefined if there is none. */
export function guardOf(term: Value): Value | undefined {
  if (term instanceof Formula) return term.facts.guard;
  if (term instanceof Gap) return term.cause === "error" ? false : term;
  if (term instanceof Outputs || isKnown(term)) return true;
  const inner = term instanceof Residual ? term.operands : Object.values(term as object);
  return inner.map(guardOf).reduce(both, true);
}

function both(a: Value | undefined, b: Value | undefined): Value | undefined {
  if (a === false || b === false) return false;
  return a === undefined || b === undefined ? undefined : binary("&&", a, b);
}

/** A look-up whose keys are known, as a map of look-ups. Any other term stays as it is. */
export function expand(term: Value): Value {
  if (!(term instanceof Formula) || !isMap(term.facts.shape)) return term;
  return mapEntries(term.facts.shape, (_leaf, key) => access(term, key));
}
