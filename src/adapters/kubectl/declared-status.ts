import type { Value } from "../../core/values.ts";
import type { Cluster } from "./cluster.ts";
import { isBuiltIn } from "./kinds.ts";
import { listAt, mapAt, refOf, textAt, valueAt } from "./objects.ts";

/** The most that a kind's definition promises of its status. */
export type Declared = "status" | "conditions" | "Ready";

/** What a controller is expected to write to a custom resource. Undefined where that is nothing. */
export async function declaredStatus(cluster: Cluster, object: Value): Promise<Declared | undefined> {
  const [ref, apiVersion] = [refOf(object), textAt(object, "apiVersion")];
  if (isBuiltIn(ref)) return undefined;
  const plural = (await cluster.kinds()).find(ref)?.plural;
  const definition = await cluster.read(
    `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${plural}.${ref.group}`,
  );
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

/** What has yet to appear, in words. */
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

/** Whether an update has left a custom resource with a readiness that does not say which generation it is about. */
export function isUndated(before: Value, after: Value): boolean {
  const generation = (object: Value): string => textAt(object, "metadata", "generation");
  if (isBuiltIn(refOf(after)) || generation(before) === generation(after)) return false;
  const reports = listAt(after, "status", "conditions").filter((one) => /^(Ready|Synced)$/.test(textAt(one, "type")));
  const isDated = (report: Value | undefined): boolean => textAt(report, "observedGeneration") !== "";
  return reports.length > 0 && ![valueAt(after, "status"), ...reports].some(isDated);
}
