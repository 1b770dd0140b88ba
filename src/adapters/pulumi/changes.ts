import type { Action, Change } from "../../core/results.ts";
import {
  hasSecret,
  isMap,
  leaves,
  mapLeaves,
  markSecret,
  Secret,
  Unknown,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import { addressOf, type Properties, REFERENCE_TYPE, STACK_TYPE } from "./checkpoint.ts";
import type { ResourceStep } from "./events.ts";
import { fromEvent, type Reveals } from "./outputs.ts";

/** The action for each kind of step. A replacement has three steps, and reads and refreshes change nothing. */
const ACTIONS = new Map<string, Action>([
  ["create", "create"],
  ["update", "update"],
  ["delete", "delete"],
  ["import", "import"],
  ["replace", "replace"],
  ["create-replacement", "replace"],
  ["import-replacement", "replace"],
  ["delete-replaced", "delete"],
]);

function actionOf({ op, old, new: next }: ResourceStep): Action | undefined {
  if (op === "same" && old && next) {
    if (old.urn !== next.urn) return "move";
    return old.protect !== next.protect || old.retainOnDelete !== next.retainOnDelete ? "update" : undefined;
  }
  const action = ACTIONS.get(op);
  return action === "delete" && old?.retainOnDelete ? "forget" : action;
}

/** Pulumi makes these for its own use. */
function isBookkeeping({ type, urn }: ResourceStep): boolean {
  if (type.startsWith("pulumi:providers:")) return /::default(_[^:]*)?$/.test(urn);
  return type === STACK_TYPE || type === REFERENCE_TYPE;
}

/** The changes to resources, by address, so that they don't depend on the order in which parallel steps ran. */
export function resourceChanges(steps: readonly ResourceStep[], read: (inputs: Properties) => Value): Change[] {
  const replacing = steps.filter((step) => actionOf(step) === "replace");
  const replaced = new Set(replacing.flatMap(({ urn, old }) => [urn, old?.urn]));
  const changes = new Map<string, Change>();
  for (const step of steps) {
    const action = actionOf(step);
    if (action === undefined || isBookkeeping(step)) continue;
    if (step.op === "delete-replaced" && replaced.has(step.urn)) continue;
    // A resource that an earlier replacement failed to delete has the same URN as its successor.
    const address = addressOf(step.urn) + (!step.new && step.old?.delete ? ` (replaced ${step.old.id})` : "");
    // Providers keep their own data under names that start with `__`, such as a dynamic provider's code.
    const inputs = Object.entries(step.new?.inputs ?? {}).filter(([name]) => !name.startsWith("__"));
    changes.set(address, { address, action, ...(step.new && { after: read(Object.fromEntries(inputs)) }) });
  }
  return [...changes.values()].sort((one, other) => (one.address < other.address ? -1 : 1));
}

/**
 * A preview doesn't show what a secret property will hold, so an approval could not tell that it changed. Each change
 * that has one carries the stack's secret inputs in its place.
 */
export function withSecretInputs(changes: readonly Change[], inputs: ValueMap): Change[] {
  const secrets = leaves(inputs).filter((leaf) => leaf instanceof Secret);
  return changes.map((change) => {
    if (secrets.length === 0 || !isMap(change.after) || !hasSecret(change.after)) return change;
    return { ...change, after: { ...change.after, "(secret inputs)": markSecret(secrets) } };
  });
}

/** The creation or deletion of the stack's own resource, which is worth listing only where nothing else changes. */
export function stackChanges(steps: readonly ResourceStep[]): Change[] {
  return steps.flatMap(({ type, op, urn }) =>
    type === STACK_TYPE && (op === "create" || op === "delete") ? [{ address: addressOf(urn), action: op }] : [],
  );
}

/**
 * Reads properties from a preview's events. Providers name a new resource by adding random hex digits to its logical
 * name. The update picks other digits than the preview, so any value with such a name is unknown.
 */
export function previewReader(steps: readonly ResourceStep[], reveals: Reveals): (properties: Properties) => ValueMap {
  const random = new Set(steps.flatMap(randomNames));
  const lengths = [...new Set([...random].map((name) => name.length))];
  const holdsRandom = (text: string): boolean =>
    [...text.matchAll(/(?<=[\da-f]{7})/g)].some(({ index }) =>
      lengths.some((length) => random.has(text.slice(Math.max(0, index - length), index))),
    );
  return (properties) =>
    mapLeaves(fromEvent(properties, reveals), (leaf) =>
      random.size > 0 && typeof leaf === "string" && holdsRandom(leaf.toLowerCase()) ? new Unknown() : leaf,
    ) as ValueMap;
}

function randomNames(step: ResourceStep): string[] {
  if (step.op !== "create" && step.op !== "create-replacement") return [];
  const logical = step.urn.split("::").slice(3).join("::").toLowerCase();
  return leaves(fromEvent(step.new?.inputs ?? {}, () => false))
    .flatMap((leaf) => (typeof leaf === "string" ? (/^.{1,300}[\da-f]{7}/.exec(leaf.toLowerCase()) ?? []) : []))
    .filter((name) => name.startsWith(logical) && /^[-_]?[\da-f]{7,8}$/.test(name.slice(logical.length)));
}
