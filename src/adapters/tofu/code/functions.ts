import { posix } from "node:path";
import { field } from "../../../core/values.ts";
import {
  ANCHOR,
  ANYTHING,
  type Collection,
  concatenate,
  elementsAt,
  elementsAtAny,
  exactly,
  type Guess,
  type Guesses,
  guarded,
  HOLE,
  isCollection,
  isIndex,
  keysOf,
  ROOT,
  textsOf,
  wildcardsAsHoles,
  withoutAnchors,
} from "./guesses.ts";

type Implementation = (...args: Guesses[]) => Guesses;

const MOST_NESTING = 8;
const CONVERSIONS = ["tostring", "tolist", "tomap", "sensitive", "nonsensitive", "pathexpand"];
const REORDERINGS = ["concat", "compact", "distinct", "sort", "reverse", "values", "coalescelist", "setunion"];
const same: Implementation = (first = ANYTHING) => first;
const reordered: Implementation = (...args) => bagOf(() => elementsAt(args.flat(), HOLE));

/** A function of one text, whose other arguments must be certain. */
function onText(change: (text: string, ...rest: string[]) => string): Implementation {
  return (first = ANYTHING, ...rest) => {
    const others = rest.flatMap((guesses) => exactly(guesses) ?? []).map(withoutAnchors);
    return others.length < rest.length ? ANYTHING : textsOf(first).map((text) => change(text, ...others));
  };
}

/** The arguments up to the first that is sure to be taken. */
function firstOf(usable: (guess: Guess) => boolean): Implementation {
  return (...args) => {
    const sure = args.findIndex((all) => all.length > 0 && all.every((guess) => usable(guess) && guess !== HOLE));
    return (sure === -1 ? args : args.slice(0, sure + 1)).flat().filter(usable);
  };
}

/** A list of unknown length and order. */
function bagOf(elements: () => Guesses): Guesses {
  const known = new Map<string, Guesses>();
  return [{ entries: [[HOLE, () => guarded(known, HOLE, ANYTHING, elements)]] }];
}

function flattened(guesses: Guesses, depth = MOST_NESTING): Guesses {
  // Code that refers to itself makes a list that holds itself.
  if (depth === 0) return ANYTHING;
  const isList = (guess: Guess): boolean => isCollection(guess) && guess.entries.every(([key]) => isIndex(key));
  return guesses.flatMap((guess) => (isList(guess) ? flattened(elementsAt([guess], HOLE), depth - 1) : [guess]));
}

/** The functions that paths, commands and module sources are commonly made with. */
const FUNCTIONS: Readonly<Record<string, Implementation>> = {
  ...Object.fromEntries(CONVERSIONS.map((name) => [name, same])),
  ...Object.fromEntries(REORDERINGS.map((name) => [name, reordered])),
  ...Object.fromEntries(
    ["concat", "compact", "distinct", "sort", "reverse", "values", "coalescelist", "setunion"].map((name) => [
      name,
      (...args: Guesses[]) => bagOf(() => elementsAt(args.flat(), HOLE)),
    ]),
  ),
  abspath: onText((text) => {
    const path = withoutAnchors(text);
    return ["/", "~", ROOT, HOLE].some((start) => path.startsWith(start)) ? text : `${ANCHOR}${ROOT}/${path}`;
  }),
  dirname: onText((path) => (/\/\w[\w.-]*$/.test(path) ? posix.dirname(path) : `${path}/..`)),
  lower: onText((text) => text.toLowerCase()),
  upper: onText((text) => text.toUpperCase()),
  trimspace: onText((text) => text.trim()),
  chomp: onText((text) => text.replace(/[\r\n]+$/, "")),
  trimprefix: onText((text, start = "") => (text.startsWith(start) ? text.slice(start.length) : text)),
  trimsuffix: onText((text, end = "") => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  replace: onText((text, from = "", to = "") => (/^\/.+\/$/.test(from) ? HOLE : text.split(from).join(to))),
  try: firstOf(() => true),
  coalesce: firstOf((guess) => guess !== null && guess !== ""),
  one: (list = ANYTHING) => elementsAt(list, HOLE),
  element: (list = ANYTHING) => elementsAt(list, HOLE),
  keys: (map = ANYTHING) => bagOf(() => keysOf(map)),
  flatten: (list = ANYTHING) => bagOf(() => flattened(list)),
  toset: (list = ANYTHING) => [{ entries: textsOf(elementsAt(list, HOLE)).map((text) => [text, () => [text]]) }],
  fileset: (_folder, glob = ANYTHING) => [
    { entries: textsOf(glob).map((text) => [wildcardsAsHoles(text), () => [wildcardsAsHoles(text)]]) },
  ],
  lookup: (map = ANYTHING, key = ANYTHING, fallback = []) => {
    const found = elementsAtAny(map, textsOf(key));
    return exactly(key) !== undefined && exactly(found) !== undefined ? found : [...found, ...fallback];
  },
  merge: (...maps) => {
    const entries = maps.flat().flatMap((map) => (isCollection(map) ? map.entries : [[HOLE, () => ANYTHING] as const]));
    const certain = maps.every((guesses) => guesses.length === 1);
    return [{ entries: certain ? entries.filter(isLastOfItsKey) : entries }];
  },
  format: (template = ANYTHING, ...values) =>
    textsOf(template).flatMap((text) => {
      const argument = (index: number): string[] => textsOf(values[index] ?? ANYTHING);
      return concatenate(text.split(/%[sdvq]/).flatMap((piece, at) => (at ? [argument(at - 1), [piece]] : [[piece]])));
    }),
  join: (separator = ANYTHING, list = ANYTHING) =>
    list.flatMap((guess) => {
      if (!isCollection(guess)) return ANYTHING;
      const items = guess.entries.map(([, value]) => textsOf(value()));
      const between = textsOf(separator);
      // Where the order is not known, each element stands alone among holes.
      if (guess.entries.some(([key]) => key === HOLE)) {
        return concatenate([[HOLE], between, items.flat(), between, [HOLE]]);
      }
      return concatenate(items.flatMap((texts, at) => (at ? [between, texts] : [texts])));
    }),
};

function isLastOfItsKey([key]: Collection["entries"][number], at: number, all: Collection["entries"]): boolean {
  return key.includes(HOLE) || all.findLastIndex(([other]) => other === key) === at;
}

/** What a call may give. The arguments are worked out only for a function that is known. */
export function callFunction(name: string, args: () => Guesses[], rootDir: string): Guesses {
  if (name === "basename") {
    return onText((path) => {
      const last = posix.basename(posix.normalize(withoutAnchors(path).replace(ROOT, rootDir)));
      return last.includes(HOLE) ? HOLE : last;
    })(...args());
  }
  return field(FUNCTIONS, name)?.(...args()) ?? ANYTHING;
}
