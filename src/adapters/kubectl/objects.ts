import { field, isList, isMap, textOf, type Value, type ValueMap, type ValuePath } from "../../core/values.ts";

/** What tells one object from another. Its API version doesn't: all versions of a kind show the same objects. */
export interface Ref {
  /** Empty for the core group. */
  readonly group: string;
  readonly kind: string;
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly name: string;
}

export function valueAt(value: Value | undefined, ...path: ValuePath): Value | undefined {
  return path.reduce<Value | undefined>((parent, step) => {
    if (typeof step === "number") return isList(parent) ? parent[step] : undefined;
    return isMap(parent) ? field(parent, step) : undefined;
  }, value);
}

export function textAt(value: Value | undefined, ...path: ValuePath): string {
  return textOf(valueAt(value, ...path)) ?? "";
}

export function listAt(value: Value | undefined, ...path: ValuePath): readonly Value[] {
  const found = valueAt(value, ...path);
  return isList(found) ? found : [];
}

export function mapAt(value: Value | undefined, ...path: ValuePath): ValueMap {
  const found = valueAt(value, ...path);
  return isMap(found) ? found : {};
}

export function without(map: ValueMap, ...keys: string[]): ValueMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export function refOf(object: Value): Ref {
  return {
    group: groupOf(textAt(object, "apiVersion")),
    kind: textAt(object, "kind"),
    namespace: textAt(object, "metadata", "namespace"),
    name: textAt(object, "metadata", "name"),
  };
}

export function uidOf(object: Value | undefined): string {
  return textAt(object, "metadata", "uid");
}

/** `Deployment.apps`, `Service`. */
export function typeOf({ kind, group }: Pick<Ref, "kind" | "group">): string {
  return group === "" ? kind : `${kind}.${group}`;
}

/** `Deployment.apps/shop/web`, `Namespace/shop`. */
export function addressOf(ref: Ref): string {
  return [typeOf(ref), ref.namespace, ref.name].filter(Boolean).join("/");
}

/** The least that names an object to kubectl. */
export function stubOf({ kind, namespace, name }: Ref, apiVersion: string): ValueMap {
  return { apiVersion, kind, metadata: namespace === "" ? { name } : { name, namespace } };
}
