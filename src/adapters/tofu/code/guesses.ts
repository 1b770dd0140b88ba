import { cached, once } from "../../../core/once.ts";
import { isList, isMap, Secret, textOf, type Value } from "../../../core/values.ts";

/** A character that stands for an unknown part of a text. */
export const HOLE = "\u0000";
/** A character that marks where `path.module` or a similar path starts. It adds nothing to the text. */
export const ANCHOR = "\u0001";
/** A character that stands for the root module's absolute path, which must not be parsed as shell text. */
export const ROOT = "\u0002";
const MOST_GUESSES = 64;

/** One possible value of an expression. Numbers and booleans are kept as text. */
export type Guess = string | null | Collection;

/** A list, a set, a map or an object. Its elements are worked out on demand. */
export interface Collection {
  readonly entries: readonly (readonly [key: string, value: () => Guesses])[];
}

/** Every possible value of an expression. It is empty if the expression fails, as on a missing key. */
export type Guesses = readonly Guess[];

export const ANYTHING: Guesses = [HOLE];

export function isCollection(guess: Guess): guess is Collection {
  return typeof guess === "object" && guess !== null;
}

export function guessOf(value: Value): Guess {
  if (value instanceof Secret) return guessOf(value.reveal());
  if (!isList(value) && !isMap(value)) return value === null ? null : (textOf(value) ?? HOLE);
  return { entries: Object.entries(value).map(([key, item]) => [key, once(() => [guessOf(item)])]) };
}

export function listOf(items: readonly (() => Guesses)[]): Collection {
  return { entries: items.map((item, index) => [String(index), item]) };
}

export function distinct(guesses: Guesses): Guesses {
  const all = [...new Set(guesses)];
  return all.length > MOST_GUESSES ? [...all.slice(0, MOST_GUESSES - 1), HOLE] : all;
}

/** The elements at a key. A key with a hole in it may be any. */
export function elementsAt(guesses: Guesses, key: string): Guesses {
  const found = guesses.flatMap((guess) => {
    if (!isCollection(guess)) return guess === null ? [] : key === HOLE ? [guess] : ANYTHING;
    const fitting = guess.entries.filter(([own]) => own === key || own.includes(HOLE) || key.includes(HOLE));
    // The entries of a `for` expression share one value.
    return [...new Set(fitting.map(([, value]) => value))].flatMap((value) => value());
  });
  return distinct(found);
}

/** The elements at any of some keys. */
export function elementsAtAny(guesses: Guesses, keys: readonly string[]): Guesses {
  const open = keys.find((key) => key.includes(HOLE));
  return (open === undefined ? keys : [open]).flatMap((key) => elementsAt(guesses, key));
}

export function keysOf(guesses: Guesses): Guesses {
  return distinct(guesses.flatMap((guess) => (isCollection(guess) ? guess.entries.map(([key]) => key) : ANYTHING)));
}

/** The guesses as texts. A collection counts as an unknown text. */
export function textsOf(guesses: Guesses): string[] {
  const texts = guesses.flatMap((guess) => (isCollection(guess) ? HOLE : (guess ?? [])));
  return guesses.length === 0 ? [HOLE] : texts;
}

/** Every text in the guesses, at any depth, with the key that it stands under. */
export function leavesOf(guesses: Guesses, name: string, seen = new Set<Collection>()): [name: string, text: string][] {
  return guesses.flatMap((guess): [string, string][] => {
    if (!isCollection(guess)) return guess === null ? [] : [[name, guess]];
    if (seen.has(guess)) return [];
    seen.add(guess);
    return guess.entries.flatMap(([key, value]) => leavesOf(value(), isIndex(key) ? name : key, seen));
  });
}

/** Whether a key is, or may be, a place in a list. */
export function isIndex(key: string): boolean {
  return key === HOLE || /^\d+$/.test(key);
}

/** Each way to take one text from every list, joined. */
export function concatenate(lists: readonly (readonly string[])[]): string[] {
  return lists.reduce<string[]>(
    (texts, list) => textsOf(distinct(texts.flatMap((start) => list.map((end) => start + end)))),
    [""],
  );
}

/** The one text, if it is certain. */
export function exactly(guesses: Guesses): string | undefined {
  const [only] = guesses;
  return guesses.length === 1 && typeof only === "string" && !only.includes(HOLE) ? only : undefined;
}

export function withoutAnchors(text: string): string {
  return text.replaceAll(ANCHOR, "");
}

/** A glob or a shell's pattern, with a hole for each wildcard. */
export function wildcardsAsHoles(glob: string): string {
  return glob.replace(/\*\*\/\**|\*+|\?|\{[^{}]*,[^{}]*\}|\[[^\]]+\]/g, HOLE);
}

/** Matches what a path with holes may be, and what lies below that. */
export function patternOf(path: string, hole: "one name" | "any path"): RegExp {
  const pieces = path.split(HOLE).map((piece) => piece.replace(/[^\w/]/g, "\\$&"));
  return new RegExp(`^${pieces.join(hole === "one name" ? "[^/]*" : ".*")}(/|$)`, "s");
}

/** Like `cached`, but code that refers to itself gets `meanwhile` while the real value is being worked out. */
export function guarded<K, V>(known: Map<K, V>, key: K, meanwhile: V, compute: () => V): V {
  return cached(known, key, () => {
    known.set(key, meanwhile);
    return compute();
  });
}
