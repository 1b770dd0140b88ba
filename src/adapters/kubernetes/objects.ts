import type { Position } from "../../core/diagnostics.ts";
import type { Value, ValueMap } from "../../core/values.ts";
import { textAt } from "../value-at.ts";

/** An object's identity. It has no API version, because all versions of a kind show the same objects. */
export interface Ref {
  /** Empty for the core group. */
  readonly group: string;
  readonly kind: string;
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly name: string;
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

/** The smallest manifest that identifies an object to kubectl. */
export function stubOf({ kind, namespace, name }: Ref, apiVersion: string): ValueMap {
  return { apiVersion, kind, metadata: namespace === "" ? { name } : { name, namespace } };
}

export function stubOfObject(object: Value): ValueMap {
  return stubOf(refOf(object), textAt(object, "apiVersion"));
}

/** One object as the files want it. */
export interface Manifest {
  readonly ref: Ref;
  /** With secrets marked. In a preview, some leaves are unknown. */
  readonly body: ValueMap;
  readonly at?: Position;
  /** Set once its namespace is settled: the one that its file names, which may be none. */
  readonly writtenNamespace?: string;
}

/** An object's identity, with the API version that its manifest is written in. */
export function versionedRef({ ref, body }: Manifest): Ref & { readonly apiVersion: string } {
  return { ...ref, apiVersion: textAt(body, "apiVersion") };
}
