import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import type { Action, Change } from "../../core/results.ts";
import {
  field,
  isList,
  isMap,
  markSecret,
  redact,
  reveal,
  Unknown,
  type Value,
  type ValueMap,
} from "../../core/values.ts";

const value = z.custom<Value>().optional();
const changeSchema = z.object({
  actions: z.array(z.string()),
  before: value,
  after: value,
  after_unknown: value,
  before_sensitive: value,
  after_sensitive: value,
  importing: value,
});
const resourceSchema = z.object({
  address: z.string(),
  previous_address: z.string().optional(),
  deposed: z.string().optional(),
  mode: z.string(),
  type: z.string(),
  change: changeSchema,
});
const planSchema = z.object({
  format_version: z.string().startsWith("1."),
  resource_changes: z.array(resourceSchema).default([]),
  resource_drift: z.array(resourceSchema).default([]),
  relevant_attributes: z.array(z.object({ resource: z.string(), attribute: z.array(value).nullable() })).default([]),
  // Read as pairs, because an output may be named `__proto__`.
  output_changes: z.preprocess((map) => Object.entries(map ?? {}), z.array(z.tuple([z.string(), changeSchema]))),
});

export type PlanJson = z.infer<typeof planSchema>;
type Resource = z.infer<typeof resourceSchema>;

/** What `show -json` gave. */
export function readPlan(document: Value): PlanJson {
  const plan = planSchema.safeParse({ output_changes: null, ...(isMap(document) ? document : {}) }).data;
  if (plan !== undefined) return plan;
  throw failure("newer-format", "the tool's plan is not in version 1 of its JSON format", { hint: "upgrade stackctl" });
}

export function changesOf(plan: PlanJson): Change[] {
  const outputs = plan.output_changes.flatMap(([name, change]): Change[] => {
    const [action] = actionsOf(change.actions);
    if (action === undefined) return [];
    return [{ address: `output.${name}`, action, ...(action !== "delete" && { after: afterOf(change) }) }];
  });
  return [...plan.resource_changes.filter(isManaged).flatMap(resourceChanges), ...outputs];
}

/** A move or an import is a change of its own, beside whatever else happens to the object. */
function resourceChanges(resource: Resource): Change[] {
  const { previous_address: from, deposed, change } = resource;
  const address = deposed === undefined ? resource.address : `${resource.address} (deposed object ${deposed})`;
  const changes: Change[] = [];
  if (from !== undefined && from !== resource.address) changes.push({ address, action: "move", after: { from } });
  if (change.importing !== undefined) changes.push({ address, action: "import", after: change.importing });
  for (const action of actionsOf(change.actions)) {
    const stays = action !== "delete" && action !== "forget";
    changes.push({ address, action, ...(stays && { after: afterOf(withLostMarks(resource)) }) });
  }
  return changes;
}

function actionsOf(actions: readonly string[]): Action[] {
  if (actions.includes("create") && actions.includes("delete")) return ["replace"];
  return actions.flatMap((action) => {
    if (action === "no-op" || action === "read") return [];
    if (action === "create" || action === "update" || action === "delete" || action === "forget") return [action];
    throw failure("newer-format", `the plan has an action that stackctl doesn't know: ${action}`, {
      hint: "upgrade stackctl",
    });
  });
}

/** The outputs after the plan. A targeted plan names only some, and the rest stay as they are. */
export function plannedOutputs(plan: PlanJson, current: ValueMap): ValueMap {
  const planned = plan.output_changes.filter(([, { actions }]) => !actions.includes("delete"));
  const touched = new Set(plan.output_changes.map(([name]) => name));
  return Object.fromEntries([
    ...Object.entries(current).filter(([name]) => !touched.has(name)),
    ...planned.map(([name, change]) => [name, afterOf(change)]),
  ]);
}

/** The data sources that can't be read before the apply. */
export function lateReads(plan: PlanJson): string[] {
  return plan.resource_changes.filter(({ change }) => change.actions.includes("read")).map(({ address }) => address);
}

/** Secrets in the state that the tool's own plan would show in clear. */
export function exposedSecrets(plan: PlanJson): Value {
  return [...plan.resource_changes, ...plan.resource_drift]
    .filter(({ type }) => type === "terraform_data")
    .map((resource) => beforeOf(withLostMarks(resource)));
}

export interface Drift {
  readonly change: Change;
  /** For people, with secrets left out. */
  readonly description: string;
}

/**
 * What changed outside. Providers report much that nobody changed, such as a bucket's attributes that mirror other
 * resources, so with `mattering` an attribute counts only if the plan would act on it or carry it on.
 */
export function driftOf(plan: PlanJson, mattering: boolean): Drift[] {
  const planned = new Map(plan.resource_changes.map(({ address, change }) => [address, change]));
  return plan.resource_drift.filter(isManaged).flatMap((resource): Drift[] => {
    const { address } = resource;
    const change = withLostMarks(resource);
    if (change.actions.includes("delete")) {
      return [{ change: { address, action: "delete" }, description: `  # ${address} was deleted` }];
    }
    const next = planned.get(address);
    const matters = (key: string): boolean =>
      (next !== undefined &&
        isMap(next.after) &&
        differ(step(next.before, key), step(next.after, key)) &&
        step(next.after_unknown, key) !== true) ||
      plan.relevant_attributes.some((found) => found.resource === address && found.attribute?.[0] === key);
    const keys = Object.keys(isMap(change.after) ? change.after : {}).filter(
      (key) => differ(step(change.before, key), step(change.after, key)) && (!mattering || matters(key)),
    );
    if (keys.length === 0) return [];
    // What was secret before is secret now, though the provider returned it unmarked.
    const after = marked(afterOf(change), undefined, change.before_sensitive);
    const show = (object: Value, key: string): string => stringifyJson(redact(step(object, key) ?? null));
    const lines = keys.map((key) => `  ~ ${key} = ${show(beforeOf(change), key)} -> ${show(after, key)}`);
    const description = [`  # ${address} has changed`, ...lines].join("\n");
    return [{ change: { address, action: "update", after }, description }];
  });
}

/** Providers don't tell null from empty. */
function differ(a: Value | undefined, b: Value | undefined): boolean {
  const text = (item: Value | undefined): string =>
    stringifyJson(reveal(item ?? null)).replace(/(?<=^|:)(\[\]|\{\}|"")(?=[,}]|$)/g, "null");
  return text(a) !== text(b);
}

function isManaged({ mode }: Resource): boolean {
  return mode === "managed";
}

/** `terraform_data` copies its `input` to its `output`, without the marks. */
function withLostMarks({ type, change }: Resource): Resource["change"] {
  if (type !== "terraform_data") return change;
  const mend = (marks: Value | undefined): Value | undefined =>
    isMap(marks) && marks.input !== undefined ? { ...marks, output: marks.input } : marks;
  return { ...change, before_sensitive: mend(change.before_sensitive), after_sensitive: mend(change.after_sensitive) };
}

function afterOf(change: Resource["change"]): Value {
  return marked(change.after ?? null, change.after_unknown, change.after_sensitive);
}

function beforeOf(change: Resource["change"]): Value {
  return marked(change.before ?? null, undefined, change.before_sensitive);
}

/** The plan gives a value as three trees of one shape. An unknown entry of a map is missing from the first. */
function marked(known: Value, unknown: Value | undefined, sensitive: Value | undefined): Value {
  if (unknown === true) return new Unknown([], sensitive === true);
  const inner = (key: string | number): Value =>
    marked(step(known, key) ?? null, step(unknown, key), step(sensitive, key));
  let result = known;
  if (isList(known)) result = known.map((_, index) => inner(index));
  else if (isMap(known)) {
    const keys = new Set([...Object.keys(known), ...Object.keys(isMap(unknown) ? unknown : {})]);
    result = Object.fromEntries([...keys].sort().map((key) => [key, inner(key)]));
  }
  return sensitive === true && result !== null ? markSecret(result) : result;
}

function step(from: Value | undefined, key: string | number): Value | undefined {
  if (isList(from)) return from[Number(key)];
  return isMap(from) ? field(from, String(key)) : undefined;
}
