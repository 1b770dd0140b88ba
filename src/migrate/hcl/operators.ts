import { field, mapEntries, Numeral } from "../../core/values.ts";
import {
  cel,
  concatenate,
  count,
  Formula,
  fingerprint,
  Gap,
  isKnown,
  isTermList,
  isTermMap,
  numeral,
  Outputs,
  Residual,
  Stuck,
  type Term,
  text,
  truth,
  typeOf,
} from "./term.ts";

const CEL_RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while|__proto__|prototype|constructor)$/;

const ARITHMETIC: Record<string, <N extends number | bigint>(a: N, b: N) => number | bigint> = {
  "+": (a, b) => (a as number) + (b as number),
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (Number(a % b) === 0 ? a / b : Number(a) / Number(b)),
  "%": (a, b) => a % b,
};

export function unary(operator: string, operand: Term): Term {
  if (operator === "-") return binary("-", Numeral.of(0), operand);
  return operand instanceof Residual ? cel({ type: "bool", loose: true })`!${asBool(operand)}` : !truth(operand);
}

export function binary(operator: string, left: Term, right: Term): Term {
  const infix = (type: "bool" | "number", ...operands: Term[]): Formula =>
    new Formula(["", ` ${operator} `, ""], operands, { type, loose: true });

  if (operator === "&&" || operator === "||") {
    const [a, b] = [asBool(left), asBool(right)];
    const decisive = operator === "||";
    if (a === decisive || b === decisive) return decisive;
    if (a === !decisive) return b;
    return b === !decisive ? a : infix("bool", a, b);
  }
  if (operator === "==" || operator === "!=") {
    if (!isKnown([left, right])) return infix("bool", left, right);
    return (fingerprint(left) === fingerprint(right)) === (operator === "==");
  }
  const [a, b] = [asNumber(left), asNumber(right)];
  const arithmetic = Object.hasOwn(ARITHMETIC, operator);
  if (a instanceof Numeral && b instanceof Numeral) {
    return arithmetic ? calculate(operator, a, b) : compare(operator, count(calculate("-", a, b)));
  }
  // CEL rounds a division of whole numbers, and HCL doesn't.
  if (operator === "/") return infix("number", cel()`double(${a})`, cel()`double(${b})`);
  return infix(arithmetic ? "number" : "bool", a, b);
}

function compare(operator: string, difference: number): boolean {
  return difference === 0 ? operator.endsWith("=") : operator.startsWith(difference < 0 ? "<" : ">");
}

/** HCL calculates with 512 bits. Whole numbers are exact here, and so is a fraction of a few digits. */
function calculate(operator: string, a: Numeral, b: Numeral): Numeral {
  if ("/%".includes(operator) && count(b) === 0) throw new Stuck("this divides by zero");
  const whole = [a, b].every(({ json }) => /^-?\d+$/.test(json));
  const apply = ARITHMETIC[operator] as (typeof ARITHMETIC)[string];
  const result = whole ? apply(BigInt(a.json), BigInt(b.json)) : apply(count(a), count(b));
  if (typeof result === "bigint") return Numeral.of(result);
  const rounded = Number(result.toPrecision(15));
  if (rounded !== Number(result.toPrecision(12))) throw new Stuck("this number has too many digits to keep exactly");
  return Numeral.of(rounded);
}

export function asBool(term: Term): Term {
  if (!(term instanceof Residual)) return truth(term);
  return typeOf(term) === "string" ? cel({ type: "bool" })`bool(${term})` : term;
}

export function asNumber(term: Term): Term {
  if (!(term instanceof Residual)) return numeral(term);
  return typeOf(term) === "string" ? cel({ type: "number" })`fromjson(${term})` : term;
}

export function choose(test: Term, yes: Term, no: Term): Term {
  // HCL gives both branches one type, and between a string and another scalar that is the string.
  const stringly = typeOf(yes) === "string" || typeOf(no) === "string";
  const unify = (branch: Term): Term =>
    stringly && (typeOf(branch) === "number" || typeOf(branch) === "bool") ? concatenate([branch]) : branch;
  const [a, b] = [unify(yes), unify(no)];
  if (!(test instanceof Residual)) return truth(test) ? a : b;
  const type = typeOf(a) === typeOf(b) ? typeOf(a) : undefined;
  return cel({ type, loose: true })`${asBool(test)} ? ${a} : ${b}`;
}

/** `of.key` and `of[key]`. */
export function access(of: Term, key: Term): Term {
  if (of instanceof Gap) return of;
  if (of instanceof Residual || key instanceof Residual) return accessLater(of, key);
  const found = isTermList(of) ? of[count(key)] : isTermMap(of) ? field(of, text(key)) : undefined;
  if (found === undefined) throw new Stuck(`there is no "${text(key)}" here`, "error");
  return found;
}

function accessLater(of: Term, key: Term): Formula {
  const known = of instanceof Formula ? of.facts.shape : undefined;
  const shape = isTermMap(known) && typeof key === "string" ? field(known, key) : undefined;
  const facts = { shape, guard: both(guardOf(of), shape !== undefined || has(of, key)) };
  if (typeof key === "string" && /^[A-Za-z_]\w*$/.test(key) && !CEL_RESERVED.test(key)) {
    return new Formula(["", `.${key}`], [of], facts);
  }
  return cel(facts)`${of}[${key}]`;
}

export function has(collection: Term, key: Term): Term {
  const facts = { type: "bool", loose: true } as const;
  return typeOf(key) === "number" ? cel(facts)`size(${collection}) > ${key}` : cel(facts)`${key} in ${collection}`;
}

/** A test of whether a term can be evaluated, or undefined if there is none. */
export function guardOf(term: Term): Term | undefined {
  if (term instanceof Formula) return term.facts.guard;
  if (term instanceof Gap) return term.cause === "error" ? false : term;
  if (term instanceof Outputs || isKnown(term)) return true;
  const inner = term instanceof Residual ? term.operands : Object.values(term as object);
  return inner.map(guardOf).reduce(both, true);
}

function both(a: Term | undefined, b: Term | undefined): Term | undefined {
  if (a === false || b === false) return false;
  return a === undefined || b === undefined ? undefined : binary("&&", a, b);
}

/** A look-up whose keys are known, as a map of look-ups. Any other term stays as it is. */
export function expand(term: Term): Term {
  if (!(term instanceof Formula) || !isTermMap(term.facts.shape)) return term;
  return mapEntries(term.facts.shape, (_leaf, key) => access(term, key));
}
