import type { Value } from "../../core/values.ts";
import { deleteAll } from "../kubernetes/apply.ts";
import { CRD, inStages } from "../kubernetes/kinds.ts";
import { addressOf, type Manifest, type Ref, typeOf, uidOf } from "../kubernetes/objects.ts";
import type { Removal } from "../kubernetes/removals.ts";
import { textAt } from "../value-at.ts";
import type { ReleaseContext } from "./context.ts";
import { belongsTo, byAddress } from "./objects.ts";

export interface Leaving {
  /** The objects of the revision that Helm removes from. */
  readonly ofHelm: readonly Manifest[];
  /** Those of other revisions. Helm forgets what a failed upgrade has made, so stackctl deletes that itself. */
  readonly others: readonly Manifest[];
  readonly staying: readonly Manifest[];
  /** The contents of `crds/`. Helm deletes one that the release has had as a template. */
  readonly definitions: readonly Manifest[];
  readonly isUninstall: boolean;
}

/** Says for each object that leaves the release whether it is deleted, by Helm's rules. */
export async function planRemovals(
  context: ReleaseContext,
  { ofHelm, others, staying, definitions, isUninstall }: Leaving,
): Promise<Removal[]> {
  const { cluster, inventory, release } = context;
  const [recorded, entries, kept, defined] = [
    byAddress(ofHelm),
    byAddress(inventory.objects),
    byAddress(staying),
    byAddress(definitions),
  ];
  const leaving = [...byAddress<{ ref: Ref }>([...inventory.objects, ...others, ...ofHelm])]
    .filter(([address]) => !kept.has(address) && (recorded.has(address) || !defined.has(address)))
    .map(([, { ref }]) => ref);
  const objects = await cluster.get(leaving);

  return leaving.flatMap((ref): Removal[] => {
    const address = addressOf(ref);
    const [live, manifest] = [objects.get(address), recorded.get(address)];
    if (live === undefined) return [];
    const found = { ref, live, entry: entries.get(address) ?? { ref, secrets: [] } };
    const forget = (why: string): Removal[] => [{ ...found, action: "forget", why }];
    // An uninstall reads the policy from the release's manifest, and an upgrade from the cluster.
    if (isKept(manifest && isUninstall ? manifest.body : live)) return forget("it has helm.sh/resource-policy: keep");
    if (manifest || belongsTo(live, release)) return [{ ...found, action: "delete" }];
    return forget(typeOf(ref) === CRD ? "Helm never deletes what is in crds/" : "it is not the release's");
  });
}

function isKept(object: Value): boolean {
  return textAt(object, "metadata", "annotations", "helm.sh/resource-policy").trim().toLowerCase() === "keep";
}

/** Deletes what Helm has overlooked, and waits until all is gone, which Helm does not. */
export async function finishRemovals(context: ReleaseContext, removals: readonly Removal[]): Promise<void> {
  const doomed = removals.filter(({ action }) => action === "delete");
  const now = await context.cluster.get(doomed.map(({ ref }) => ref));
  const left = doomed.filter(({ ref, live }) => {
    const object = now.get(addressOf(ref));
    return uidOf(object) === uidOf(live) && belongsTo(object, context.release);
  });
  for (const stage of inStages(left).reverse()) await deleteAll(context, stage);
}
