import type { Value } from "../../core/values.ts";
import { listAt, mapAt, textAt, valueAt } from "../value-at.ts";
import type { Cluster } from "./cluster.ts";
import { CRD, isBuiltIn, XRD } from "./kinds.ts";
import { refOf, typeOf } from "./objects.ts";

/** Why an object isn't ready. A `failed` one never will be. */
export interface Unready {
  readonly state: "waiting" | "failed";
  readonly why: string;
}

type Check = (object: Value) => Unready | undefined;

const waiting = (why: string): Unready => ({ state: "waiting", why });
const count = (object: Value, key: string): number => Number(textAt(object, "status", key));
const replicas = (object: Value): number => Number(textAt(object, "spec", "replicas") || 1);

function reached(object: Value, key: string, wanted: number, what: string): Unready | undefined {
  return count(object, key) < wanted ? waiting(`${count(object, key)} of ${wanted} ${what}`) : undefined;
}

function conditionOf(object: Value, type: string): Value | undefined {
  return listAt(object, "status", "conditions").find((condition) => textAt(condition, "type") === type);
}

/** Whether a status, or one condition, is about an earlier version of the object. */
function isStale(object: Value, report: Value | undefined): boolean {
  const observed = textAt(report, "observedGeneration");
  return observed !== "" && Number(observed) < Number(textAt(object, "metadata", "generation"));
}

export function describeCondition(condition: Value): string {
  const [type, status, ...detail] = ["type", "status", "reason", "message"].map((key) => textAt(condition, key));
  return [`${type}=${status}`, ...detail].filter(Boolean).join(": ");
}

function holds(object: Value, types: readonly string[]): Unready | undefined {
  for (const type of types) {
    const condition = conditionOf(object, type);
    if (condition === undefined) return waiting(`it has no ${type} condition yet`);
    if (isStale(object, condition)) return waiting(`its ${type} condition is about an earlier version`);
    if (textAt(condition, "status") !== "True") return waiting(describeCondition(condition));
  }
  return undefined;
}

function failedBy(object: Value, type: string, key = "status", value = "True"): Unready | undefined {
  const condition = conditionOf(object, type);
  if (condition === undefined || textAt(condition, key) !== value || isStale(object, condition)) return undefined;
  return { state: "failed", why: describeCondition(condition) };
}

/** These follow `kubectl rollout status`. */
function rollout(check: Check): Check {
  return (object) => (count(object, "observedGeneration") === 0 ? waiting("no controller has seen it") : check(object));
}

const CHECKS: Readonly<Record<string, Check>> = {
  "Deployment.apps": rollout((object) => {
    if (valueAt(object, "spec", "paused") === true) return undefined;
    const old = count(object, "replicas") - count(object, "updatedReplicas");
    return (
      failedBy(object, "Progressing", "reason", "ProgressDeadlineExceeded") ??
      reached(object, "updatedReplicas", replicas(object), "replicas are updated") ??
      (old > 0 ? waiting(`${old} old replicas still run`) : undefined) ??
      reached(object, "availableReplicas", replicas(object), "replicas are available")
    );
  }),
  "StatefulSet.apps": rollout((object) => {
    const strategy = valueAt(object, "spec", "updateStrategy");
    const held = Number(textAt(strategy, "rollingUpdate", "partition"));
    const updated = textAt(strategy, "type") === "OnDelete" ? 0 : replicas(object) - held;
    return (
      reached(object, "updatedReplicas", updated, "replicas are updated") ??
      reached(object, "readyReplicas", replicas(object), "replicas are ready")
    );
  }),
  "DaemonSet.apps": rollout((object) => {
    const nodes = count(object, "desiredNumberScheduled");
    const updated = textAt(object, "spec", "updateStrategy", "type") === "OnDelete" ? 0 : nodes;
    return (
      reached(object, "updatedNumberScheduled", updated, "pods are updated") ??
      reached(object, "numberAvailable", nodes, "pods are available")
    );
  }),
  "Job.batch": (object) =>
    valueAt(object, "spec", "suspend") === true
      ? undefined
      : (failedBy(object, "Failed") ?? holds(object, ["Complete"])),
  Pod: (object) => {
    const phase = textAt(object, "status", "phase");
    if (phase === "Failed") return { state: "failed", why: "it has failed" };
    return phase === "Succeeded" ? undefined : holds(object, ["Ready"]);
  },
  [CRD]: (object) => holds(object, ["NamesAccepted", "Established"]),
  [XRD]: (object) => holds(object, ["Established", ...(valueAt(object, "spec", "claimNames") ? ["Offered"] : [])]),
  "APIService.apiregistration.k8s.io": (object) => holds(object, ["Available"]),
};

/**
 * Says why an object is not ready, or undefined if it is. A new Crossplane resource has no status yet, so it is
 * recognised by the `categories` of its kind. `conditions` replace the default ones for an unknown kind.
 */
export function unready(
  object: Value,
  categories: readonly string[] = [],
  conditions: readonly string[] = [],
): Unready | undefined {
  if (valueAt(object, "metadata", "deletionTimestamp")) return { state: "failed", why: "it is being deleted" };
  if (isStale(object, valueAt(object, "status"))) return waiting("its controller has not seen the latest change");
  const ref = refOf(object);
  const check = Object.hasOwn(CHECKS, typeOf(ref)) ? CHECKS[typeOf(ref)] : undefined;
  if (check) return check(object) ?? holds(object, conditions);
  if (conditions.length > 0) return failedBy(object, "Stalled") ?? holds(object, conditions);
  if (["claim", "composite", "managed"].some((name) => categories.includes(name))) {
    return holds(object, ["Synced", "Ready"]);
  }
  if (ref.group === "pkg.crossplane.io" && /^(Provider|Configuration|Function)$/.test(ref.kind)) {
    return holds(object, ["Installed", "Healthy"]);
  }
  const reported = ["Synced", "Ready"].filter((type) => conditionOf(object, type) !== undefined);
  return failedBy(object, "Stalled") ?? holds(object, reported);
}

const DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/** The most specific part of the status that a kind's definition declares. */
export type Declared = "status" | "conditions" | "Ready";

/** What a controller is expected to write to a custom resource. Undefined where that is nothing. */
export async function declaredStatus(cluster: Cluster, object: Value): Promise<Declared | undefined> {
  const [ref, apiVersion] = [refOf(object), textAt(object, "apiVersion")];
  if (isBuiltIn(ref)) return undefined;
  const plural = (await cluster.kinds()).find(ref)?.plural;
  const definition = await cluster.read(`${DEFINITIONS}/${plural}.${ref.group}`);
  if (definition !== undefined) return declaredBy(definition, apiVersion);
  // Most users may not read CRDs, but anyone may ask whether a kind has a status.
  const resources = listAt(await cluster.read(`/apis/${apiVersion}`), "resources");
  return resources.some((resource) => textAt(resource, "name") === `${plural}/status`) ? "status" : undefined;
}

export function declaredBy(definition: Value, apiVersion: string): Declared | undefined {
  const version = listAt(definition, "spec", "versions").find((one) => apiVersion.endsWith(`/${textAt(one, "name")}`));
  const columns = listAt(version, "additionalPrinterColumns").map((column) => textAt(column, "jsonPath"));
  if (columns.some((path) => /^\.status\.conditions\[.*["']Ready["']/.test(path))) return "Ready";
  const schema = valueAt(version, "schema", "openAPIV3Schema", "properties", "status");
  if (valueAt(schema, "properties", "conditions") !== undefined) return "conditions";
  return (schema ?? valueAt(version, "subresources", "status")) === undefined ? undefined : "status";
}

/** Names the declared part of the status that is still missing. */
export function missingStatus(object: Value, declared: Declared): string | undefined {
  const conditions = listAt(object, "status", "conditions");
  const has = (type: string): boolean => conditions.some((condition) => textAt(condition, "type") === type);
  if (declared === "Ready") return has("Ready") ? undefined : "Ready condition";
  // A status that no manager wrote holds only the defaults of its schema.
  const managers = listAt(object, "metadata", "managedFields");
  const isWritten = managers.length === 0 || managers.some((entry) => valueAt(entry, "fieldsV1", "f:status"));
  if (!isWritten || Object.keys(mapAt(object, "status")).length === 0) return "status";
  return declared === "conditions" && conditions.length === 0 ? "conditions" : undefined;
}

/** Whether an updated custom resource reports its readiness without saying for which generation. */
export function isUndated(before: Value, after: Value): boolean {
  const generation = (object: Value): string => textAt(object, "metadata", "generation");
  if (isBuiltIn(refOf(after)) || generation(before) === generation(after)) return false;
  const reports = listAt(after, "status", "conditions").filter((one) => /^(Ready|Synced)$/.test(textAt(one, "type")));
  const isDated = (report: Value | undefined): boolean => textAt(report, "observedGeneration") !== "";
  return reports.length > 0 && ![valueAt(after, "status"), ...reports].some(isDated);
}
