import { distance } from "fastest-levenshtein";

/** Whether a project's name may be a slip of the finger for another: one wrong letter, or two swapped. */
export function isMisspeltProject(a: string, b: string): boolean {
  // `shop2` is the second shop.
  const unnumbered = (name: string): string => name.replace(/[-_]?\d+$/, "");
  if (unnumbered(a) === unnumbered(b)) return false;
  const letters = (name: string): string => [...name].sort().join("");
  return distance(a, b) <= (letters(a) === letters(b) ? 2 : 1);
}

/** A bucket's name is longer, and may hold two slips. `state-1` and `state-2` are two buckets. */
export function isMisspeltBucket(a: string, b: string): boolean {
  const unnumbered = (name: string): string => name.replace(/[-.]\d{1,4}(?=$|[-.])/g, "");
  return distance(a, b) <= 2 && unnumbered(a) !== unnumbered(b);
}

/** Names sorted by how near they are to one. */
export function nearestFirst<T>(items: readonly T[], name: string, nameOf: (item: T) => string): T[] {
  const ranked = items.map((item) => ({ item, edits: distance(name, nameOf(item)) }));
  return ranked.sort((a, b) => a.edits - b.edits).map(({ item }) => item);
}
