/** The values that flow between config, tools and reports. Any leaf may be unknown or secret. */
export type Value = null | boolean | string | Numeral | Unknown | Secret | readonly Value[] | ValueMap;

/** Keys are users' text (`__proto__` too): build maps with `Object.fromEntries` and read them with `field`. */
export interface ValueMap {
  readonly [key: string]: Value;
}

/** An exact number. It never passes through a double on its way from a file to a tool. */
export class Numeral {
  constructor(
    /** The number in JSON's grammar. */
    readonly json: string,
    /** As it was typed (`1.10`, `012345678901`), for wherever a string is wanted. */
    readonly text: string = json,
  ) {}

  static of(value: number | bigint): Numeral {
    return new Numeral(String(value));
  }
}

/** A value that only an apply will produce. */
export class Unknown {
  constructor(
    /**
     * The outputs that it waits for, such as `dev/network.vpc_id`. Adapters leave it empty, and the engine fills it in.
     */
    readonly waitsFor: readonly string[] = [],
    readonly secret: boolean = false,
  ) {}
}

export const SECRET_TEXT = "(secret)";
export const UNKNOWN_TEXT = "(known after apply)";

/** A known value that must not be shown. Its content is private, so printing or serialising it leaks nothing. */
export class Secret {
  readonly #content: Value;

  /** Use `markSecret`, which keeps unknown and secret values out of the content. */
  constructor(content: Value) {
    this.#content = content;
  }

  reveal(): Value {
    return this.#content;
  }

  toString(): string {
    return SECRET_TEXT;
  }

  toJSON(): string {
    return SECRET_TEXT;
  }
}

export function isList(value: Value | undefined): value is readonly Value[] {
  return Array.isArray(value);
}

export function isMap(value: Value | undefined): value is ValueMap {
  if (typeof value !== "object" || value === null || isList(value)) return false;
  return !(value instanceof Numeral || value instanceof Unknown || value instanceof Secret);
}

/** A map's own entry, never something inherited from `Object.prototype`. */
export function field<T>(map: { readonly [key: string]: T }, key: string): T | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

export function mapEntries<T, U>(
  map: { readonly [key: string]: T },
  change: (value: T, key: string) => U,
): Record<string, U> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value, key)]));
}

/** By UTF-16 code unit, in every locale: stored digests depend on this order. */
export function sortedEntries<T>(map: { readonly [key: string]: T }): [string, T][] {
  return Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
}

export type Leaf = Exclude<Value, readonly Value[] | ValueMap>;
export type ValuePath = readonly (string | number)[];

/** Rebuilds a value with each leaf changed. A secret is one leaf, whatever it holds. */
export function mapLeaves(value: Value, change: (leaf: Leaf, path: ValuePath) => Value, path: ValuePath = []): Value {
  if (isList(value)) return value.map((item, index) => mapLeaves(item, change, [...path, index]));
  if (isMap(value)) return mapEntries(value, (item, key) => mapLeaves(item, change, [...path, key]));
  return change(value, path);
}

export function someLeaf(value: Value, test: (leaf: Leaf) => boolean): boolean {
  if (isList(value)) return value.some((item) => someLeaf(item, test));
  if (isMap(value)) return Object.values(value).some((item) => someLeaf(item, test));
  return test(value);
}

export function leaves(value: Value): Leaf[] {
  const found: Leaf[] = [];
  someLeaf(value, (leaf) => found.push(leaf) < 0);
  return found;
}

/** The path of each leaf that passes a test. */
export function pathsWhere(value: Value, test: (leaf: Leaf) => boolean): ValuePath[] {
  const paths: ValuePath[] = [];
  mapLeaves(value, (leaf, path) => test(leaf) && paths.push(path) > 0);
  return paths;
}

export function secretPaths(value: Value): ValuePath[] {
  return pathsWhere(value, (leaf) => leaf instanceof Secret);
}

export function hasUnknown(value: Value): boolean {
  return someLeaf(value, (leaf) => leaf instanceof Unknown);
}

export function hasSecret(value: Value): boolean {
  return someLeaf(value, (leaf) => leaf instanceof Secret || (leaf instanceof Unknown && leaf.secret));
}

/** Every output that the unknown leaves of a value wait for, sorted. */
export function waitsFor(value: Value): string[] {
  return [...new Set(leaves(value).flatMap((leaf) => (leaf instanceof Unknown ? leaf.waitsFor : [])))].sort();
}

/** Makes all of a value secret. A known map is hidden whole, keys too; one with unknown leaves keeps its shape. */
export function markSecret(value: Value): Value {
  if (value instanceof Unknown) return new Unknown(value.waitsFor, true);
  if (!hasUnknown(value)) return new Secret(reveal(value));
  return isList(value) ? value.map(markSecret) : mapEntries(value as ValueMap, markSecret);
}

/** The same value with no secret mark on it, for a tool's private input file or `output --reveal`. */
export function reveal(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (leaf instanceof Secret) return leaf.reveal();
    return leaf instanceof Unknown ? new Unknown(leaf.waitsFor) : leaf;
  });
}

/** The same value with a placeholder for each secret and unknown leaf, fit to show. */
export function redact(value: Value): Value {
  return mapLeaves(value, (leaf) => {
    if (leaf instanceof Secret) return SECRET_TEXT;
    return leaf instanceof Unknown ? UNKNOWN_TEXT : leaf;
  });
}

/** A scalar where a string is wanted, secret or not. Null, lists, maps and unknown values have no text. */
export function textOf(value: Value | undefined): string | undefined {
  if (value instanceof Secret) return textOf(value.reveal());
  if (value instanceof Numeral) return value.text;
  return typeof value === "string" || typeof value === "boolean" ? String(value) : undefined;
}

/** `tags.env`, `ports[0]`, `labels["app.kubernetes.io/name"]`. */
export function formatPath(path: ValuePath): string {
  return path
    .map((step, index) => {
      if (typeof step === "number" || !/^[\w-]+$/.test(step)) return `[${JSON.stringify(step)}]`;
      return index === 0 ? step : `.${step}`;
    })
    .join("");
}

/** The part of a value at a path. A part of a secret is secret. */
export function partAt(value: Value | undefined, [step, ...rest]: ValuePath): Value | undefined {
  if (value === undefined || step === undefined) return value;
  if (value instanceof Secret) {
    const part = partAt(value.reveal(), [step, ...rest]);
    return part === undefined ? undefined : new Secret(part);
  }
  if (isList(value)) return partAt(typeof step === "number" ? value[step] : undefined, rest);
  return partAt(isMap(value) ? field(value, String(step)) : undefined, rest);
}

/** The entries of a map that have no unknown leaf. */
export function knownEntries(map: Value | undefined): ValueMap {
  return isMap(map) ? Object.fromEntries(Object.entries(map).filter(([, value]) => !hasUnknown(value))) : {};
}

/** A map of texts, some of them secret, as environment variables. */
export function asEnv(variables: ValueMap): Record<string, string | undefined> {
  return mapEntries(variables, textOf);
}
