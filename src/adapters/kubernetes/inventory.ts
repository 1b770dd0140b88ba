import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { fromPlain, toPlain } from "../../core/json.ts";
import type { ValueMap } from "../../core/values.ts";
import type { StoredState } from "../contract/index.ts";
import { readOwnState, writeOwnState } from "../own-state.ts";

const entrySchema = z.object({
  ref: z.object({ group: z.string(), kind: z.string(), namespace: z.string(), name: z.string() }),
  /** Absent while the object is only about to be created. */
  uid: z.string().optional(),
  /** Set on a new custom resource until an apply has waited for its first status. */
  new: z.literal(true).optional(),
  /** The places in it that hold secrets, or did. */
  secrets: z.array(z.string()),
  /** For drift: the fields that the stack set, and what they held afterwards. Absent while it is being applied. */
  baseline: z.object({ apiVersion: z.string(), fields: z.string(), values: z.string() }).optional(),
});

const inventorySchema = z.object({
  cluster: z.object({ uid: z.string().optional(), server: z.string() }),
  /** The stack's field manager. It is stored so that the stack still owns its objects after a rename. */
  manager: z.string(),
  objects: z.array(entrySchema),
  /** The Helm release that holds the objects. */
  release: z
    .object({
      name: z.string(),
      namespace: z.string(),
      /** The label by which the release's records name this stack. It is stored so that it outlasts a rename. */
      owner: z.string(),
      /**
       * The revision that the baselines describe, digests of the chart's files, and the fields that differ from one
       * render to the next. Absent while an apply is at work.
       */
      deployed: z
        .object({ revision: z.number(), chart: z.string(), crds: z.string(), varying: z.array(z.string()) })
        .optional(),
    })
    .optional(),
});

export type InventoryEntry = z.infer<typeof entrySchema>;

/** Every object that the stack may have put into its cluster. */
export type Inventory = z.infer<typeof inventorySchema>;

export interface StoredInventory {
  readonly inventory: Inventory;
  readonly outputs: ValueMap;
}

export async function readStored(place: StoredState): Promise<StoredInventory | undefined> {
  const state = await readOwnState(place);
  if (state === undefined) return undefined;
  const inventory = inventorySchema.safeParse(toPlain(state.data)).data;
  if (inventory === undefined) {
    throw failure("bad-state", `${place.location.uri} has no readable list of objects`, {
      hint: "restore it from an earlier version or a backup",
    });
  }
  return { inventory, outputs: state.outputs };
}

export function writeStored(place: StoredState, { inventory, outputs }: StoredInventory): Promise<void> {
  return writeOwnState(place, { outputs, data: fromPlain(inventory) as ValueMap });
}
