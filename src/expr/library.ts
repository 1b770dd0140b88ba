import { Script } from "node:vm";
import { Environment, EvaluationError, type ParseResult } from "@marcbachmann/cel-js";
import { failure } from "../core/diagnostics.ts";
import { cached, once } from "../core/once.ts";
import { isList, isMap, Numeral, type Value } from "../core/values.ts";
import { Double, isInteger, Native, typeOf } from "./datum.ts";
import { LIMITS, pastLimit } from "./limits.ts";

export const cel = new Environment({ unlistedVariablesAreDyn: true, limits: { maxDepth: 2 * LIMITS.nesting } });

/** How an operation is written: `a + b`, `f(a, b)` or `a.f(b)`. */
export type Form = "operator" | "function" | "method";

// The library's `json()` rounds numbers, which `fromjson()` doesn't.
const definitions = once(() => cel.getDefinitions().functions.filter((entry) => entry.name !== "json"));

export function libraryNames(form: "function" | "method"): string[] {
  return definitions().flatMap(({ name, receiverType }) => (Boolean(receiverType) === (form === "method") ? name : []));
}

function toCel(operand: Value | Native, asDouble: boolean): unknown {
  if (operand instanceof Native) return operand.content;
  if (operand instanceof Numeral) return isInteger(operand) && !asDouble ? BigInt(operand.json) : Number(operand.json);
  // Whatever takes a list or a map is in functions.ts. Here only its type matters, for the error.
  if (isList(operand)) return [];
  return isMap(operand) ? {} : operand;
}

export function fromCel(result: unknown): Value | Native {
  if (typeof result === "bigint") return Numeral.of(result);
  if (typeof result === "number") {
    if (!Number.isFinite(result)) throw failure("invalid-expression", "the result is not a finite number");
    return new Double(String(result));
  }
  if (typeof result !== "object" || result === null || Array.isArray(result)) return result as Value;
  const unsigned: unknown = result.valueOf();
  return typeof unsigned === "bigint" ? Numeral.of(unsigned) : new Native(result);
}

const programs = new Map<string, ParseResult>();

function programFor(form: Form, name: string, variables: readonly string[]): ParseResult {
  const [first, ...rest] = variables;
  const source = {
    operator: rest.length > 0 ? `${first} ${name} ${rest[0]}` : `${name}${first}`,
    function: `${name}(${variables.join()})`,
    method: `${first}.${name}(${rest.join()})`,
  }[form];
  return cached(programs, source, () => cel.parse(source));
}

/** A regular expression can backtrack for years, and only a script's timeout can stop one. */
function withDeadline(run: () => unknown): unknown {
  try {
    return new Script("run()").runInNewContext({ run }, { timeout: LIMITS.matchMs });
  } catch (thrown) {
    if ((thrown as NodeJS.ErrnoException).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw thrown;
    throw pastLimit("this regular expression takes too long", LIMITS.matchMs / 1000, "seconds");
  }
}

/** Has the library do one of CEL's own operations on known, revealed operands. */
export function callLibrary(form: Form, name: string, operands: readonly (Value | Native)[]): Value | Native {
  // JSON and YAML don't tell 2 from 2.0, so arithmetic on a mix is done in doubles.
  const mixed = /^[-+*/]$/.test(name) && operands.some((item) => item instanceof Numeral && !isInteger(item));
  const context = Object.fromEntries(operands.map((operand, index) => [`a${index}`, toCel(operand, mixed)]));
  const run = (): unknown => programFor(form, name, Object.keys(context))(context);
  try {
    return fromCel(name === "matches" ? withDeadline(run) : run());
  } catch (thrown) {
    if (thrown instanceof RangeError) throw failure("invalid-expression", `${name}: ${thrown.message}`);
    if (!(thrown instanceof EvaluationError)) throw thrown;
    if (!thrown.code.includes("overload")) throw failure("invalid-expression", thrown.summary);
    const types = operands.map((item) => (item instanceof Native ? item.content.constructor.name : typeOf(item)));
    throw failure("wrong-type", `"${name}" does not take ${types.join(" and ") || "nothing"}`, {
      hint: "convert with string(), int() or double()",
    });
  }
}
