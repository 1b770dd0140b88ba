import { isDeepStrictEqual } from "node:util";
import { type Diagnostic, error, Failure, failure, nearest } from "../../core/diagnostics.ts";
import { sameValue } from "../../core/stored-value.ts";
import { hasUnknown, reveal, Unknown, type Value, type ValueMap } from "../../core/values.ts";
import { mapAt, textAt, valueAt, without } from "../value-at.ts";
import { mayDependOnOthers, type PlannedObject, refusal } from "./blockers.ts";
import type { Objects } from "./cluster.ts";
import type { Context } from "./context.ts";
import { handoverFor } from "./handover.ts";
import { isBuiltIn, type Kinds, kindsDefinedBy } from "./kinds.ts";
import { inNamespace, SERVER_METADATA, withoutDuplicates } from "./manifests.ts";
import { LAST_APPLIED, maskObject, secretPlaces } from "./masking.ts";
import { addressOf, type Manifest, stubOfObject, typeOf, versionedRef } from "./objects.ts";
import { covered, fieldsOf } from "./ownership.ts";
import { unready } from "./readiness.ts";
import { withLiveValues, withUnknowns } from "./unknowns.ts";

const ATTEMPTS = 3;
/** Refusals that may end once a newer CRD is applied. */
const UNDEFINED = /no matches for kind|field not declared in schema|is invalid/;

/** Refusals that no value can end. */
const NO_SUCH_FIELD = /no matches for kind|field not declared in schema/;

/** How the server objects to a field that is left out. */
const LEFT_OUT = /Required value|(Invalid|Unsupported) value: (0|""|null):/;

/** The cluster lacks a kind, which a dependency may be about to add. */
export class UnknownKinds extends Failure {}

/**
 * Settles each object's namespace, which depends on whether its kind has one. If the stack `waits` for a dependency,
 * that may add a whole API group, whose objects stay as they are written.
 */
export function placeManifests(
  manifests: readonly Manifest[],
  kinds: Kinds,
  namespace: string,
  waits = false,
): Manifest[] {
  const defined = new Map(manifests.flatMap(({ body }) => kindsDefinedBy(body)).map((kind) => [typeOf(kind), kind]));
  const unknown = new Map<string, Diagnostic>();
  const placed = manifests.map((manifest) => {
    const type = typeOf(manifest.ref);
    const kind = defined.get(type) ?? kinds.find(manifest.ref);
    if (kind === undefined && waits && !kinds.all.some(({ group }) => group === manifest.ref.group)) {
      return inNamespace(manifest, manifest.ref.namespace);
    }
    if (kind === undefined && !unknown.has(type)) {
      const names = kinds.all.map(typeOf);
      const near = names.find((name) => name.split(".")[0] === manifest.ref.kind) ?? nearest(type, names);
      const hint = near
        ? `did you mean ${near}?`
        : "install its CRD first: in this stack, or in one that it depends on";
      unknown.set(type, error("unknown-kind", `the cluster has no kind ${type}`, { at: manifest.at, hint }));
    }
    return inNamespace(manifest, kind?.namespaced ? manifest.ref.namespace || namespace : "");
  });
  if (unknown.size > 0) throw new UnknownKinds([...unknown.values()]);
  return withoutDuplicates(placed);
}

/** Tells the reader that these objects may yet gain or lose a namespace. */
export function unplacedNotes(unplaced: readonly Manifest[]): string[] {
  const types = [...new Set(unplaced.map(({ ref }) => typeOf(ref)))];
  if (types.length === 0) return [];
  return [
    `no cluster has defined ${types.join(", ")} yet, so each such object is listed with the namespace that it names, if any`,
  ];
}

/** An object without what the server and controllers keep in it. */
export function content(object: ValueMap): ValueMap {
  const metadata = without(mapAt(object, "metadata"), ...SERVER_METADATA);
  const { annotations: all } = metadata;
  const annotations = all instanceof Unknown ? all : without(mapAt(all), LAST_APPLIED);
  return { ...without(object, "status"), metadata: { ...metadata, annotations } };
}

/** The part of a live object that a manager holds, in the shape of a manifest. */
export function heldBy(live: ValueMap, manager: string): ValueMap {
  const held = mapAt(covered(content(live), fieldsOf(live, manager) ?? {}));
  const stub = stubOfObject(live);
  return { ...held, ...stub, metadata: { ...mapAt(held, "metadata"), ...mapAt(stub, "metadata") } };
}

/** Compares each manifest with the cluster, by having the server apply it as a dry run. */
export async function planSteps(
  context: Context,
  manifests: readonly Manifest[],
): Promise<{ steps: PlannedObject[]; notes: string[] }> {
  const steps = new Map<string, PlannedObject>();
  const notes = new Set<string>();
  let pending = manifests;
  for (let attempt = 1; attempt <= ATTEMPTS && pending.length > 0; attempt++) {
    const live = await context.cluster.get(pending.map(versionedRef));
    const found = await dryRun(context, pending, live, notes);
    for (const step of found) steps.set(addressOf(step.ref), step);
    // A controller's write between the two calls would look like our change, so those objects are checked again.
    const version = (object?: Value): string => textAt(object, "metadata", "resourceVersion");
    pending = found
      .filter((step) => step.action === "update" && step.predicted && version(step.predicted) !== version(step.live))
      .map(({ ref, body, at, writtenNamespace }) => ({ ref, body, at, writtenNamespace }));
  }
  return { steps: manifests.flatMap(({ ref }) => steps.get(addressOf(ref)) ?? []), notes: [...notes] };
}

async function dryRun(
  { cluster, inventory: { manager, objects: applied }, job, host, rehearse }: Context,
  manifests: readonly Manifest[],
  live: Objects,
  notes: Set<string>,
): Promise<PlannedObject[]> {
  const kinds = await cluster.kinds();
  const liveOf = ({ ref }: Manifest): ValueMap | undefined => live.get(addressOf(ref));
  const ending = manifests.find((manifest) => valueAt(liveOf(manifest), "metadata", "deletionTimestamp"));
  if (ending) {
    const message = `${addressOf(ending.ref)} is being deleted, so what is applied to it would be lost`;
    const hint = "run again once it is gone; if it stays, look at its finalizers";
    throw failure("being-deleted", message, { at: ending.at, hint });
  }

  const created = manifests.filter((manifest) => !liveOf(manifest)).map(({ ref }) => ref);
  const absentNamespaces = new Set(created.filter((ref) => typeOf(ref) === "Namespace").map(({ name }) => name));
  const waits = job.stack.pendingDependencies.length > 0;
  const steps: PlannedObject[] = [];
  const unchecked: (Manifest & Pick<PlannedObject, "refusal" | "unseen">)[] = [];
  const toSend = (manifest: Manifest): ValueMap => {
    if (!hasUnknown(manifest.body)) return manifest.body;
    const body = withLiveValues(manifest.body, liveOf(manifest));
    // The server's messages may quote a secret that came from the live object.
    const before = applied.find(({ ref }) => addressOf(ref) === addressOf(manifest.ref))?.secrets ?? [];
    host.addSecret(maskObject(body, [...secretPlaces(manifest.body), ...before]));
    return body;
  };

  /** kubectl prints no objects if any is refused, so a refused batch is halved until the culprit is alone. */
  const check = async (all: readonly Manifest[]): Promise<void> => {
    const canCheck = ({ ref }: Manifest): boolean => !absentNamespaces.has(ref.namespace) && !!kinds.find(ref);
    unchecked.push(...all.filter((one) => !canCheck(one)).map((one) => ({ ...one, unseen: true })));
    const batch = all.filter(canCheck);
    const bodies = batch.map(toSend);
    const outcome = await (rehearse?.(bodies, live) ?? cluster.apply(bodies, manager, { dryRun: true }));
    if (outcome.ok) {
      for (const warning of outcome.warnings) notes.add(warning);
      for (const one of batch) steps.push(compare(one, manager, liveOf(one), outcome.objects.get(addressOf(one.ref))));
      return;
    }
    const { message } = outcome;
    const namespace = /namespaces "([^"]+)" not found/.exec(message)?.[1];
    if (waits && namespace !== undefined && !absentNamespaces.has(namespace)) {
      absentNamespaces.add(namespace);
      return check(batch);
    }
    const [only] = batch;
    if (only === undefined || batch.length > 1) {
      await check(batch.slice(0, batch.length >> 1));
      return check(batch.slice(batch.length >> 1));
    }

    const missing = /"([^"]+)" not found|with name (\S+) was found/.exec(message);
    const comesFirst = missing && (waits || created.some(({ name }) => name === (missing[1] ?? missing[2])));
    if (typeOf(only.ref) === "Job.batch" && message.includes("field is immutable")) {
      steps.push({ ...only, action: "replace", live: liveOf(only) });
      return;
    }
    const now = liveOf(only);
    const step = { ...compare(only, manager, now), refusal: message };
    const handover = now && handoverFor(message, only.body, now, manager);
    if (handover) {
      // A controller that writes an old API version brings the refusal back, even when nothing is to change.
      const isApplied = step.action === "update" && sameValue(heldBy(now, manager), reveal(only.body));
      steps.push({ ...step, action: isApplied ? "none" : step.action, removes: handover.removes });
    } else if (comesFirst && namespace === undefined) unchecked.push(only);
    else if (awaitsDefinition(only) || (waits && !isBuiltIn(only.ref) && UNDEFINED.test(message))) {
      unchecked.push({ ...only, refusal: message });
    } else if (mayDependOnOthers(message)) steps.push({ ...step, blockers: [] });
    else if (hasUnknown(only.body) && !NO_SUCH_FIELD.test(message)) {
      steps.push(step);
      notes.add(uncheckedNote(only, message));
    } else throw refusal(only, message, namespace);
  };

  const awaitsDefinition = ({ ref }: Manifest): boolean => {
    const defines = ({ body }: Manifest): boolean => kindsDefinedBy(body).some((kind) => typeOf(kind) === typeOf(ref));
    return steps.some((step) => defines(step) && step.action !== "none");
  };

  // CRDs are checked first, because the result for a custom resource depends on whether its CRD changes.
  const isDefinition = ({ body }: Manifest): number => Number(kindsDefinedBy(body).length > 0);
  await check(manifests.toSorted((a, b) => isDefinition(b) - isDefinition(a)));
  if (unchecked.length > 0) {
    const some = unchecked.length === 1 ? "1 object" : `${unchecked.length} objects`;
    notes.add(`the server could not check ${some}, for want of a namespace, CRD or other object that comes first`);
  }
  return [...steps, ...unchecked.map((manifest) => compare(manifest, manager, liveOf(manifest)))];
}

/** The server may have refused it only for what was left out. Any other cause is worth reading now. */
function uncheckedNote({ ref }: Manifest, message: string): string {
  const note = `the server can't check ${addressOf(ref)} before all its values are known`;
  const listed = message.split("\n").filter((line) => line.startsWith("* "));
  const causes = (listed.length > 0 ? listed : [message]).filter((cause) => !LEFT_OUT.test(cause));
  return causes.length > 0 ? `${note}. Without them it says: ${causes.join("\n")}` : note;
}

function compare(manifest: Manifest, manager: string, live?: ValueMap, answer?: ValueMap): PlannedObject {
  const predicted = answer && withUnknowns(manifest.body, answer);
  const step = (action: PlannedObject["action"]): PlannedObject => ({ ...manifest, action, live, predicted });
  if (live === undefined) return step("create");
  // A Job runs once, so only a new one can succeed where it failed.
  if (typeOf(manifest.ref) === "Job.batch" && unready(live)?.state === "failed") {
    return { ...step("replace"), predicted: undefined };
  }
  // Hardly any field of a Job's spec can be changed.
  if (typeOf(manifest.ref) === "Job.batch" && hasUnknown(manifest.body.spec ?? null)) return step("replace");
  if (fieldsOf(live, manager) === undefined) return step("import");
  if (predicted === undefined || hasUnknown(manifest.body)) return step("update");
  if (!isDeepStrictEqual(content(live), content(predicted))) return step("update");
  return step(isDeepStrictEqual(fieldsOf(live, manager), fieldsOf(predicted, manager)) ? "none" : "claim");
}
