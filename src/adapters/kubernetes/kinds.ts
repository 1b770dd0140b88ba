import type { Value } from "../../core/values.ts";
import { textAt } from "../value-at.ts";
import { groupOf, type Ref, refOf, typeOf } from "./objects.ts";

export interface Kind {
  readonly group: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

interface ServedKind extends Kind {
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

/** What a workload needs in place when its pods start. */
const GROUNDWORK =
  /^(ResourceQuota|LimitRange|ServiceAccount|Secret|ConfigMap|PersistentVolume(Claim)?|Service|(Cluster)?Role\.rbac\..*|\w+Class\..*k8s\.io|NetworkPolicy\.networking\.k8s\.io)$/;

/** The order in which kinds are applied. Each stage is finished before the next begins. */
const STAGES: readonly (readonly ((ref: Ref) => boolean)[])[] = [
  [(ref) => ["Namespace", CRD].includes(typeOf(ref))],
  [(ref) => typeOf(ref) === XRD],
  [
    (ref) => GROUNDWORK.test(typeOf(ref)),
    (ref) => ref.group === "rbac.authorization.k8s.io",
    (ref) => isBuiltIn(ref) && !intercepts(ref),
  ],
  // Custom resources are applied after their operators. So they are deleted first, while an operator can still clear
  // their finalizers.
  [(ref) => typeOf(ref) === "Composition.apiextensions.crossplane.io", (ref) => !intercepts(ref), intercepts],
];

/** Whether it is of a kind that several workloads use. */
export function isShareable(ref: Ref): boolean {
  return ["Namespace", CRD].includes(typeOf(ref)) || GROUNDWORK.test(typeOf(ref)) || ref.group.startsWith("rbac.");
}

/** A webhook whose pods aren't up yet would refuse whatever came after it. */
function intercepts({ group }: Ref): boolean {
  return group === "admissionregistration.k8s.io" || group === "apiregistration.k8s.io";
}

export function inStages<T extends { readonly ref: Ref }>(items: readonly T[]): T[][] {
  const left = new Set(items);
  const take = (belongs: (ref: Ref) => boolean): T[] =>
    [...left].filter((item) => belongs(item.ref) && left.delete(item));
  return STAGES.map((stage) => stage.flatMap(take)).filter((stage) => stage.length > 0);
}
