import pLimit from "p-limit";
import { gather } from "../../core/diagnostics.ts";
import type { Stack } from "../model/stack.ts";
import { READS_AT_ONCE, whyPending } from "../records/pending.ts";

/** The stacks whose receipt does not match, each with the reason. */
export async function pendingStacks(stacks: readonly Stack[]): Promise<Map<string, string>> {
  const limit = pLimit(READS_AT_ONCE);
  const reasons = await gather(stacks.map((stack) => limit(() => whyPending(stack))));
  return new Map(stacks.flatMap(({ id }, index) => (reasons[index] ? [[id, reasons[index]]] : [])));
}
