import type { Driver, StateAccess } from "../adapters/adapter.ts";
import { diagnosticsOf, failure } from "../core/diagnostics.ts";
import { isRunningHere } from "../host/machine.ts";
import type { Ledger } from "../state/ledger.ts";
import type { LockHolder } from "../state/store.ts";
import { accessOf, askLedgers, ledgerWithPast } from "./former-stacks.ts";
import { describeHolder } from "./locks.ts";
import { selectOne } from "./select.ts";
import type { Workspace } from "./workspace.ts";

export interface Unlocked {
  readonly id: string;
  /** Who held each lock that was cleared. */
  readonly cleared: readonly string[];
  /** What else a write that was cut off had left. */
  readonly mended: readonly string[];
}

/** A lock of stackctl's. It has no holder if its record is damaged. */
interface OwnLock {
  readonly ledger: Ledger;
  readonly holder?: LockHolder;
}

interface ToolState {
  readonly driver: Driver;
  readonly access: StateAccess;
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
  for (const [index, { driver, access }] of states.entries()) {
    const what = await driver.mend?.(access);
    if (what) mended.push(what);
    if (toolHolders[index]) await driver.unlock(access);
  }
  for (const { ledger, holder } of own) await ledger.unlock(id, holder?.id);
  return { id, cleared, mended };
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
  return { id: stack.id, own, states: [{ driver: await stack.driver(), access }, ...elsewhere] };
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
      return (
        receipt && { driver: await workspace.driver(receipt.tool), access: accessOf(workspace, { ledger, receipt }) }
      );
    }),
  ]);
  return { own, states };
}
