import { failure } from "../../core/diagnostics.ts";
import { field, isList, isMap, type Value } from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import type { PlanJson } from "./plan-json.ts";
import { parseState, readStateBytes } from "./state.ts";

/**
 * Refuses a plan that was made as if there were no state. The tool believes the false 404 that S3 may give for some
 * minutes after versioning is first enabled, and then plans to create everything again.
 */
export async function refuseBlindPlan(
  job: Pick<Job, "state" | "store" | "location">,
  plan: { readonly json?: PlanJson; native(): Promise<Value> },
): Promise<void> {
  const { json } = plan;
  if (!json || !job.state.applied || job.store.backend.kind !== "s3" || json.resource_drift.length > 0) return;
  if (json.output_changes.some(([, { before }]) => (before ?? null) !== null)) return;
  const prior = ["prior_state", "values", "root_module"].reduce(inside, await plan.native());
  if (holdsResource(prior)) return;

  // A state with only outputs and data sources gives the same picture.
  const bytes = await readStateBytes(job);
  const content = bytes && parseState(new TextDecoder().decode(bytes), job.location.uri).content;
  if (content && !content.instances.some((instance) => instance.includes('"mode":"managed"'))) return;
  throw failure("state-not-read", `the tool found no state at ${job.location.uri}, though there is some`, {
    hint: "try again in a few minutes: S3 can hide an object for a while after versioning is first enabled",
  });
}

function holdsResource(module: Value): boolean {
  const items = (key: string): readonly Value[] => {
    const list = inside(module, key);
    return isList(list) ? list : [];
  };
  return (
    items("resources").some((one) => inside(one, "mode") === "managed") || items("child_modules").some(holdsResource)
  );
}

function inside(value: Value, key: string): Value {
  return (isMap(value) ? field(value, key) : undefined) ?? null;
}
