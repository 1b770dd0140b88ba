import type { Diagnostic } from "../../core/diagnostics.ts";
import { allowsNew, type StateFacts } from "../guards/facts.ts";
import { enforce } from "../guards/index.ts";

/** Asks the guards of a stack's state, and returns their warnings. Under `--allow-new` it then lets the tool start afresh. */
export async function guardState(point: "state" | "missingBackend", facts: StateFacts): Promise<Diagnostic[]> {
  const warnings = await enforce(point, facts);
  const { id, context, config, state } = facts.stack;
  if (context.access === "write" && allowsNew(facts.permissions, id) && !(await state.isApplied())) {
    // A tool may keep a digest of the state that was lost, and refuse to work without that state.
    await (await config.driver()).state.repair?.(await state.access());
  }
  return warnings;
}

/** The same for a plan or a drift check, which must not go by outdated state either. */
export async function guardReading(facts: StateFacts): Promise<Diagnostic[]> {
  const { stack } = facts;
  // The state is asked for now, so that it comes in the same round trip as the receipt.
  await Promise.all([enforce("rescue", { stack }), stack.state.contents().catch(() => {})]);
  return guardState("state", facts);
}
