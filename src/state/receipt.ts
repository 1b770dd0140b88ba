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
  tool: z.string(),
  source: z.string(),
  location: z.object({ uri: z.string(), details: z.record(z.string(), z.string()) }),
  state_version: z.string().optional(),
  dependencies: z.array(z.string()).readonly(),
  /** The release values that the stack used. */
  release: storedValue,
  /** The outputs that it used, by stack id. Secret ones are left out. */
  outputs_used: storedValue,
  /** Its own outputs that were null, which a tool may leave out of state. */
  null_outputs: z.array(z.string()).readonly(),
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
