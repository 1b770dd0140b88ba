import { groupBy } from "../../core/group-by.ts";
import { isMap, type Value, type ValueMap } from "../../core/values.ts";
import { covers, type Instance, widestForm } from "./generalize.ts";

/** Something whose settings must come out right: a stack or an environment. */
export class Subject {
  /** The leaves of its settings, by their paths as JSON. */
  readonly wanted: ReadonlyMap<string, Value>;
  /** The leaves that what is written so far gives it. */
  readonly inherited = new Map<string, Value>();

  constructor(
    /** Its environment's folders. */
    readonly folders: readonly string[],
    settings: ValueMap,
    readonly names: Instance["names"],
  ) {
    this.wanted = new Map(leavesOf(settings, []));
  }

  instance(path: string): Instance {
    return { value: this.wanted.get(path) ?? null, names: this.names };
  }

  isRight(path: string): boolean {
    const form = this.inherited.get(path);
    return form !== undefined && this.wanted.has(path) && covers(form, this.instance(path));
  }
}

function leavesOf(settings: ValueMap, path: readonly string[]): [string, Value][] {
  return Object.entries(settings).flatMap(([key, value]) =>
    isMap(value) && Object.keys(value).length > 0
      ? leavesOf(value, [...path, key])
      : [[JSON.stringify([...path, key]), value]],
  );
}

/** Calls `visit` for a folder and then for each below it, with the subjects under each. */
export function descend<S extends Subject>(
  subjects: readonly S[],
  depth: number,
  visit: (folder: readonly string[], subjects: readonly S[]) => void,
): void {
  visit(subjects[0]?.folders.slice(0, depth) ?? [], subjects);
  const deeper = subjects.filter(({ folders }) => folders.length > depth);
  for (const group of groupBy(deeper, ({ folders }) => folders[depth] ?? "").values()) descend(group, depth + 1, visit);
}

/** The deepest folder that all the subjects are in. */
export function commonFolder(subjects: readonly Subject[]): readonly string[] {
  const first = subjects[0]?.folders ?? [];
  const split = first.findIndex((name, index) => subjects.some(({ folders }) => folders[index] !== name));
  return split < 0 ? first : first.slice(0, split);
}

/** Every path that any of the subjects has, in the order first met. */
export function pathsOf(subjects: readonly Subject[]): string[] {
  return [...new Set(subjects.flatMap(({ wanted }) => [...wanted.keys()]))];
}

/**
 * The form to write once for all these subjects, if that saves writing: it must put at least two more of them
 * right than are so already, and suit the share of them given.
 */
export function sharedForm(subjects: readonly Subject[], path: string, share: number): Value | undefined {
  const holders = subjects.filter(({ wanted }) => wanted.has(path));
  const least = Math.max(subjects.filter((subject) => subject.isRight(path)).length + 2, subjects.length * share);
  if (holders.length < least) return undefined;
  const { form, covered } = widestForm(holders.map((subject) => subject.instance(path)));
  return covered >= least ? form : undefined;
}

/** The shared forms of the paths that all the subjects have. */
export function sharedForms(subjects: readonly Subject[], share: number): Map<string, Value> {
  const paths = pathsOf(subjects).filter((path) => subjects.every(({ wanted }) => wanted.has(path)));
  const forms = paths.map((path) => [path, sharedForm(subjects, path, share)] as const);
  return new Map(forms.filter((entry): entry is [string, Value] => entry[1] !== undefined));
}
