import { CRD, isBuiltIn, XRD } from "./kinds.ts";
import { type Ref, typeOf } from "./objects.ts";

/** What a workload needs in place when its pods start. */
const GROUNDWORK =
  /^(ResourceQuota|LimitRange|ServiceAccount|Secret|ConfigMap|PersistentVolume(Claim)?|Service|(Cluster)?Role\.rbac\..*|\w+Class\..*k8s\.io|NetworkPolicy\.networking\.k8s\.io)$/;

/** Kinds in the order of their applying. Each stage is applied, or deleted, before the next begins. */
const STAGES: readonly (readonly ((ref: Ref) => boolean)[])[] = [
  [(ref) => ["Namespace", CRD].includes(typeOf(ref))],
  [(ref) => typeOf(ref) === XRD],
  [
    (ref) => GROUNDWORK.test(typeOf(ref)),
    (ref) => ref.group === "rbac.authorization.k8s.io",
    (ref) => isBuiltIn(ref) && !intercepts(ref),
  ],
  // Custom resources go after their operators, and so are deleted while those still run to clear their finalizers.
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
