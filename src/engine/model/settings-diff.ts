import { canonical } from "../../core/stored-value.ts";
import { field, isMap, type Value, type ValuePath } from "../../core/values.ts";

export interface Difference {
  readonly path: ValuePath;
  /** Undefined where that side has no such key. */
  readonly left: Value | undefined;
  readonly right: Value | undefined;
}

/** Where two values differ. Maps are compared key by key, and anything else whole. */
export function differences(left: Value | undefined, right: Value | undefined, path: ValuePath = []): Difference[] {
  // A missing section, such as `inputs`, is an empty one.
  const [a, b] = [left, right].map((side) => (side === undefined && path.length === 1 ? {} : side));
  if (isMap(a) && isMap(b)) {
    const keys = new Set([...Object.keys(a), ...Object.keys(b)]);
    return [...keys].flatMap((key) => differences(field(a, key), field(b, key), [...path, key]));
  }
  return left !== undefined && right !== undefined && canonical(left) === canonical(right)
    ? []
    : [{ path, left, right }];
}
