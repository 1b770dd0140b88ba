import type { Driver, StateAccess } from "../adapters/adapter.ts";
import { failure } from "../core/diagnostics.ts";
import { isRunningHere } from "../host/machine.ts";
import type { Ledger } from "../state/ledger.ts";
import { describeHolder } from "./locks.ts";
import { selectOne } from "./select.ts";
import { stateAccess } from "./stack-state.ts";
import { receiptOfFormerStack } from "./state-upkeep.ts";
import type { Workspace } from "./workspace.ts";

export interface Unlocked {
  readonly id: string;
  /** Who held each lock that was cleared. */
  readonly cleared: readonly string[];
}

/** Clears stackctl's lock of a stack or an orphan, and its tool's. */
export async function unlock(workspace: Workspace, selector: string, force: boolean): Promise<Unlocked> {
  const { ledger, access, driver } = await locksOf(workspace, selector);
  const { id } = access;
  const [holder, toolHolder] = await Promise.all([ledger.holder(id), driver.lockHolder(access)]);
  if (!holder && !toolHolder) return { id, cleared: [] };
  if (!force && ((holder && isRunningHere(holder)) || workspace.data.isClaimed(id))) {
    throw failure("still-running", `the run that locked ${id}, or its tool, is still at work on this machine`, {
      hint: "let it finish, so that it saves its state; --force clears the locks anyway",
    });
  }
  if (toolHolder) await driver.unlock(access);
  if (holder) await ledger.unlock(id, holder.id);
  return { id, cleared: [holder && describeHolder(holder), toolHolder].flatMap((who) => who ?? []) };
}

async function locksOf(
  workspace: Workspace,
  selector: string,
): Promise<{ ledger: Ledger; access: StateAccess; driver: Driver }> {
  const present = await workspace.project.stacks.get(selector)?.enabled();
  const former = present ? undefined : await receiptOfFormerStack(workspace, selector);
  if (former) {
    const { ledger, receipt } = former;
    const access = stateAccess(workspace, { id: receipt.id, location: receipt.location, store: ledger.store });
    return { ledger, access, driver: await workspace.driver(receipt.tool) };
  }
  const stack = await selectOne(workspace, selector);
  return { ledger: await stack.state.ledger(), access: await stack.state.access(), driver: await stack.driver() };
}
