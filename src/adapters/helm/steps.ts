import { isDeepStrictEqual } from "node:util";
import { failure } from "../../core/diagnostics.ts";
import { canonical } from "../../core/stored-value.ts";
import { hasUnknown, type ValueMap } from "../../core/values.ts";
import type { PlannedObject } from "../kubernetes/blockers.ts";
import type { Objects, Outcome } from "../kubernetes/cluster.ts";
import { content, planSteps } from "../kubernetes/dry-run.ts";
import { isBuiltIn } from "../kubernetes/kinds.ts";
import { inNamespace } from "../kubernetes/manifests.ts";
import { addressOf, type Manifest, refOf, typeOf } from "../kubernetes/objects.ts";
import { mapAt, without } from "../value-at.ts";
import { patched } from "./client-side.ts";
import { MANAGER, type ReleaseContext } from "./context.ts";
import { belongsTo, byAddress, type ChartObject, withoutHooks } from "./objects.ts";

/** What the cluster holds of a release before the apply. */
export interface Before {
  /** The objects of the revision that Helm upgrades from, by address. */
  readonly recorded: ReadonlyMap<string, ChartObject>;
  /** The objects of the revisions that have failed since. */
  readonly attempted: readonly ChartObject[];
  /** The live objects that are as the last apply left them. */
  readonly intact: Objects;
}

export function beforeOf(plan: Omit<Before, "recorded"> & { readonly recorded: readonly ChartObject[] }): Before {
  return { ...plan, recorded: byAddress(withoutHooks(plan.recorded)) };
}

export interface Wanted {
  /** The release's own objects. */
  readonly objects: readonly ChartObject[];
  /** The contents of `crds/`, which stackctl applies itself. */
  readonly definitions: readonly Manifest[];
  /** Whether the last apply had the same `crds/`. */
  readonly sameDefinitions: boolean;
  /** What Helm creates besides: a missing namespace, and hooks. */
  readonly others: readonly Manifest[];
}

/** Compares each object with the cluster. The server is asked only about those that may have changed. */
export async function compareWithCluster(
  context: ReleaseContext,
  before: Before,
  { objects, definitions, sameDefinitions, others }: Wanted,
): Promise<{ steps: PlannedObject[]; notes: string[] }> {
  const { recorded, intact } = before;
  const defined = byAddress(definitions);
  const isUnchanged = ({ ref, body }: Manifest): boolean => {
    const address = addressOf(ref);
    if (!intact.has(address)) return false;
    return defined.has(address) ? sameDefinitions : canonical(body) === canonical(recorded.get(address)?.body ?? null);
  };
  const all = [...others, ...definitions, ...objects];
  const doubtful = all.filter((manifest) => !isUnchanged(manifest));
  const rehearse =
    doubtful.length === 0 || (await context.isServerSide()) ? undefined : clientSideDryRun(context, before, defined);
  const { steps, notes } = await planSteps({ ...context, rehearse }, doubtful);

  await refuseMalformed(context, steps);

  const checked = byAddress(steps);
  const judge = (manifest: Manifest): PlannedObject => {
    const address = addressOf(manifest.ref);
    const step = checked.get(address);
    if (step === undefined) return { ...manifest, action: "none", live: intact.get(address) };
    const { action, live, predicted, body } = step;
    if (live === undefined || action === "replace") return step;
    if (!defined.has(address) && !recorded.has(address) && !belongsTo(live, context.release))
      return { ...step, action: "import" };
    // The server's record of who set each field says nothing here, since Helm goes by its own.
    const isSame = predicted !== undefined && !hasUnknown(body) && isDeepStrictEqual(content(live), content(predicted));
    return { ...step, action: isSame ? "none" : "update" };
  };
  return { steps: all.map(judge), notes };
}

/**
 * A first install mostly creates its namespace, and no dry run can reach that yet. Whether an object is well formed
 * is the same in any namespace, so the server is asked in `default`. All else that it says there is ignored.
 */
async function refuseMalformed({ cluster }: ReleaseContext, steps: readonly PlannedObject[]): Promise<void> {
  // A namespace may give a Pod defaults, which the server checks along with the rest.
  const unseen = steps.filter(
    ({ unseen, ref, body }) =>
      unseen && isBuiltIn(ref) && ref.namespace !== "" && ref.kind !== "Pod" && !hasUnknown(body),
  );
  const outcome = await cluster.dryRun(
    "create",
    unseen.map((step) => inNamespace(step, "default").body),
    MANAGER,
  );
  const errors = outcome.ok ? [] : outcome.message.split(/^(?=Error from server|The \w+ ")/m);
  const malformed = errors.filter(
    (text) => / is invalid: |cannot be handled as/.test(text) && !/denied|already allocated/.test(text),
  );
  if (malformed.length === 0) return;
  const message = `the cluster refuses what the chart renders\n${malformed.join("").replaceAll('error when creating "STDIN": ', "").trim()}`;
  throw failure("kubectl-failed", message, { at: unseen[0]?.at });
}

/** What a client-side upgrade makes of a live object. */
export function afterUpgrade({ recorded, attempted }: Before, body: ValueMap, live: ValueMap): ValueMap {
  const old = recorded.get(addressOf(refOf(body)));
  const isSecret = old !== undefined && typeOf(old.ref) === "Secret";
  const upgraded = patched(
    isSecret ? { ...old.body, data: without(mapAt(old.body, "data"), ...(old.lasting ?? [])) } : old?.body,
    body,
    live,
  );
  return withoutLeftovers(attempted, body, upgraded);
}

/** Drops the fields that only failed revisions have set. A client-side upgrade knows nothing of those. */
export function withoutLeftovers(attempted: Before["attempted"], body: ValueMap, live: ValueMap): ValueMap {
  const address = addressOf(refOf(body));
  return attempted.reduce((now, old) => (addressOf(old.ref) === address ? patched(old.body, body, now) : now), live);
}

/**
 * A server-side dry run would keep the fields that the chart has dropped, and refuse some objects that Helm 3 takes. So
 * the upgrade's result is worked out here, and the server checks that and adds its defaults.
 */
function clientSideDryRun(
  { cluster }: ReleaseContext,
  before: Before,
  definitions: ReadonlyMap<string, Manifest>,
): (bodies: readonly ValueMap[], live: Objects) => Promise<Outcome> {
  return async (bodies, live) => {
    const [applied, created, replaced]: [ValueMap[], ValueMap[], ValueMap[]] = [[], [], []];
    for (const body of bodies) {
      const address = addressOf(refOf(body));
      const now = live.get(address);
      if (definitions.has(address)) applied.push(body);
      else if (now === undefined) created.push(body);
      else replaced.push(afterUpgrade(before, body, now));
    }
    const [objects, warnings]: [Map<string, ValueMap>, string[]] = [new Map(), []];
    for (const ask of [
      () => cluster.apply(applied, MANAGER, { dryRun: true }),
      () => cluster.dryRun("create", created, MANAGER),
      () => cluster.dryRun("replace", replaced, MANAGER),
    ]) {
      const outcome = await ask();
      if (!outcome.ok) return outcome;
      for (const [address, object] of outcome.objects) objects.set(address, object);
      warnings.push(...outcome.warnings);
    }
    return { ok: true, objects, warnings };
  };
}
