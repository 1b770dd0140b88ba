import { afterBothKilled } from "./guards/killed-tool.ts";
import { toolLockedBy } from "./locks.ts";
import type { Stack } from "./stack.ts";

/** `tofu destroy`, `tofu apply -destroy`, `pulumi down`, or a script of such a name. `state rm` destroys nothing. */
const DESTROYING = /\b(destroy|down|teardown)\b/;

/** Runs a command of the user's, and keeps the stack's receipt true to what it did. Resolves to its exit code. */
export async function keepingReceipt(
  stack: Stack,
  command: readonly string[],
  exec: () => Promise<number>,
): Promise<number> {
  const { state, workspace } = stack;
  const [receipt, before] = await Promise.all([state.receipt(), state.snapshot()]);
  const killed = receipt && afterBothKilled(receipt, await stack.driver(), workspace.data);
  const wasLocked = killed !== undefined && (await toolLockedBy(stack)) !== undefined;
  const destroys = before.applied && DESTROYING.test(command.join(" "));

  const exitCode = await exec();
  if (!receipt || !(wasLocked || destroys)) return exitCode;
  state.refresh();
  const [latest, after] = await Promise.all([state.receipt(), state.snapshot()]);
  if (latest?.started !== receipt.started || latest.outcome !== receipt.outcome) return exitCode;
  if (wasLocked && after.version === before.version && !(await toolLockedBy(stack))) {
    // `force-unlock` has removed the only sign that the tool was killed.
    await state.record(killed);
  } else if (destroys && !after.applied) {
    await state.record({ ...receipt, state_applied: false });
  }
  return exitCode;
}
