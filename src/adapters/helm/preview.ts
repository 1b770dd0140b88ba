import type { Deferral, DriverHost, Job, Preview } from "../contract/index.ts";
import type { StoredInventory } from "../kubernetes/inventory.ts";
import { placeWithoutCluster, previewWithoutCluster } from "../kubernetes/no-cluster.ts";
import { CannotPreview } from "../kubernetes/unknowns.ts";
import type { Flags } from "./arguments.ts";
import { foresee } from "./foresee.ts";
import { byAddress, type ReleaseName, withoutHooks } from "./objects.ts";
import { guessCluster } from "./offline.ts";
import { namespaceOf } from "./plan.ts";
import type { Renderer } from "./renderer.ts";
import { hookChanges, installChange, withRelease } from "./show.ts";
import { settingsOf } from "./spec.ts";
import { foreseenBody, isRandom } from "./variation.ts";

/** The plan of a release whose cluster a dependency has yet to make, or to name. */
export async function previewInstall(
  { job, host, flags, renderer }: { job: Job; host: DriverHost; flags: Flags; renderer: Renderer },
  release: ReleaseName,
  stored: StoredInventory | undefined,
): Promise<Preview | Deferral> {
  const { inputs } = job.stack;
  const definitions = await renderer.definitions(inputs);
  const offline = await guessCluster(job, definitions);
  const rendered = await foresee({ host, renderer, options: { offline } }, inputs);
  const { placed } = placeWithoutCluster([...rendered, ...definitions], release.namespace);
  const objects = rendered.map((object, index) => ({ ...object, ...placed[index] }));
  const own = withoutHooks(objects);
  const nameless = own.find((one) => isRandom(one, ["metadata", "name"]));
  if (nameless)
    throw new CannotPreview(`its cluster isn't there yet, and ${nameless.template} makes up a name`, inputs);

  const namespace = /^(default|kube-(system|public|node-lease))$/.test(release.namespace)
    ? []
    : [namespaceOf(release.namespace, job)];
  const written = byAddress([...namespace, ...definitions, ...own.map((one) => ({ ...one, body: foreseenBody(one) }))]);
  const settings = { ...settingsOf(job.stack), namespace: release.namespace };
  const plan = await previewWithoutCluster({ ...job, args: [] }, host, [...written.values()], settings, stored);
  if (plan.kind === "deferred") return plan;
  const note = `the chart was rendered for Kubernetes ${offline.kubeVersion}, which is kubectl's version`;
  const hooks = hookChanges(objects, [], "install", flags);
  return withRelease(
    { ...plan, notes: [...plan.notes, note] },
    job,
    flags,
    [installChange(release, renderer.chart.metadata)],
    hooks,
  );
}
