import { Failure } from "../../core/diagnostics.ts";
import { type Numeral, Secret, Unknown, type Value, type ValueMap } from "../../core/values.ts";
import { HclError, invalid } from "../errors.ts";
import { andThen, attempt, type Eventually } from "../eventually.ts";
import { contentsOf, marked, unknownFrom, unmarked, unwrap } from "../marks.ts";
import { type Call, type HclFunction, Lazy } from "../scope.ts";
import { asBool, asList, asMap, asNumber, asString, asWhole } from "../types.ts";

/** What a function gets for each type of parameter. */
interface Given {
  string: string;
  number: Numeral;
  int: number;
  bool: boolean;
  list: readonly Value[];
  strings: readonly string[];
  map: ValueMap;
  /** Null too. */
  any: Value;
  /** A list, a map or any value whose items may be unknown or secret. */
  items: readonly Value[];
  entries: ValueMap;
  outer: Value;
  /** Untouched: it may itself be unknown or secret. */
  raw: Value;
}

type Name = keyof Given;
export type Parameter = Name | `${Name}?` | `...${Name}`;

type Arguments<P extends readonly Parameter[]> = P extends readonly [infer First, ...infer Rest extends Parameter[]]
  ? First extends `...${infer Each extends Name}`
    ? Given[Each][]
    : First extends `${infer Optional extends Name}?`
      ? [Given[Optional] | undefined, ...Arguments<Rest>]
      : [Given[First & Name], ...Arguments<Rest>]
  : [];

const CONVERT: { readonly [N in Name]: (value: Value) => Given[N] } = {
  string: asString,
  number: asNumber,
  int: (value) => Number(asWhole(value)),
  bool: asBool,
  list: asList,
  strings: (value) => asList(value).map(asString),
  map: asMap,
  any: (value) => value,
  items: asList,
  entries: asMap,
  outer: (value) => value,
  raw: (value) => value,
};

const SHALLOW: ReadonlySet<Name> = new Set(["items", "entries", "outer"]);

export type FunctionTable = Readonly<Record<string, HclFunction>>;

/**
 * Makes a function of work on known, plain arguments. If an argument is unknown, so is the result, and the work isn't
 * done. If one is secret, so is the result, and an error says nothing that could show it.
 */
export function define<const P extends readonly Parameter[]>(
  parameters: P,
  work: (args: Arguments<P>, call: Call) => Eventually<Value | Lazy>,
): HclFunction {
  const names = parameters.map((parameter) => parameter.replace(/\W/g, "") as Name);
  const least = parameters.filter((parameter) => /^\w+$/.test(parameter)).length;
  const most = parameters.at(-1)?.startsWith("...") ? Number.POSITIVE_INFINITY : parameters.length;
  const nameAt = (index: number): Name => names[Math.min(index, names.length - 1)] as Name;

  return (args, call) => {
    if (args.length < least || args.length > most) throw wrongCount(call.name, least, most, args.length);
    let secret = false;
    const plain: Value[] = [];
    for (const arg of args) {
      const name = nameAt(plain.length);
      const shallow = SHALLOW.has(name);
      const contents = contentsOf(arg);
      if (name !== "raw" && (shallow ? arg instanceof Unknown : contents.unknown)) return unknownFrom(args);
      secret ||= name !== "raw" && (shallow ? arg instanceof Secret : contents.secret);
      plain.push(name === "raw" ? arg : shallow ? unwrap(arg) : unmarked(arg));
    }
    const run = (): Eventually<Value | Lazy> => {
      const given = plain.map((arg, index) => CONVERT[nameAt(index)](arg));
      return work(given as Arguments<P>, call);
    };
    const result = attempt(run, (thrown) => {
      throw named(thrown, call, secret);
    });
    return andThen(result, (value) => {
      const normal = typeof value === "string" ? value.normalize() : value;
      if (!secret) return normal;
      return normal instanceof Lazy ? andThen(normal.whole(call.at), marked) : marked(normal);
    });
  };
}

function wrongCount(name: string, least: number, most: number, given: number): HclError {
  const wanted = least === most ? least : Number.isFinite(most) ? `${least} to ${most}` : `at least ${least}`;
  return invalid(`${name}() takes ${wanted} argument${String(wanted).endsWith("1") ? "" : "s"}, but has ${given}`);
}

function named(thrown: unknown, { name }: Call, secret: boolean): unknown {
  if (!(thrown instanceof Failure)) return thrown;
  if (secret) {
    const message = `${name}() failed. The cause is left out, because an argument is secret`;
    const diagnostics = thrown.diagnostics.map(({ severity, code }) => ({ severity, code, message }));
    return thrown instanceof HclError ? new HclError(diagnostics) : new Failure(diagnostics);
  }
  const [problem, ...others] = thrown.diagnostics;
  if (!(thrown instanceof HclError) || !problem || problem.at) return thrown;
  return new HclError([{ ...problem, message: `${name}(): ${problem.message}` }, ...others]);
}

/** A function of strings alone. */
export function ofText(work: (text: string) => Eventually<Value>): HclFunction {
  return define(["string"], ([text]) => work(text));
}

export function ofTwoTexts(work: (first: string, second: string) => Eventually<Value>): HclFunction {
  return define(["string", "string"], ([first, second]) => work(first, second));
}
