import type { Driver, StateAccess } from "../adapters/adapter.ts";
import { diagnosticsOf, failure } from "../core/diagnostics.ts";
import { isRunningHere } from "../host/machine.ts";
import type { Ledger } from "../state/ledger.ts";
import type { LockHolder } from "../state/store.ts";
import { accessOf, askLedgers, type Filed, ledgerWithPast } from "./former-stacks.ts";
import { afterBothKilled } from "./guards/killed-tool.ts";
import { guardRescue } from "./guards/rescue.ts";
import { describeHolder } from "./locks.ts";
import { selectOne } from "./select.ts";
import type { Workspace } from "./workspace.ts";

export interface Unlocked {
  readonly id: string;
  /** Who held each lock that was cleared. */
  readonly cleared: readonly string[];
  /** What else a write that was cut off had left. */
  readonly mended: readonly string[];
  /** What may exist outside the state, where the locks show that the tool was killed in an apply. */
  readonly untracked?: string;
}

/** A lock of stackctl's. It has no holder if its record is damaged. */
interface OwnLock {
  readonly ledger: Ledger;
  readonly holder?: LockHolder;
}

interface ToolState {
  readonly driver: Driver;
  readonly access: StateAccess;
  /** The receipt that points at it. */
  readonly filed?: Filed;
}

/** Clears stackctl's lock of an id and its tool's, also in the place that a move was taking its state from. */
export async function unlock(workspace: Workspace, selector: string, force: boolean): Promise<Unlocked> {
  const { id, own, states } = await find(workspace, selector);
  const toolHolders = await Promise.all(states.map(({ driver, access }) => driver.lockHolder(access)));
  const cleared = [
    ...own.map(({ holder }) => (holder ? describeHolder(holder) : "someone who left no name")),
    ...toolHolders.flatMap((who) => who ?? []),
  ];
  const alive = own.some(({ holder }) => holder && isRunningHere(holder)) || workspace.data.isClaimed(id);
  if (cleared.length > 0 && alive && !force) {
    throw failure("still-running", `the run that locked ${id}, or its tool, is still at work on this machine`, {
      hint: "let it finish, so that it saves its state; --force clears the locks anyway",
    });
  }
  const mended: string[] = [];
  let untracked: string | undefined;
  for (const [index, { driver, access, filed }] of states.entries()) {
    // The tool's lock is the only sign of that, so the receipt must say it before the lock goes.
    const killed = toolHolders[index] && filed && afterBothKilled(filed.receipt, driver, workspace.data);
    if (killed && !(await keptItsState(workspace, id))) {
      await filed.ledger.record(killed);
      untracked = killed.untracked;
    }
    const what = await driver.mend?.(access);
    if (what) mended.push(what);
    if (toolHolders[index]) await driver.unlock(access);
  }
  for (const { ledger, holder } of own) await ledger.unlock(id, holder?.id);
  return { id, cleared, mended, untracked };
}

/** A tool that could neither save nor unlock has still ended by itself, and left all that it made in a rescue file. */
async function keptItsState(workspace: Workspace, id: string): Promise<boolean> {
  if (!(await workspace.project.stacks.get(id)?.enabled())) return false;
  const problems = await guardRescue(workspace.stack(id), "read").then(() => [], diagnosticsOf);
  return problems.some(({ code }) => code === "state-not-saved");
}

async function find(workspace: Workspace, selector: string): Promise<{ id: string } & Traces> {
  if (!(await workspace.project.stacks.get(selector)?.enabled())) {
    const former = await tracesOf(workspace, selector);
    const traced = former.own.length + former.states.length > 0;
    if (traced || (await ledgerWithPast(workspace, selector))) return { id: selector, ...former };
  }
  const stack = await selectOne(workspace, selector);
  const { own, states } = await tracesOf(workspace, stack.id);
  const access = await stack.state.access();
  const elsewhere = states.filter((one) => one.access.location.uri !== access.location.uri);
  const filed = states.find((one) => one.access.location.uri === access.location.uri)?.filed;
  return { id: stack.id, own, states: [{ driver: await stack.driver(), access, filed }, ...elsewhere] };
}

interface Traces {
  readonly own: readonly OwnLock[];
  readonly states: readonly ToolState[];
}

async function tracesOf(workspace: Workspace, id: string): Promise<Traces> {
  const [own, states] = await Promise.all([
    askLedgers(workspace, id, (ledger) =>
      ledger.holder(id).then(
        (holder): OwnLock | undefined => holder && { ledger, holder },
        (thrown: unknown) => {
          if (diagnosticsOf(thrown)[0]?.code === "lock-unreadable") return { ledger };
          throw thrown;
        },
      ),
    ),
    askLedgers(workspace, id, async (ledger) => {
      const receipt = await ledger.receipt(id);
      if (!receipt) return undefined;
      const filed = { ledger, receipt };
      return { driver: await workspace.driver(receipt.tool), access: accessOf(workspace, filed), filed };
    }),
  ]);
  return { own, states };
}
