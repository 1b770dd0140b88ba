import { Failure } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import type { ValueMap } from "../../core/values.ts";
import type { Applied } from "../adapter.ts";
import { clearOwnState } from "../own-state.ts";
import { applyBatch } from "./batch.ts";
import type { Context } from "./context.ts";
import { entryFor } from "./drift.ts";
import { type Entry, writeStored } from "./inventory.ts";
import { isBuiltIn, isInside, kindsDefinedBy } from "./kinds.ts";
import { secretPlaces } from "./masking.ts";
import { addressOf, mapAt, type Ref, stubOf, textAt, typeOf, uidOf } from "./objects.ts";
import { inStages } from "./order.ts";
import type { Work } from "./plan.ts";
import { planRemovals, type Removal, removalNotes } from "./removals.ts";
import type { Step } from "./steps.ts";
import { readOutputs, untilGone, untilReady, untilReported, untilServed } from "./wait.ts";

const DONE = { create: "created", update: "updated", replace: "replaced", import: "imported" } as const;

/** Applies, waits, and only then prunes, since pods of the old version may still need what is to go. */
export async function carryOut(context: Context, work: Work, planned: readonly Change[]): Promise<Applied> {
  const { job, inventory, settings, args } = context;
  const entries = new Map(inventory.objects.map((entry) => [addressOf(entry.ref), entry]));
  const save = (outputs: ValueMap): Promise<void> => {
    const objects = [...entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
    return writeStored(job, { inventory: { ...inventory, objects }, outputs });
  };

  const silent: string[] = [];
  if (work.mode === "normal") {
    const isNew = ({ ref, action }: Step): boolean =>
      !isBuiltIn(ref) && (action === "create" || entries.get(addressOf(ref))?.new === true);
    const fresh = new Set(work.steps.filter(isNew).map(({ ref }) => addressOf(ref)));
    const note = (entry: Entry): void => {
      const address = addressOf(entry.ref);
      entries.set(address, { ...entry, new: fresh.has(address) || undefined });
    };
    // Written ahead, so that whatever stops the apply, no object is in the cluster and missing from the inventory.
    for (const step of work.steps.filter(({ action }) => action !== "none")) {
      note(intention(step, entries.get(addressOf(step.ref))));
    }
    await save(context.outputs);
    const objects = await applySteps(context, work);
    for (const { ref, body } of work.steps) {
      const object = objects.get(addressOf(ref));
      if (object) note(entryFor(ref, object, secretPlaces(body), inventory.manager));
    }
    await save(context.outputs);

    const named = new Set(work.conditions.map(({ ref }) => addressOf(ref)));
    const unnamed = work.steps.filter(({ ref }) => !named.has(addressOf(ref)));
    if (settings.wait !== false) {
      // Workloads come first, since one of them may be the controller of the rest.
      await untilReady(context, [...unnamed, ...work.conditions], objects);
      silent.push(...(await untilReported(context, unnamed, objects, fresh)));
    }
    for (const address of fresh) delete entries.get(address)?.new;
  }

  const { spared, notes } = await remove(context, work);
  const staying = new Set([...work.steps, ...work.untouched].map(({ ref }) => addressOf(ref)));
  for (const address of entries.keys()) if (!staying.has(address)) entries.delete(address);
  if (work.mode === "destroy" && entries.size === 0) await clearOwnState(job);
  else await save(args.selects ? work.outputs : await readOutputs(context, work.taps));

  const changes = planned.map(
    (change): Change => (spared.has(change.address) ? { ...change, action: "forget" } : change),
  );
  return { complete: args.selects === undefined, changes, notes: [...silent, ...notes] };
}

function intention({ ref, action, live, body }: Step, before: Entry | undefined): Entry {
  const secrets = [...new Set([...(before?.secrets ?? []), ...secretPlaces(body)])];
  return { ref, secrets, uid: action === "create" || action === "replace" ? undefined : uidOf(live) };
}

/** Gives every step's object as it now is. What waits for other changes goes last, with all that needs it. */
async function applySteps(context: Context, work: Work): Promise<Map<string, ValueMap>> {
  const { steps } = work;
  const objects = new Map(steps.flatMap(({ ref, live }) => (live ? [[addressOf(ref), live] as const] : [])));
  const blocked = steps.filter(({ blockers }) => blockers);
  const late = steps.filter(
    (step) => step.blockers || blocked.some((other) => isInside(step.ref, other.ref, other.body)),
  );
  const early = steps.filter((step) => !late.includes(step));
  for (const stage of inStages(early)) await applyStage(context, stage, steps, objects);

  const blockers = new Set(blocked.flatMap(({ blockers = [] }) => blockers.map(({ ref }) => addressOf(ref))));
  const inTheWay = work.removals.filter(({ ref }) => blockers.has(addressOf(ref)));
  if (inTheWay.length > 0) await remove(context, { ...work, removals: inTheWay });
  for (const stage of inStages(late)) await applyStage(context, stage, steps, objects);
  return objects;
}

async function applyStage(
  context: Context,
  stage: readonly Step[],
  steps: readonly Step[],
  objects: Map<string, ValueMap>,
): Promise<void> {
  const changed = stage.filter(({ action }) => action !== "none");
  await deleteAll(
    context,
    changed.flatMap(({ action, ref, live }) => (action === "replace" && live ? [{ ref, live }] : [])),
  );
  for (const [address, object] of await applyBatch(context, changed)) objects.set(address, object);
  for (const { ref, action } of changed) if (action !== "none" && action !== "claim") tell(context, ref, DONE[action]);

  const definitions = stage.filter(({ body }) => kindsDefinedBy(body).length > 0);
  await untilReady(context, definitions, objects);
  const added = new Set(changed.flatMap(({ body }) => kindsDefinedBy(body)).map(typeOf));
  const needed = steps.map(({ ref }) => ref).filter((ref) => added.has(typeOf(ref)));
  if (added.size > 0) await untilServed(context, needed);
}

/** Looks again before it deletes: since the plan, another stack may have taken an object over. */
async function remove(context: Context, work: Work): Promise<{ spared: Set<string>; notes: string[] }> {
  const toDelete = (removals: readonly Removal[]): Removal[] => removals.filter(({ action }) => action === "delete");
  const approved = new Set(toDelete(work.removals).map(({ ref }) => addressOf(ref)));
  const entries = work.removals.map(({ entry }) => entry);
  const { removals } = await planRemovals(context, entries, [...work.steps, ...work.untouched]);

  for (const stage of inStages(toDelete(removals).filter(({ ref }) => approved.has(addressOf(ref)))).reverse()) {
    await deleteAll(context, stage.reverse());
    for (const { ref } of stage) tell(context, ref, "deleted");
  }
  const forgotten = removals.filter(({ action }) => action === "forget");
  const notes = [...forgotten.flatMap(removalNotes), ...(await release(context, forgotten))];
  return { spared: new Set(forgotten.map(({ ref }) => addressOf(ref))), notes };
}

async function deleteAll(context: Context, doomed: readonly { ref: Ref; live: ValueMap }[]): Promise<void> {
  if (doomed.length === 0) return;
  await context.cluster.delete(doomed.map(({ live }) => live));
  await untilGone(context, doomed);
}

/** Applying no fields gives them all up. With the uid in it, that can't make anew an object that has just gone. */
async function release({ cluster, inventory }: Context, removals: readonly Removal[]): Promise<string[]> {
  const stubs = removals
    .filter((removal) => removal.action === "forget" && removal.shared)
    .map(({ ref, live }) => {
      const stub = stubOf(ref, textAt(live, "apiVersion"));
      return { ...stub, metadata: { ...mapAt(stub, "metadata"), uid: uidOf(live) } };
    });
  try {
    await cluster.apply(stubs, inventory.manager);
    return [];
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    return [`this stack still holds fields of an object that it shared, so no stack will prune it: ${thrown.message}`];
  }
}

function tell({ job }: Context, ref: Ref, done: string): void {
  job.runner.write(`${addressOf(ref)} ${done}`, { live: true });
}
