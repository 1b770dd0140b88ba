import * as z from "zod";
import { sourceDigests } from "./digests.ts";
import { count, type DocumentFormat, storedValue } from "./document.ts";

const schema = z.object({
  id: z.string(),
  operation: z.enum(["apply", "destroy", "move", "forget"]),
  /** `started` stands until the operation ends, so it also marks one that never did. */
  outcome: z.enum(["started", "applied", "unchanged", "destroyed", "moved", "forgotten", "failed", "cancelled"]),
  /** False unless it succeeded, with nothing such as `-target` narrowing it. */
  complete: z.boolean(),
  started: z.iso.datetime(),
  ended: z.iso.datetime().optional(),
  /** `user@host`, or the actor of a CI job. */
  caller: z.string(),
  commit: z.string().optional(),
  /** The work tree differed from the commit. */
  dirty: z.boolean().optional(),
  branch: z.string().optional(),
  /** Tells this project's receipts from those of a namesake in another repository or folder. */
  repository: z.object({ address: z.string(), folder: z.string(), began: z.string().optional() }).optional(),
  tool: z.string(),
  source: z.string(),
  location: z.object({ uri: z.string(), details: z.record(z.string(), z.string()) }),
  state_version: z.string().optional(),
  /** Whether the state held a resource or an output. Release 0.1 did not record that. */
  state_applied: z.boolean().optional(),
  /** While an apply runs: what its plan creates or replaces. */
  creating: z.array(z.string()).readonly().optional(),
  /** What may exist outside the state, in words, because the tool was killed before it could save. */
  untracked: z.string().optional(),
  dependencies: z.array(z.string()).readonly(),
  /** The release values that the stack used. */
  release: storedValue,
  /** The outputs that it used, by stack id. Secret ones are left out. */
  outputs_used: storedValue,
  /** Its own outputs that were null, which a tool may leave out of state. */
  null_outputs: z.array(z.string()).readonly(),
  /** Where the state holds credentials, so that they stay hidden once their variables have changed. */
  credentials: z
    .array(
      z.object({
        path: z.array(z.union([z.string(), count])).readonly(),
        in_key: z.boolean().optional(),
        before: count,
        after: count,
      }),
    )
    .readonly()
    .optional(),
  /** For each output that differs in every plan, the value that the approval of this apply showed. */
  approved_outputs: storedValue.optional(),
  digests: sourceDigests.extend({ inputs: z.string() }),
  /** How many changes there were of each action. */
  changes: z.record(z.string(), count),
  skip_gate: z.string().optional(),
  /** After `state move`: the id that the state had. */
  moved_from: z.string().optional(),
});

/** The record of one operation on one stack. */
export type Receipt = Readonly<z.infer<typeof schema>>;

export const RECEIPT: DocumentFormat<Receipt> = {
  name: "receipt",
  version: 1,
  schema,
  remedy: "restore the object's previous version, or delete it: the next apply writes a new one",
};

/** Whether it records an apply that went all the way. */
export function appliedInFull(receipt: Receipt): boolean {
  return receipt.complete && (receipt.operation === "apply" || receipt.operation === "move");
}

/** Whether the state held something when the receipt was written. Where that wasn't recorded, any state counts. */
export function heldState({ state_applied, state_version, operation, complete }: Receipt): boolean {
  return state_applied ?? (state_version !== undefined && !(operation === "destroy" && complete));
}

/** Whether a state that holds nothing should, by this receipt, still hold what was applied. */
export function isLost(receipt: Receipt, empty: { readonly exists: boolean; readonly version?: string }): boolean {
  const { outcome, operation, state_applied, state_version } = receipt;
  if (!heldState(receipt)) return false;
  if (!empty.exists) return !(outcome === "started" && operation === "destroy");
  if (empty.version === state_version) return state_applied === true;
  // A tool that outlives stackctl may empty the state, and no receipt records that.
  return outcome !== "started";
}
