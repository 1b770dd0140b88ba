import { field, isList, isMap, Numeral, sortedEntries, type Value } from "../../core/values.ts";
import { encodeJson } from "../../hcl/functions/json.ts";
import { decodeYaml } from "../../hcl/functions/yaml-decode.ts";
import { andThen, builtIn, type Call, type Eventually } from "../../hcl/index.ts";
import { access, asBool, asNumber, binary, choose, expand, guardOf, has } from "./operators.ts";
import {
  cel,
  celCall,
  concatenate,
  count,
  Formula,
  findGap,
  isKnown,
  list,
  map,
  needed,
  Residual,
  Stuck,
  settle,
  text,
  typeOf,
} from "./term.ts";

type Translation = (...args: Value[]) => Value;

/** Calls one of OpenTofu's functions: now if its arguments are known, and else as a formula. */
export function callBuiltIn(given: readonly Value[], call: Call): Eventually<Value> {
  const { name } = call;
  const args = given.map((arg) => settle(needed(arg)));
  const [first = null] = args;
  if (isKnown(args) && name !== "sensitive") return builtIn(name)?.(args, call) as Eventually<Value>;
  return name === "jsondecode" || name === "yamldecode"
    ? decode(`from${name.slice(0, 4)}`, first)
    : later(name, ...args);
}

/** A call with an argument that is not known. */
export function later(name: string, ...args: Value[]): Value {
  const structural = field(STRUCTURAL, name);
  if (structural) return structural(...args.map(expand));
  const formula = field(FORMULAS, name);
  if (formula) return formula(...args);
  throw findGap(args) ?? new Stuck(`${name}() of a value that only a run knows has no equivalent`);
}

export function jsonText(value: Value): Value {
  return isKnown(value) ? encodeJson(value) : celCall("tojson", [value], { type: "string", decoded: value });
}

const STRING = cel({ type: "string" });
const BOOL = cel({ type: "bool" });
const LIST = cel({ type: "list" });
const asText = (term: Value): Value => concatenate([term]);
const residual = (term: Value): term is Residual => term instanceof Residual;

/** These only move their arguments' items around, so an item may be residual. */
const STRUCTURAL: Readonly<Record<string, Translation>> = {
  coalesce: (...args) => firstFilled(args, (item) => binary("&&", binary("!=", item, null), binary("!=", item, ""))),
  coalescelist: (...args) => firstFilled(args, (item) => binary(">", later("length", item), Numeral.of(0))),
  concat: (...lists) => (lists.some(residual) ? sum(lists) : lists.flatMap(list)),
  element: (items, index) => access(items, binary("%", index, later("length", items))),
  flatten: (items) => (deepItems(items).some(mayBeList) ? LIST`flatten(${items})` : deepItems(items)),
  format: (pattern, ...args) => format(text(pattern), args),
  formatlist: (pattern, ...args) => {
    const [only] = args;
    if (args.length === 1 && only instanceof Residual) {
      return LIST`${only}.map(item, ${format(text(pattern), [new Formula(["item"], [])])})`;
    }
    if (args.some(mayBeList)) throw new Stuck("formatlist() of several values that only a run knows has no equivalent");
    const round = (index: number): Value[] => args.map((arg) => (isList(arg) ? (arg[index] ?? null) : arg));
    return (args.find(isList) ?? [null]).map((_item, index) => format(text(pattern), round(index)));
  },
  join: (separator, ...lists) => {
    if (lists.some(residual)) return STRING`${sum(lists)}.join(${separator})`;
    return concatenate(lists.flatMap(list).flatMap((item, index) => (index === 0 ? [item] : [separator, item])));
  },
  keys: (entries) => (residual(entries) ? LIST`keys(${entries})` : sortedEntries(map(entries)).map(([key]) => key)),
  lookup: (entries, key, ...fallback) => {
    const [otherwise] = fallback;
    if (otherwise === undefined) return access(entries, key);
    if (residual(entries) || residual(key)) return choose(has(entries, key), access(entries, key), otherwise);
    return Object.hasOwn(map(entries), text(key)) ? access(entries, key) : otherwise;
  },
  merge: (...args) => {
    const maps = args.filter((item) => item !== null);
    if (maps.some(residual)) return celCall("merge", maps, { type: "map" });
    return Object.fromEntries(maps.flatMap((item) => Object.entries(map(item))));
  },
  nonsensitive: (value) => value,
  reverse: (items) => list(items).toReversed(),
  sensitive: (value) => cel({ type: typeOf(value) })`secret(${value})`,
  slice: (items, from, to) => {
    if (residual(items)) {
      return Array.from({ length: count(to) - count(from) }, (_item, index) =>
        access(items, Numeral.of(count(from) + index)),
      );
    }
    if (count(to) > list(items).length) throw new Stuck("the list is shorter than the slice", "error");
    return list(items).slice(count(from), count(to));
  },
  values: (entries) =>
    residual(entries) ? LIST`values(${entries})` : sortedEntries(map(entries)).map(([, item]) => item),
  zipmap: (keys, items) =>
    Object.fromEntries(list(keys).map((key, index) => [text(key), access(items, Numeral.of(index))])),
};

/** OpenTofu's functions in CEL. */
const FORMULAS: Readonly<Record<string, Translation>> = {
  base64encode: (value) => STRING`base64(${value})`,
  compact: (items) => LIST`${items}.filter(item, item != null && item != "")`,
  contains: (items, wanted) => cel({ type: "bool", loose: true })`${wanted} in ${items}`,
  endswith: (value, end) => BOOL`${value}.endsWith(${end})`,
  jsonencode: jsonText,
  length: (value) =>
    isList(value) || isMap(value) ? Numeral.of(Object.keys(value).length) : cel({ type: "number" })`size(${value})`,
  lower: (value) => STRING`${asText(value)}.lowerAscii()`,
  replace: (value, search, replacement) => {
    if (/^(\/.*\/)?$/s.test(text(search)))
      throw new Stuck("replace() by pattern in a value that only a run knows has no equivalent");
    return STRING`${asText(value)}.replace(${search}, ${replacement})`;
  },
  split: (separator, value) => LIST`${value}.split(${separator})`,
  startswith: (value, start) => BOOL`${value}.startsWith(${start})`,
  strcontains: (value, part) => BOOL`${value}.contains(${part})`,
  tobool: asBool,
  tolist: (items) => items,
  tomap: (entries) => entries,
  tonumber: (value) => (typeOf(value) ? asNumber(value) : cel({ type: "number" })`fromjson(string(${value}))`),
  tostring: asText,
  trimprefix: (value, start) =>
    choose(BOOL`${value}.startsWith(${start})`, STRING`${value}.substring(size(${start}))`, value),
  trimspace: (value) => STRING`${value}.trim()`,
  trimsuffix: (value, end) =>
    choose(BOOL`${value}.endsWith(${end})`, STRING`${value}.substring(0, size(${value}) - size(${end}))`, value),
  upper: (value) => STRING`${asText(value)}.upperAscii()`,
};

/** A look-up of a file has that file's text as its shape. YAML covers JSON too. */
function decode(name: string, source: Value): Eventually<Value> {
  const { decoded, shape } = source instanceof Formula ? source.facts : {};
  if (decoded !== undefined) return decoded;
  if (typeof shape !== "string") return celCall(name, [source]);
  return andThen(decodeYaml(shape), (data) => celCall(name, [source], { shape: data, guard: guardOf(source) }));
}

function sum(lists: readonly Value[]): Value {
  const operators = lists.slice(1).map(() => " + ");
  return operators.length === 0
    ? (lists[0] ?? [])
    : new Formula(["", ...operators, ""], lists, { type: "list", loose: true });
}

function mayBeList(term: Value): boolean {
  return residual(term) && (typeOf(term) ?? "list") === "list";
}

function deepItems(term: Value): Value[] {
  return isList(term) ? term.flatMap(deepItems) : [term];
}

function firstFilled([first, ...rest]: readonly Value[], filled: (item: Value) => Value): Value {
  if (first === undefined) throw new Stuck("all the arguments are empty", "error");
  const test = filled(first);
  if (test === false) return firstFilled(rest, filled);
  return test === true || rest.length === 0 ? first : choose(test, first, firstFilled(rest, filled));
}

function format(pattern: string, args: readonly Value[]): Value {
  const pending = [...args];
  const fill = (verb: string): Value => {
    if (verb === "%%") return "%";
    const value = pending.shift() ?? null;
    if (/^%[sdvt]$/.test(verb) && !isList(value) && !isMap(value)) return value;
    if (verb === "%q" && isKnown(value)) return encodeJson(text(value));
    const padded = /^%0(\d+)d$/.exec(verb);
    if (padded && count(value) >= 0) return text(value).padStart(Number(padded[1]), "0");
    throw new Stuck(`format() with ${verb} is not translated`);
  };
  return concatenate(pattern.split(/(%[^A-Za-z%]*[A-Za-z%])/).map((piece, index) => (index % 2 ? fill(piece) : piece)));
}
