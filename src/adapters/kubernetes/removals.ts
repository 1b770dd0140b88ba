import type { ValueMap } from "../../core/values.ts";
import type { Context } from "./context.ts";
import type { InventoryEntry } from "./inventory.ts";
import { isInside, kindsDefinedBy } from "./kinds.ts";
import { addressOf, type Ref, typeOf, uidOf } from "./objects.ts";
import { fieldsOf, otherStacks } from "./ownership.ts";

const PERMANENT_NAMESPACES = ["default", "kube-system", "kube-public", "kube-node-lease"];

/** An object that the stack once applied, no longer has, and that is still in the cluster. */
export type Removal = { readonly ref: Ref; readonly entry: InventoryEntry; readonly live: ValueMap } & (
  | { readonly action: "delete" }
  /** With `shared`, the stack gives up its fields, so that the last stack to have the object deletes it. */
  | { readonly action: "forget"; readonly why: string; readonly shared?: boolean }
);

/** Decides which of the entries are the stack's to delete, given the objects that stay. */
export async function planRemovals(
  { cluster, inventory: { manager }, args }: Context,
  entries: readonly InventoryEntry[],
  kept: readonly { readonly ref: Ref; readonly live?: ValueMap }[],
): Promise<{ removals: Removal[]; unselected: InventoryEntry[] }> {
  const objects = await cluster.get(entries.map(({ ref }) => ref));
  // A kind that moved to another API group is the same object under a new address.
  const keptUids = new Set(kept.map(({ live }) => uidOf(live)));
  const existing = entries.flatMap((entry) => {
    const live = objects.get(addressOf(entry.ref));
    return live === undefined || keptUids.has(uidOf(live)) ? [] : [{ ref: entry.ref, entry, live }];
  });
  const unselected = existing.filter(({ live }) => args.selects?.(live) === false);

  const judged = existing
    .filter(({ live }) => args.selects?.(live) !== false)
    .map((found): Removal => {
      const { ref, entry, live } = found;
      const others = otherStacks(live, manager);
      const forget = (why: string, shared?: boolean): Removal => ({ ...found, action: "forget", why, shared });
      if (entry.uid !== undefined && entry.uid !== uidOf(live)) return forget("someone else has made it anew");
      if (fieldsOf(live, manager) === undefined) return forget("this stack manages none of its fields");
      if (others.length > 0) return forget(`${others.join(" and ")} applies it too`, true);
      if (typeOf(ref) === "Namespace" && PERMANENT_NAMESPACES.includes(ref.name)) return forget("Kubernetes needs it");
      return { ...found, action: "delete" };
    });

  const staying = [...kept, ...unselected, ...judged.filter(({ action }) => action === "forget")];
  const removals = judged.map((removal): Removal => {
    const inside = removal.action === "delete" && staying.find(({ ref }) => isInside(ref, removal.ref, removal.live));
    return inside ? { ...removal, action: "forget", why: `${addressOf(inside.ref)} would go with it` } : removal;
  });
  return { removals, unselected: unselected.map(({ entry }) => entry) };
}

export function removalNotes(removal: Removal): string[] {
  const address = addressOf(removal.ref);
  if (removal.action === "forget") return [`${address} stays in the cluster: ${removal.why}`];
  if (typeOf(removal.ref) === "Namespace") return [`deleting ${address} deletes all that is in it, whoever made it`];
  return kindsDefinedBy(removal.live).map(({ kind }) => `deleting ${address} deletes every ${kind}, whoever made it`);
}
