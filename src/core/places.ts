import { isList, isMap, type Leaf, reveal, sortedEntries, type Value } from "./values.ts";

/**
 * A place in a value, written as `$.2.0`. Each step is a position in a list, or among a map's sorted keys, so a
 * place can be stored without giving a key away.
 */
export type Place = string;

/** The places of the leaves that pass a test. */
export function placesOf(value: Value, test: (leaf: Leaf) => boolean, here: Place = "$"): Place[] {
  if (!isList(value) && !isMap(value)) return test(value) ? [here] : [];
  const parts = isList(value) ? value : sortedEntries(value).map(([, item]) => item);
  return parts.flatMap((item, index) => placesOf(item, test, `${here}.${index}`));
}

/** Splits a value into what stands at some places, and the rest with null there. Both lose their secret marks. */
export function takeOut(value: Value, places: readonly Place[]): { taken: Value[]; rest: Value } {
  const wanted = new Set(places);
  const taken: Value[] = [];
  const visit = (part: Value, here: Place): Value => {
    if (wanted.has(here)) {
      taken.push(part);
      return null;
    }
    if (isList(part)) return part.map((item, index) => visit(item, `${here}.${index}`));
    if (!isMap(part)) return part;
    return Object.fromEntries(sortedEntries(part).map(([key, item], index) => [key, visit(item, `${here}.${index}`)]));
  };
  return { rest: visit(reveal(value), "$"), taken };
}
