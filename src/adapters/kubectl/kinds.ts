import type { Value } from "../../core/values.ts";
import { groupOf, type Ref, refOf, textAt, typeOf } from "./objects.ts";

export interface Kind {
  readonly group: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

export interface ServedKind extends Kind {
  /** The version that the server prefers. */
  readonly apiVersion: string;
  readonly plural: string;
  readonly categories: readonly string[];
}

export const CRD = "CustomResourceDefinition.apiextensions.k8s.io";
export const XRD = "CompositeResourceDefinition.apiextensions.crossplane.io";

/** NAME, SHORTNAMES if any, APIVERSION, NAMESPACED, KIND, and then VERBS and CATEGORIES. */
const ROW = /^(\S+) +(?:\S+ +)?(\S+) +(true|false) +(\S+)(.*)$/gm;

const BUILT_IN = /^(|apps|batch|autoscaling|policy|(?!gateway\.|snapshot\.)[\w.]+\.k8s\.io)$/;

export function isBuiltIn({ group }: Pick<Ref, "group">): boolean {
  return BUILT_IN.test(group);
}

/** The kinds that a cluster serves. */
export class Kinds {
  readonly all: readonly ServedKind[];
  readonly #byType: ReadonlyMap<string, ServedKind>;

  /** Takes the table of `kubectl api-resources -o wide`, which only recent versions can print as JSON. */
  constructor(table: string) {
    this.all = [...table.matchAll(ROW)].map(([, plural = "", apiVersion = "", namespaced, kind = "", rest = ""]) => ({
      group: groupOf(apiVersion),
      kind,
      apiVersion,
      plural,
      namespaced: namespaced === "true",
      categories: rest.trim().split(/ +/)[1]?.split(",") ?? [],
    }));
    this.#byType = new Map(this.all.map((kind) => [typeOf(kind), kind]));
  }

  find(ref: Pick<Ref, "kind" | "group">): ServedKind | undefined {
    return this.#byType.get(typeOf(ref));
  }
}

/** The kinds that an object adds to the cluster. */
export function kindsDefinedBy(object: Value): Kind[] {
  const type = typeOf(refOf(object));
  if (type !== CRD && type !== XRD) return [];
  const group = textAt(object, "spec", "group");
  const usual = textAt(object, "apiVersion") === "apiextensions.crossplane.io/v2" ? "Namespaced" : "Cluster";
  const namespaced = (textAt(object, "spec", "scope") || usual) === "Namespaced";
  return [
    { group, kind: textAt(object, "spec", "names", "kind"), namespaced },
    { group, kind: textAt(object, "spec", "claimNames", "kind"), namespaced: true },
  ].filter(({ kind }) => kind !== "");
}

/** Whether an object can exist only while that Namespace or definition does. */
export function isInside(ref: Ref, outer: Ref, outerObject: Value): boolean {
  if (typeOf(outer) === "Namespace") return ref.namespace === outer.name;
  return kindsDefinedBy(outerObject).some((kind) => typeOf(kind) === typeOf(ref));
}
