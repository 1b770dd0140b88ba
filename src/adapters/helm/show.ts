import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Change } from "../../core/results.ts";
import { canonical } from "../../core/stored-value.ts";
import { isList, isMap, type Value } from "../../core/values.ts";
import type { ApplicablePlan, Job, Plan } from "../contract/index.ts";
import type { PlannedObject } from "../kubernetes/blockers.ts";
import { diffLines, heading } from "../kubernetes/diff.ts";
import { mapPlaces } from "../kubernetes/masking.ts";
import { addressOf, type Ref } from "../kubernetes/objects.ts";
import { toPlan } from "../kubernetes/plan.ts";
import { mapAt, textAt } from "../value-at.ts";
import type { Flags } from "./arguments.ts";
import type { ReleaseContext } from "./context.ts";
import {
  belongsTo,
  byAddress,
  type ChartObject,
  hooksOf,
  type Operation,
  type ReleaseName,
  withoutHooks,
} from "./objects.ts";
import { foreseenSteps, type ReleasePlan } from "./plan.ts";
import type { Revision } from "./records.ts";
import { otherOwner, shownRelease } from "./release.ts";
import { afterUpgrade, beforeOf } from "./steps.ts";
import { foreseenBody, isRandom } from "./variation.ts";

/** A change, and the lines that show it. */
export type Shown = readonly [change: Change, text: string];

/** Puts the work into the form that all tools share, and writes its diff to the log. */
export function showPlan(context: ReleaseContext, work: ReleasePlan, chart?: ChartName): ApplicablePlan {
  const { job, flags, release } = context;
  const own = byAddress(withoutHooks(work.objects));
  const before = beforeOf(work);
  const steps = foreseenSteps(work.steps, work.objects).map((step): PlannedObject => {
    const { ref, body, live, predicted, action } = step;
    const object = own.get(addressOf(ref));
    if (object === undefined) return step;
    // Without a dry run, the diff shows what the upgrade would send.
    const isUnchecked = live !== undefined && predicted === undefined && action !== "none";
    return { ...step, ref: steadyRef(object), predicted: isUnchecked ? afterUpgrade(before, body, live) : predicted };
  });
  const plan = toPlan(context, { ...work, steps });

  const strays = work.removals.filter(({ action, live }) => action === "delete" && !belongsTo(live, release));
  const notes = [
    ...randomNotes(work),
    ...strays.map(({ ref }) => `Helm deletes ${addressOf(ref)}, although it is no longer marked as this release's`),
  ];
  const hooks = work.operation ? hookChanges(work.objects, work.recorded, work.operation, flags) : [];
  return withRelease(
    { ...plan, notes: [...plan.notes, ...notes] },
    job,
    flags,
    releaseChanges(context, work, chart),
    hooks,
  );
}

/** Such a value may be a password that something else has stored. */
export function randomNotes({ steps, objects }: ReleasePlan): string[] {
  const own = byAddress(withoutHooks(objects));
  const renewed = steps.flatMap(({ live, ref }) => (live && own.get(addressOf(ref))?.random ? addressOf(ref) : []));
  return renewed.length > 0 ? [`the chart makes up new values in every upgrade, for ${renewed.join(", ")}`] : [];
}

/** Adds the release's own change and its hooks to the plan of its objects. */
export function withRelease<P extends Plan>(
  plan: P,
  job: Job,
  flags: Flags,
  release: readonly Shown[],
  hooks: readonly Shown[],
): P {
  const write = (shown: readonly Shown[]): Plan["display"] =>
    shown.length > 0 ? [job.work.runner.write(shown.map(([, text]) => text).join("\n"))] : [];
  const changesOf = (shown: readonly Shown[]): Change[] => shown.map(([change]) => change);
  const isDestroy = release.some(([{ action }]) => action === "delete");
  return {
    ...plan,
    changes: [...changesOf(release), ...changesOf(hooks), ...plan.changes],
    display: [...write([...release, ...hooks]), ...plan.display],
    details: {
      ...plan.details,
      unseenArguments: flags.steering,
      // Helm records every value, and a hook of a later rollback or uninstall may use it.
      unseenInputs: async () => (isDestroy ? [] : Object.keys(job.stack.inputs)),
    },
    native: async () => ({ ...mapAt(await plan.native()), hooks: hooks.map(([{ after }]) => after ?? null) }),
  };
}

export type ChartName = Pick<Revision["chart"], "name" | "version">;

export function releaseAddress(release: ReleaseName): string {
  return `Release/${shownRelease(release)}`;
}

function described(chart: ChartName | undefined): Value | undefined {
  return chart && { chart: chart.name, version: chart.version };
}

export function installChange(release: ReleaseName, chart: ChartName | undefined): Shown {
  const change = { address: releaseAddress(release), action: "create", after: described(chart) } as const;
  return [change, [heading(change), ...diffLines(undefined, change.after)].join("\n")];
}

function releaseChanges(
  context: ReleaseContext,
  { operation, mode, next }: ReleasePlan,
  chart: ChartName | undefined,
): Shown[] {
  const { release, last, inventory } = context;
  const address = releaseAddress(release);
  const plain = (change: Change): Shown => [change, heading(change)];
  if (mode === "destroy") return last ? [plain({ address, action: operation ? "delete" : "forget" })] : [];
  if (last === undefined) return [installChange(release, chart)];

  const isNew = inventory.release === undefined || otherOwner(context, release) !== undefined;
  const shown = isNew ? [plain({ address, action: "import", after: described(last.chart) })] : [];
  if (operation === undefined) return shown;
  const change = { address, action: "update", after: described(chart) } as const;
  // A file of values may hold a password that nothing marks as one, so only the names are shown.
  const names = next ? [...new Set([...Object.keys(last.values), ...Object.keys(next.values)])].sort() : [];
  const changed = names.filter((name) => !isDeepStrictEqual(last.values[name], next?.values[name]));
  const lines = [
    heading(change, last.status === "deployed" ? "update" : `update, after revision ${last.number} ${last.status}`),
    ...diffLines(described(last.chart), change.after),
    ...(changed.length > 0 ? [`    ~ values: ${changed.join(", ")}`] : []),
  ];
  return [...shown, [change, lines.join("\n")]];
}

/** Each hook that will run. One that has run before shows only how it has changed. */
export function hookChanges(
  objects: readonly ChartObject[],
  recorded: readonly ChartObject[],
  operation: Operation,
  { runsHooks }: Flags,
): Shown[] {
  const before = new Map(recorded.map(({ key, body }) => [key, body]));
  return (runsHooks ? hooksOf(objects, operation) : []).map((hook) => {
    const body = foreseenBody(hook);
    const change = {
      address: addressOf(steadyRef(hook)),
      action: "invoke",
      after: operation === "delete" ? undefined : body,
    } as const;
    const old = before.get(hook.key);
    const diff = operation === "delete" ? [] : diffLines(old && withoutOldValues(old, body), body);
    return [change, [heading(change, `${hook.events?.join(" and ")} hook`), ...diff].join("\n")];
  });
}

/** Nothing says where an earlier hook held a secret, so none of the values that it no longer has is shown. */
function withoutOldValues(old: Value, now: Value): Value {
  const current = new Map<string, Value>();
  const isLeaf = (part: Value): boolean => !isMap(part) && !isList(part);
  mapPlaces(now, (part, place) => void (isLeaf(part) && current.set(`${place} ${canonical(part)}`, part)));
  const shown = (part: Value, place: string): Value => {
    const kept = current.get(`${place} ${canonical(part)}`);
    return kept === undefined ? "(earlier value)" : kept;
  };
  return mapPlaces(old, (part, place) => (isLeaf(part) ? shown(part, place) : undefined));
}

/** An object whose name is made up anew each time goes by its template, so that its approval still fits at the apply. */
function steadyRef({ ref, body, random, template, key }: ChartObject): Ref {
  if (ref.name === "") return { ...ref, name: `${textAt(body, "metadata", "generateName")}*` };
  return isRandom({ random }, ["metadata", "name"])
    ? { ...ref, name: `(${basename(template)}${/ #\d+$/.exec(key)?.[0] ?? ""})` }
    : ref;
}
