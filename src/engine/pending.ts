import pLimit from "p-limit";
import { Failure, gather } from "../core/diagnostics.ts";
import { Unknown } from "../core/values.ts";
import { appliedInFull } from "../state/receipt.ts";
import { receiptMatches, sourceDigest } from "./digests.ts";
import { answerFrom, appliedOutputs } from "./outputs.ts";
import { resolveStack } from "./resolve.ts";
import type { Picked } from "./select.ts";
import type { Stack } from "./stack.ts";

/** How many stacks have their receipts and state read at once. */
export const READS_AT_ONCE = 16;

export async function pendingStacks(stacks: readonly Stack[]): Promise<Picked> {
  const limit = pLimit(READS_AT_ONCE);
  const reasons = await gather(stacks.map((stack) => limit(() => whyPending(stack))));
  return { reasons: new Map(stacks.flatMap(({ id }, index) => (reasons[index] ? [[id, reasons[index]]] : []))) };
}

/** Why a stack's receipt doesn't match, or undefined if it does. */
export async function whyPending(stack: Stack): Promise<string | undefined> {
  const receipt = await stack.state.receipt();
  if (!receipt) return (await stack.state.snapshot()).applied ? "it has no receipt" : "never applied";
  if (receipt.outcome === "started") return `its last ${receipt.operation} has not ended`;
  if (receipt.outcome === "failed") return `its last ${receipt.operation} failed`;
  if (receipt.outcome === "cancelled") return `its last ${receipt.operation} was interrupted`;
  if (!receipt.complete) return `its last ${receipt.operation} was partial`;
  if (!appliedInFull(receipt)) return receipt.outcome;
  if (!(await stack.state.isAsReceipted())) return "its state has moved on since its last apply";
  if (receipt.digests.source !== (await sourceDigest(stack))) return "its source changed";

  // An output that a dependency has yet to gain is a change of inputs here, and a plan's to judge.
  const applied = answerFrom(appliedOutputs(stack.workspace));
  const resolved = await resolveStack(stack, (request) => applied(request).catch(unknownIfAbsent));
  return resolved.kind === "resolved" && (await receiptMatches(stack, resolved)) ? undefined : "its inputs changed";
}

function unknownIfAbsent(thrown: unknown): Unknown {
  if (thrown instanceof Failure && thrown.diagnostics[0]?.code === "unknown-output") return new Unknown();
  throw thrown;
}
