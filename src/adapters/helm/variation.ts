import { canonical } from "../../core/stored-value.ts";
import {
  formatPath,
  type Leaf,
  mapLeaves,
  markSecret,
  pathsWhere,
  Secret,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../../core/values.ts";
import { mapAt, valueAt } from "../value-at.ts";
import type { ChartObject } from "./objects.ts";

// Helm can't say where a field's value comes from. So a chart is rendered again with one thing changed, and the fields
// that differ are the ones that depend on it.

/** A question about one field of one object of a render. */
export type FieldTest = (key: string, path: ValuePath, leaf?: Leaf) => boolean;

export function fieldName(key: string, path: ValuePath): string {
  return `${key} ${formatPath(path)}`;
}

function bodiesOf(objects: readonly ChartObject[]): Map<string, ValueMap> {
  return new Map(objects.map(({ key, body }) => [key, body]));
}

/** Whether two renders differ in a field. An object that one of them lacks differs in every field. */
export function differing(one: readonly ChartObject[], other: readonly ChartObject[]): FieldTest {
  const [these, those] = [bodiesOf(one), bodiesOf(other)];
  return (key, path) => {
    const [here = null, there = null] = [valueAt(these.get(key), ...path), valueAt(those.get(key), ...path)];
    return here !== there && canonical(here) !== canonical(there);
  };
}

/** The fields in which two renders differ. An object that differs only in an empty map or list has the empty path. */
export function differences(
  one: readonly ChartObject[],
  other: readonly ChartObject[],
): { object: ChartObject; path: ValuePath }[] {
  const differs = differing(one, other);
  const changed = [...one, ...other].filter(({ key }) => differs(key, []));
  const fields = changed.flatMap((object) =>
    pathsWhere(object.body, () => true).flatMap((path) => (differs(object.key, path) ? [{ object, path }] : [])),
  );
  const explained = new Set(fields.map(({ object }) => object.key));
  return [...fields, ...changed.filter(({ key }) => !explained.has(key)).map((object) => ({ object, path: [] }))];
}

function isIdentity([first, second]: ValuePath): boolean {
  return (
    first === "apiVersion" ||
    first === "kind" ||
    (first === "metadata" && (second === "name" || second === "namespace"))
  );
}

export function withSecrets(objects: readonly ChartObject[], isSecret: FieldTest): ChartObject[] {
  return objects.map((object) => {
    const mark = (leaf: Leaf, path: ValuePath): Value =>
      leaf instanceof Secret || leaf === null || isIdentity(path) || !isSecret(object.key, path, leaf)
        ? leaf
        : markSecret(leaf);
    return { ...object, body: mapAt(mapLeaves(object.body, mark)) };
  });
}

/** Notes the fields that differ in every render. They are secret too, as most such fields are passwords or keys. */
export function withRandomFields(objects: readonly ChartObject[], varies: FieldTest): ChartObject[] {
  return withSecrets(objects, varies).map((object) => {
    const random = pathsWhere(object.body, () => true).filter((path) => varies(object.key, path));
    return random.length > 0 ? { ...object, random } : object;
  });
}

export function isRandom({ random = [] }: Pick<ChartObject, "random">, path: ValuePath): boolean {
  return random.some((other) => other.length === path.length && other.every((step, index) => step === path[index]));
}

/** What a plan can promise of an object. */
export function foreseenBody(object: Pick<ChartObject, "body" | "random">): ValueMap {
  return mapAt(
    mapLeaves(object.body, (leaf, path) => (isRandom(object, path) ? new Unknown([], leaf instanceof Secret) : leaf)),
  );
}
