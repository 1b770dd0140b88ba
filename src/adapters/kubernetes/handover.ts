import { isList, isMap, type Value, type ValueMap } from "../../core/values.ts";
import { listAt, mapAt, textAt, valueAt, without } from "../value-at.ts";
import { isApplicationBy } from "./ownership.ts";

/** One line of a validation error, about a field that another field rules out. */
const EXCLUDED_FIELD =
  /(?:^\* |is invalid: )([\w.[\]]+): (?:Forbidden|Invalid value): .*(?:may not be specified when|may not specify more than 1|only allowed for|may only be used when)/;
const OLD_VERSION = /field not declared in schema|request to convert CR to an invalid group\/version/;

/** A change to `managedFields` that lets a refused apply through. It changes no value. */
interface Handover {
  readonly managedFields: readonly Value[];
  /** The fields that the apply will then remove, as `spec.strategy.rollingUpdate`. */
  readonly removes: readonly string[];
}

/** A path in an object. An item of a list is identified by its name. */
type FieldPath = readonly (string | { readonly name: string })[];

/**
 * Server-side apply refuses two changes that a client-side apply makes. It can't remove a field that it never set,
 * such as the default `rollingUpdate` that `Recreate` rules out. And it reads the object in every API version that
 * a manager has used, which fails once the object has a field that one of them lacks.
 */
export function handoverFor(refusal: string, body: ValueMap, live: ValueMap, manager: string): Handover | undefined {
  const apiVersion = textAt(body, "apiVersion");
  const entries = listAt(live, "metadata", "managedFields").map((entry) => mapAt(entry));
  if (OLD_VERSION.test(refusal) && !refusal.includes("failed to create typed patch object")) {
    if (entries.every((entry) => entry.apiVersion === apiVersion)) return undefined;
    // Every entry must move. If one stays behind, the server drops them all.
    return { managedFields: entries.map((entry) => ({ ...entry, apiVersion })), removes: [] };
  }

  const causes = refusal.split("\n").filter((line) => /^\* |is invalid: \S/.test(line));
  const leftovers = causes.map((cause) => leftoversAt(EXCLUDED_FIELD.exec(cause)?.[1], body, live));
  if (causes.length === 0 || leftovers.some((found) => found.length === 0)) return undefined;
  const fieldPaths = leftovers.flat();
  const isOurs = (entry: Value): boolean => isApplicationBy(entry, manager);
  const fresh = { manager, operation: "Apply", apiVersion, fieldsType: "FieldsV1" };
  return {
    managedFields: (entries.some(isOurs) ? entries : [...entries, fresh]).map((entry: ValueMap) => ({
      ...entry,
      fieldsV1: fieldPaths.map(keysOf).reduce(isOurs(entry) ? withField : withoutField, mapAt(entry, "fieldsV1")),
    })),
    removes: fieldPaths.map((fieldPath) =>
      fieldPath
        .map((step, index) => (typeof step !== "string" ? `[${step.name}]` : index ? `.${step}` : step))
        .join(""),
    ),
  };
}

/** The live object's fields that conflict with the manifest's field at a path. */
function leftoversAt(path: string | undefined, body: ValueMap, live: ValueMap): FieldPath[] {
  const steps = path?.match(/\w+/g) ?? [];
  const last = steps.pop();
  const fieldPath: FieldPath[number][] = [];
  let [wanted, found]: (Value | undefined)[] = [body, live];
  for (const step of steps) {
    if (isList(wanted)) {
      wanted = wanted[Number(step)];
      const name = textAt(wanted, "name");
      found = listAt(found).find((item) => name !== "" && textAt(item, "name") === name);
      fieldPath.push({ name });
    } else {
      [wanted, found] = [valueAt(wanted, step), valueAt(found, step)];
      fieldPath.push(step);
    }
  }
  if (last === undefined || !isMap(wanted) || !isMap(found)) return [];
  const lacking = Object.keys(found).filter((key) => (valueAt(wanted, key) ?? null) === null);
  if (lacking.includes(last)) return [[...fieldPath, last]];
  // The server may name the manifest's own field. The conflicting one is then `value`, or a map such as a probe's
  // handler.
  const isAlternative = (key: string): boolean => key === "value" || isMap(valueAt(found, key));
  return lacking.filter(isAlternative).map((key) => [...fieldPath, key]);
}

/** The same path in the API's FieldsV1 form. */
function keysOf(fieldPath: FieldPath): string[] {
  return fieldPath.map((step) => (typeof step === "string" ? `f:${step}` : `k:${JSON.stringify(step)}`));
}

function withField(fields: ValueMap, [key, ...rest]: readonly string[]): ValueMap {
  return key === undefined ? {} : { ...fields, [key]: withField(mapAt(fields, key), rest) };
}

function withoutField(fields: ValueMap, [key = "", ...rest]: readonly string[]): ValueMap {
  if (valueAt(fields, key, ...rest) === undefined) return fields;
  const inner = rest.length === 0 ? {} : withoutField(mapAt(fields, key), rest);
  // An empty map would mean that the manager holds all of that field.
  return Object.keys(inner).length === 0 ? without(fields, key) : { ...fields, [key]: inner };
}
