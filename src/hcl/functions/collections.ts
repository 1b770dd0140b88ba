import { cached } from "../../core/once.ts";
import { field, isList, isMap, Numeral, Secret, Unknown, type Value, type ValueMap } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { describe, entriesOf, isSet, kindOf, listOf, ofKind } from "../kinds.ts";
import { LIMITS, pastLimit } from "../limits.ts";
import { markedIf, unknownFrom, unwrap } from "../marks.ts";
import { noAttribute, objectOf } from "../operations.ts";
import type { HclFunction } from "../scope.ts";
import { equal, identity, setOf, withoutRepeats } from "../sets.ts";
import { asBool, asList, asMap, asString, convert, type Type, typeOf, uniform, unify } from "../types.ts";
import { define, type FunctionTable } from "./define.ts";
import { characters } from "./strings.ts";

/** A list if the one that the items came from was a list or a set, and else a tuple. */
function like(source: readonly Value[], items: readonly Value[]): readonly Value[] {
  return kindOf(source) === "tuple" ? items : listOf(items);
}

function ordered(items: readonly Value[]): readonly Value[] {
  if (isSet(items)) throw invalid("this needs a list, but has a set", { hint: "use tolist()" });
  return items;
}

function sharedType(values: readonly Value[]): Type {
  const type = unify(values.map(typeOf));
  if (type === undefined) throw invalid("the arguments must all be of one type");
  return type;
}

function coalesce(args: readonly Value[]): Value {
  const type = sharedType(args);
  let secret = false;
  for (const [index, arg] of args.entries()) {
    if (arg instanceof Unknown) return markedIf(secret, unknownFrom(args.slice(index)));
    secret ||= arg instanceof Secret;
    if (unwrap(arg) !== null && unwrap(arg) !== "") return markedIf(secret, convert(arg, type));
  }
  throw invalid("all the arguments are null or empty");
}

function concat(lists: readonly (readonly Value[])[]): Value {
  const items = lists.flatMap(ordered);
  const type = lists.every((list) => kindOf(list) === "list") ? unify(items.map(typeOf)) : undefined;
  return type === undefined ? items : listOf(items.map((item) => convert(item, type)));
}

function flatten(items: readonly Value[]): Value {
  let secret = false;
  const spread = (item: Value): readonly Value[] => {
    const inner = unwrap(item);
    secret ||= isList(inner) && item instanceof Secret;
    return isList(inner) ? inner.flatMap(spread) : [item];
  };
  const flat = spread(items);
  // An unknown item may turn out to be a list.
  return markedIf(secret, flat.some((item) => item instanceof Unknown) ? unknownFrom(flat) : flat);
}

function length(value: Value): Numeral {
  if (typeof value === "string") return Numeral.of(characters(value).length);
  if (isList(value) || isMap(value)) return Numeral.of(Object.keys(value).length);
  throw invalid(`this needs a string, a list or a map, but has ${describe(value)}`);
}

function lookup(map: ValueMap, key: string, fallback: Value | undefined): Value {
  const found = field(map, key);
  if (found !== undefined) return found;
  if (fallback === undefined) throw noAttribute(key, Object.keys(map));
  const type = typeOf(map);
  return typeof type === "object" && "of" in type && type.of === "string" ? convert(fallback, "string") : fallback;
}

function merge(args: readonly Value[]): Value {
  const maps = args.filter((arg) => arg !== null).map(asMap);
  const merged = Object.fromEntries(maps.flatMap((map) => Object.entries(map)));
  const stays = maps.length > 0 && maps.length === args.length && maps.every((map) => kindOf(map) === "map");
  const typed = stays && new Set(Object.values(merged).map((item) => describe(unwrap(item)))).size <= 1;
  return ofKind(typed ? "map" : "object", merged);
}

/** An operation on sets, whose items are first given one type. */
function ofSets(keep: (inEach: readonly boolean[]) => boolean): (lists: readonly (readonly Value[])[]) => Value {
  return (lists) => {
    const type = sharedType(lists.flat());
    const sets = lists.map((list) => list.map((item) => convert(item, type)));
    const members = sets.map((set) => new Set(set.map(identity)));
    return setOf(sets.flat().filter((item) => keep(members.map((set) => set.has(identity(item))))));
  };
}

function product(lists: readonly (readonly Value[])[]): Value {
  if (lists.reduce((size, list) => size * list.length, lists.length) > LIMITS.items) throw pastLimit("items");
  const rows = lists
    .map(uniform)
    .reduce<Value[][]>((heads, list) => heads.flatMap((head) => list.map((item) => [...head, item])), [[]]);
  return lists.some(isSet) ? setOf(rows) : listOf(rows);
}

function transpose(map: ValueMap): Value {
  const keysOf = new Map<string, string[]>();
  for (const [key, items] of entriesOf(map)) {
    for (const item of asList(items)) cached(keysOf, asString(item), () => []).push(key);
  }
  return ofKind("map", Object.fromEntries([...keysOf].map(([item, keys]) => [item, listOf(keys)])));
}

function truths(decide: (items: boolean[]) => boolean): HclFunction {
  return define(["list"], ([items]) => decide(items.map((item) => item !== null && asBool(item))));
}

export const COLLECTION_FUNCTIONS: FunctionTable = {
  alltrue: truths((items) => items.every(Boolean)),
  anytrue: truths((items) => items.some(Boolean)),
  chunklist: define(["items", "int"], ([given, size]) => {
    if (size < 0) throw invalid("the size can't be negative");
    const [items, step] = [uniform(given), size || given.length || 1];
    const chunk = (_: unknown, index: number): Value => listOf(items.slice(index * step, (index + 1) * step));
    return listOf(Array.from({ length: Math.ceil(items.length / step) }, chunk));
  }),
  coalesce: define(["...raw"], coalesce),
  coalescelist: define(["...outer"], (args) => {
    const found = args.map((arg) => (arg === null ? [] : ordered(asList(arg)))).find((list) => list.length > 0);
    if (found === undefined) throw invalid("all the arguments are null or empty");
    return found;
  }),
  compact: define(["list"], ([items]) => listOf(items.filter((item) => item !== null && item !== "").map(asString))),
  concat: define(["items", "...items"], concat),
  contains: define(["list", "any"], ([items, wanted]) => items.some((item) => equal(item, wanted))),
  distinct: define(["list"], ([items]) => listOf(withoutRepeats(uniform(items)))),
  element: define(["items", "int"], ([items, index]) => {
    if (items.length === 0) throw invalid("the list is empty");
    return ordered(items).at(index % items.length) as Value;
  }),
  flatten: define(["items"], ([items]) => flatten(items)),
  index: define(["list", "any"], ([items, wanted]) => {
    const index = ordered(items).findIndex((item) => equal(item, wanted));
    if (index < 0) throw invalid("the list has no such item");
    return Numeral.of(index);
  }),
  keys: define(["entries"], ([map]) => {
    const keys = entriesOf(map).map(([key]) => key);
    return kindOf(map) === "map" ? listOf(keys) : keys;
  }),
  length: define(["outer"], ([value]) => length(value)),
  lookup: define(["entries", "string", "raw?"], ([map, key, fallback]) => lookup(map, key, fallback)),
  matchkeys: define(["items", "list", "list"], ([items, keys, search]) => {
    if (items.length !== keys.length) throw invalid("there must be as many keys as values");
    const type = sharedType([...keys, ...search]);
    const wanted = new Set(search.map((key) => identity(convert(key, type))));
    return listOf(uniform(items).filter((_, index) => wanted.has(identity(convert(keys[index] as Value, type)))));
  }),
  merge: define(["...outer"], merge),
  one: define(["items"], ([items]) => {
    if (items.length > 1) throw invalid("the list has more than one item");
    return items[0] ?? null;
  }),
  reverse: define(["items"], ([items]) => like(items, items.toReversed())),
  setintersection: define(
    ["list", "...list"],
    ofSets((inEach) => inEach.every(Boolean)),
  ),
  setproduct: define(["list", "list", "...list"], product),
  setsubtract: define(
    ["list", "list"],
    ofSets((inEach) => !inEach[1]),
  ),
  setunion: define(
    ["list", "...list"],
    ofSets(() => true),
  ),
  slice: define(["items", "int", "int"], ([items, start, end]) => {
    if (start < 0 || start > end || end > items.length) throw invalid("the indexes must be in order and in the list");
    return like(items, ordered(items).slice(start, end));
  }),
  transpose: define(["map"], ([map]) => transpose(map)),
  values: define(["entries"], ([map]) => {
    const items = entriesOf(map).map(([, item]) => item);
    return kindOf(map) === "map" ? listOf(items) : items;
  }),
  zipmap: define(["strings", "items"], ([keys, items]) => {
    if (keys.length !== ordered(items).length) throw invalid("there must be as many keys as values");
    return ofKind(kindOf(items) === "list" ? "map" : "object", asMap(objectOf(keys, items)));
  }),
};
