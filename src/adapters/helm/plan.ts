import { isDeepStrictEqual } from "node:util";
import { Failure } from "../../core/diagnostics.ts";
import { hasUnknown, Secret, type ValueMap } from "../../core/values.ts";
import type { Job } from "../contract/index.ts";
import { type PlannedObject, withBlockers } from "../kubernetes/blockers.ts";
import type { Objects } from "../kubernetes/cluster.ts";
import { placeManifests, UnknownKinds } from "../kubernetes/dry-run.ts";
import { maskObject } from "../kubernetes/masking.ts";
import { addressOf, type Manifest, refOf } from "../kubernetes/objects.ts";
import { outputSourcesOf, planOutputs } from "../kubernetes/outputs.ts";
import type { ClusterPlan } from "../kubernetes/plan.ts";
import { withUnknowns } from "../kubernetes/unknowns.ts";
import { conditionsOf } from "../kubernetes/wait.ts";
import { valueAt } from "../value-at.ts";
import { digestsOf } from "./chart.ts";
import { intactObjects, placeIn, type ReleaseContext } from "./context.ts";
import { concealed, foresee, secretFields } from "./foresee.ts";
import { byAddress, type ChartObject, expires, hooksOf, type Operation, withoutHooks } from "./objects.ts";
import { offlineIfNeeded } from "./offline.ts";
import type { Revision } from "./records.ts";
import { planRemovals } from "./removals.ts";
import type { Renderer, Rendering } from "./renderer.ts";
import { settledExcept } from "./settled.ts";
import { beforeOf, compareWithCluster } from "./steps.ts";
import { differing, type FieldTest, fieldName, foreseenBody, withSecrets } from "./variation.ts";

/** All that an apply or a destroy will do. */
export interface ReleasePlan extends ClusterPlan {
  /** What Helm is run for. With none, the release stays at its revision. */
  readonly operation?: Operation;
  /** The release's objects and hooks afterwards, or for a destroy, before. */
  readonly objects: readonly ChartObject[];
  /** The names of their fields that a later render will not have the same. */
  readonly varying: readonly string[];
  /** The objects and hooks of the revision that Helm upgrades from. */
  readonly recorded: readonly ChartObject[];
  /** The objects of the revisions that have failed since. */
  readonly attempted: readonly ChartObject[];
  /** The addresses of the steps that come from `crds/`. */
  readonly definitions: ReadonlySet<string>;
  /** The live objects that are as the last apply left them. */
  readonly intact: Objects;
  /** The revision that Helm would make. Absent if the chart was rendered without the cluster. */
  readonly next?: Revision;
}

/** What is read at the same time as the release's records. */
export interface Beginning {
  /** Helm's dry run, with stand-ins for unknown inputs. A failure may yet be got round. */
  readonly dryRun: Rendering | Failure;
  /** The contents of `crds/`. */
  readonly definitions: readonly Manifest[];
  /** The live objects of the inventory. */
  readonly live: Objects;
}

/** What a plan starts from. Every object has its namespace. */
interface Basis extends Pick<ReleasePlan, "recorded" | "attempted" | "intact" | "next"> {
  readonly definitions: readonly Manifest[];
  /** Whether the last apply had the same `crds/`. */
  readonly sameDefinitions: boolean;
}

export async function planRelease(
  context: ReleaseContext,
  renderer: Renderer,
  { dryRun, live, ...beginning }: Beginning,
): Promise<ReleasePlan> {
  const { job, host, release, last, current, attempts = [], isAsDeployed } = context;
  const { inputs, pendingDependencies } = job.stack;
  const offline = await offlineIfNeeded(context, renderer, beginning.definitions, dryRun instanceof UnknownKinds);
  const isKnown = !hasUnknown(inputs);
  if (dryRun instanceof Failure && isKnown && !offline) throw dryRun;
  const first = offline || dryRun instanceof Failure ? undefined : dryRun;
  const way = { host, renderer, options: { offline } };

  const written = renderer.reader.objects(current?.rendered ?? [], release);
  const attempted = attempts.flatMap(({ rendered }) => withoutHooks(renderer.reader.objects(rendered, release)));
  const [recorded, next] = [await placeIn(context, written), first?.revision];
  const definitions = [...byAddress(await placeIn(context, beginning.definitions)).values()];
  const digests = digestsOf(renderer.chart.files);
  const sameFiles = isAsDeployed
    ? release.deployed?.chart === digests.chart
    : next?.chartDigest === current?.chartDigest;
  const basis = {
    recorded,
    next,
    definitions,
    sameDefinitions: release.deployed?.crds === digests.crds,
    attempted: await placeIn(context, attempted),
    intact: intactObjects(context, live),
  };
  const wasSecret = formerSecrets(context, recorded);

  const varying = isKnown && first && (await settledExcept(context, renderer, first, written, sameFiles));
  if (first && varying) {
    // The state knows where the objects of its own revision hold secrets.
    const tests = isAsDeployed
      ? [wasSecret]
      : [wasSecret, await secretFields(way, inputs, first.objects), differing(written, first.objects)];
    const objects = concealed(host, recorded, (...field) => tests.some((test) => test(...field)));
    const plan = { ...(await planWork(context, basis, objects, undefined)), varying };
    if (plan.steps.every(({ ref, action }) => action === "none" || plan.definitions.has(addressOf(ref)))) return plan;
  }

  const objects = await placeIn(
    context,
    withSecrets(await foresee(way, inputs, isKnown || last ? first?.objects : undefined), wasSecret),
    definitions,
  );
  if (offline) {
    // No dry run has looked for their kinds.
    const all = byAddress([...definitions, ...withoutHooks(objects)]);
    placeManifests([...all.values()], await context.cluster.kinds(), release.namespace, pendingDependencies.length > 0);
  }
  const random = objects.flatMap(({ key, random = [] }) => random.map((path) => fieldName(key, path)));
  return { ...(await planWork(context, basis, objects, last ? "upgrade" : "install")), varying: random };
}

async function planWork(
  context: ReleaseContext,
  basis: Basis,
  objects: readonly ChartObject[],
  operation: Operation | undefined,
): Promise<Omit<ReleasePlan, "varying">> {
  const { recorded, attempted, intact, next, sameDefinitions } = basis;
  const own = withoutHooks(objects);
  const removals = await planRemovals(context, {
    ofHelm: withoutHooks(recorded),
    others: attempted,
    staying: own,
    definitions: basis.definitions,
    isUninstall: false,
  });
  const deleted = removals.filter(({ action }) => action === "delete");
  const taken = byAddress([...own, ...deleted]);
  const definitions = basis.definitions.filter(({ ref }) => !taken.has(addressOf(ref)));
  const namespace = operation === "install" ? await missingNamespace(context, own) : [];
  const hooks =
    operation && context.flags.runsHooks ? await checkableHooks(context, hooksOf(objects, operation), own) : [];

  const wanted = { objects: own, definitions, sameDefinitions, others: [...namespace, ...hooks] };
  const compared = await compareWithCluster(context, beforeOf(basis), wanted);
  const ofHooks = byAddress(hooks);
  // A Job that has been removed for its age runs again only with an upgrade.
  const counts = (step: PlannedObject): boolean =>
    !ofHooks.has(addressOf(step.ref)) && !(!operation && !step.live && expires(step));
  const steps = await withBlockers(context, compared.steps.filter(counts), deleted);

  const outputSources = await outputSourcesOf(context, steps);
  const isQuiet = operation === undefined && context.job.stack.pendingDependencies.length === 0;
  return {
    ...{ mode: "normal", operation, objects, recorded, attempted, intact, next, steps, removals, outputSources },
    untouched: [],
    definitions: new Set(byAddress(definitions).keys()),
    notes: compared.notes,
    conditions: await conditionsOf(context, steps),
    outputs: await planOutputs(context, outputSources, foreseenSteps(steps, objects), isQuiet),
  };
}

/** A field stays secret for as long as it keeps its value. A chart may have made it up once, and look it up since. */
function formerSecrets({ inventory }: ReleaseContext, recorded: readonly ChartObject[]): FieldTest {
  const entries = byAddress(inventory.objects);
  const masked = new Map(
    recorded.flatMap(({ key, ref, body }) => {
      const places = entries.get(addressOf(ref))?.secrets ?? [];
      return places.length > 0 ? [[key, maskObject(body, places)] as const] : [];
    }),
  );
  return (key, path, leaf) => {
    const old = valueAt(masked.get(key), ...path);
    return old instanceof Secret && isDeepStrictEqual(old.reveal(), leaf);
  };
}

/** The steps, with what differs in every render unknown. */
export function foreseenSteps(steps: readonly PlannedObject[], objects: readonly ChartObject[]): PlannedObject[] {
  const own = byAddress(withoutHooks(objects));
  return steps.map((step) => {
    const { random } = own.get(addressOf(step.ref)) ?? {};
    if (random === undefined) return step;
    const body = foreseenBody({ body: step.body, random });
    return { ...step, body, predicted: step.predicted && withUnknowns(body, step.predicted) };
  });
}

/** The namespace as Helm creates it. */
export function namespaceOf(name: string, { stack }: Job): Manifest {
  const body: ValueMap = { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { name } } };
  return { ref: refOf(body), body, at: stack.positionOf(["helm", "namespace"]) };
}

async function missingNamespace(
  { cluster, release, job }: ReleaseContext,
  own: readonly Manifest[],
): Promise<Manifest[]> {
  const namespace = namespaceOf(release.namespace, job);
  if (byAddress(own).has(addressOf(namespace.ref))) return [];
  const found = await cluster.get([namespace.ref]).catch((thrown: unknown) => {
    // Someone who may not read the namespace may not create it either.
    if (thrown instanceof Failure && thrown.message.includes("(Forbidden)")) return undefined;
    throw thrown;
  });
  return found?.size === 0 ? [namespace] : [];
}

/** Helm deletes a hook's object before it creates it again. A dry run can't, so it can check only the absent ones. */
async function checkableHooks(
  { cluster }: ReleaseContext,
  hooks: readonly ChartObject[],
  own: readonly Manifest[],
): Promise<Manifest[]> {
  const taken = byAddress(own);
  const named = [...byAddress(hooks).values()].filter(({ ref }) => ref.name !== "" && !taken.has(addressOf(ref)));
  const live = await cluster.get(named.map(({ ref }) => ref));
  return named.filter(({ ref }) => !live.has(addressOf(ref)));
}
