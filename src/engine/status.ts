import pLimit from "p-limit";
import type { StackStanding } from "../core/answers.ts";
import { type Diagnostic, diagnosticsOf, Failure, gather } from "../core/diagnostics.ts";
import { environmentOf } from "../core/ids.ts";
import { redact, type ValueMap } from "../core/values.ts";
import type { Receipt } from "../state/receipt.ts";
import { releaseOf } from "./applied-release.ts";
import { untrackedResources } from "./guards/killed-tool.ts";
import { lostDependency, stateAstray } from "./guards/new-state.ts";
import { lockedBy } from "./locks.ts";
import { knownOrphans, type Remnant } from "./orphans.ts";
import { READS_AT_ONCE, whyPending } from "./pending.ts";
import type { Selection } from "./select.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** What is applied where. An environment that can't be read doesn't hide the others. */
export async function status(
  workspace: Workspace,
  { stacks, environments }: Selection,
): Promise<{ standings: StackStanding[]; orphans: Remnant[]; problems: Diagnostic[] }> {
  const limit = pLimit(READS_AT_ONCE);
  const problems: Diagnostic[] = [];
  const note = (thrown: unknown): void => {
    if (!(thrown instanceof Failure)) throw thrown;
    problems.push(...diagnosticsOf(thrown));
  };

  async function standing(stack: Stack): Promise<StackStanding> {
    const known = { id: stack.id, environment: stack.environment.name, tool: (await stack.outline()).tool };
    try {
      const [receipt, pending, holder] = await gather([stack.state.receipt(), whyPending(stack), lockedBy(stack)]);
      const obstacle = await obstacleOf(stack, pending !== undefined);
      const reason = obstacle ? `${obstacle.message.split("\n")[0]}: ${obstacle.hint}` : pending;
      const broken = receipt?.outcome === "failed" || receipt?.outcome === "cancelled";
      const status = broken ? "failed" : reason === undefined ? "applied" : "pending";
      return { ...known, status, reason, locked_by: holder, ...(receipt && lastOperation(workspace, receipt)) };
    } catch (thrown) {
      note(thrown);
      return { ...known, status: "unknown" };
    }
  }

  const standings = await limit.map(stacks, standing);
  const found = await Promise.all(environments.map((one) => knownOrphans(workspace, one).catch(note)));
  const orphans = [...new Map(found.flatMap((some) => some ?? []).map((one) => [one.receipt.id, one])).values()];
  for (const { receipt } of orphans) {
    const { id, tool } = receipt;
    standings.push({
      id,
      environment: environmentOf(id),
      tool,
      status: "orphaned",
      ...lastOperation(workspace, receipt),
    });
  }
  return { standings, orphans, problems };
}

/** What would make a run refuse the stack. */
async function obstacleOf(stack: Stack, pending: boolean): Promise<Diagnostic | undefined> {
  const astray = await stateAstray(stack);
  return astray ?? (pending ? ((await untrackedResources(stack)) ?? lostDependency(stack)) : undefined);
}

function lastOperation({ masker }: Workspace, receipt: Receipt): Partial<StackStanding> {
  const { ended, started, caller, commit, dirty } = receipt;
  return {
    time: ended ?? started,
    caller,
    commit,
    dirty,
    release: redact(masker.conceal(releaseOf(receipt))) as ValueMap,
  };
}
