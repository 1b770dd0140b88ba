import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { fromPlain, toPlain } from "../../core/json.ts";
import type { ValueMap } from "../../core/values.ts";
import type { Job } from "../adapter.ts";
import { readOwnState, writeOwnState } from "../own-state.ts";

const entrySchema = z.object({
  ref: z.object({ group: z.string(), kind: z.string(), namespace: z.string(), name: z.string() }),
  /** Absent while the object is only about to be created. */
  uid: z.string().optional(),
  /** Set from the creation of a custom resource until an apply has waited for its first status. */
  new: z.literal(true).optional(),
  /** The places in it that hold secrets, or did. */
  secrets: z.array(z.string()),
  /** For drift: the fields that the stack set, and what they held afterwards. Absent while it is being applied. */
  baseline: z.object({ apiVersion: z.string(), fields: z.string(), values: z.string() }).optional(),
});

const inventorySchema = z.object({
  cluster: z.object({ uid: z.string().optional(), server: z.string() }),
  /** Kept, so that a stack still owns its objects after it is renamed. */
  manager: z.string(),
  objects: z.array(entrySchema),
});

export type Entry = z.infer<typeof entrySchema>;

/** Every object that the stack may have put into its cluster. */
export type Inventory = z.infer<typeof inventorySchema>;

export interface Stored {
  readonly inventory: Inventory;
  readonly outputs: ValueMap;
}

export async function readStored(job: Job): Promise<Stored | undefined> {
  const state = await readOwnState(job);
  if (state === undefined) return undefined;
  const inventory = inventorySchema.safeParse(toPlain(state.data)).data;
  if (inventory === undefined) {
    throw failure("bad-state", `${job.location.uri} has no readable list of objects`, {
      hint: "restore it from an earlier version or a backup",
    });
  }
  return { inventory, outputs: state.outputs };
}

export function writeStored(job: Job, { inventory, outputs }: Stored): Promise<void> {
  return writeOwnState(job, { outputs, data: fromPlain(inventory) as ValueMap });
}
