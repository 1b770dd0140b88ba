import { isList, isMap, mapEntries, markSecret, Secret, Unknown, type Value } from "../../core/values.ts";
import { textAt } from "../value-at.ts";
import { refOf, typeOf } from "./objects.ts";

/**
 * Rebuilds a value from the top down, taking any replacement that `change` returns. A place is a path that is the same
 * in every version of an object: list items go by name, and all unnamed items share one place.
 */
export function mapPlaces(value: Value, change: (part: Value, place: string) => Value | undefined, place = ""): Value {
  const changed = change(value, place);
  if (changed !== undefined) return changed;
  if (isList(value)) return value.map((item) => mapPlaces(item, change, `${place}[${textAt(item, "name")}]`));
  return isMap(value) ? mapEntries(value, (item, key) => mapPlaces(item, change, `${place}.${key}`)) : value;
}

export function secretPlaces(body: Value): string[] {
  return placesWhere(body, (part) => part instanceof Secret || (part instanceof Unknown && part.secret));
}

export function unknownPlaces(body: Value): string[] {
  return placesWhere(body, (part) => part instanceof Unknown);
}

function placesWhere(body: Value, test: (part: Value) => boolean): string[] {
  const places = new Set<string>();
  mapPlaces(body, (part, place) => void (test(part) && places.add(place)));
  return [...places];
}

/** `kubectl apply` without `--server-side` keeps a copy of the whole manifest here, secrets and all. */
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** Marks the secrets in a live object by their places, so that a secret's previous value is hidden too. */
export function maskObject(object: Value, secrets: readonly string[]): Value {
  const places = new Set([...secrets, `.metadata.annotations.${LAST_APPLIED}`]);
  const isSecret = typeOf(refOf(object)) === "Secret";
  return mapPlaces(object, (part, place) =>
    places.has(place) || (isSecret && place.startsWith(".data.")) ? markSecret(part) : undefined,
  );
}
