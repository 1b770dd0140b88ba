import { stringifyJson } from "../../core/json.ts";
import { isList, isMap, reveal, type Value, type ValueMap } from "../../core/values.ts";
import type { Manifest } from "../kubernetes/objects.ts";
import { valueAt } from "../value-at.ts";
import { mergeKeyOf } from "./client-side.ts";

/** Charts write these where a controller or a hook will put the real certificate. */
const STAND_IN_BUNDLES = ["", "Cg=="];

/**
 * The fields that a manifest sets, in the API's FieldsV1 form. Drift is a change to one of them. The server's own
 * record won't do: after a client-side upgrade it holds every default too, and another program may have made the release.
 */
export function fieldsSetBy({ ref, body }: Manifest): ValueMap {
  const fieldsOf = (value: Value, name: string): ValueMap | undefined => {
    if (value === null || (name === "caBundle" && STAND_IN_BUNDLES.includes(value as string))) return undefined;
    const key = isList(value) ? mergeKeyOf(ref, name, value) : undefined;
    let members: (readonly [string, ValueMap | undefined])[];
    if (isMap(value)) members = Object.entries(value).map(([inner, item]) => [`f:${inner}`, fieldsOf(item, inner)]);
    else if (isList(value) && key !== undefined) {
      members = value.map((item) => [`k:${stringifyJson({ [key]: valueAt(item, key) ?? null })}`, fieldsOf(item, "")]);
    } else return {};
    const set = members.flatMap(([member, fields]) => (fields ? [[member, fields] as const] : []));
    // An empty set would stand for all that the field holds.
    return set.length > 0 ? Object.fromEntries(set) : undefined;
  };
  return fieldsOf(reveal(body), "") ?? {};
}
