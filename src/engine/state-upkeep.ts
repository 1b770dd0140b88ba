import { isDeepStrictEqual } from "node:util";
import type { StateAccess } from "../adapters/adapter.ts";
import { asWarning, type Diagnostic, failure, suggest } from "../core/diagnostics.ts";
import type { Io } from "../core/events.ts";
import { moveLeftovers } from "../snapshot/leftovers.ts";
import { appliedInFull, isLost } from "../state/receipt.ts";
import { accessOf, askLedgers, type Filed, inFormerBackends, receiptOfFormerStack } from "./former-stacks.ts";
import { guardMove } from "./guards/rescue.ts";
import { describeHolder, lockedError, toolLockedBy, withLock } from "./locks.ts";
import { MissingBackends } from "./missing-backends.ts";
import { findOrphans } from "./orphans.ts";
import { stamp } from "./receipting.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/**
 * Moves state from an old id, or with the stack's own id from where it was last applied, to where the stack's files
 * say. The old receipt goes last, so a move that is cut off is found and finished by the next.
 */
export async function moveState(oldId: string, stack: Stack, io: Io): Promise<{ from?: string; to: string }> {
  const { workspace, state } = stack;
  const [ledger, to] = await Promise.all([state.ledger(), state.access()]);
  const old = await origin(oldId, stack);
  if (!old) {
    if ((await state.receipt())?.moved_from === oldId) {
      await warnOfLocks(workspace, [oldId, stack.id], io);
      return { to: to.location.uri };
    }
    const orphans = (await findOrphans(workspace, [stack.environment])).map(({ receipt }) => receipt.id);
    throw failure("nothing-to-move", `no receipt says that ${oldId} has state outside ${to.location.uri}`, {
      hint: suggest(oldId, orphans) ?? "put its old name and backend back, apply it once, and then change them",
    });
  }
  const { tool } = await stack.outline();
  if (old.receipt.tool !== tool) {
    throw failure("wrong-tool", `the state of ${oldId} is ${old.receipt.tool}'s, and ${stack.id} runs ${tool}`);
  }
  await (await MissingBackends.find(workspace, [stack.environment])).create([stack.environment], io);

  const from = accessOf(workspace, old, to.setting);
  const samePlace = oldId === stack.id && old.ledger.uri === ledger.uri;
  const driver = await stack.driver();
  const lock = { operation: "state move", env: workspace.options.env, warn: warnThrough(io) };
  const move = async (): Promise<void> => {
    if (!isDeepStrictEqual(await old.ledger.receipt(oldId), old.receipt)) {
      throw failure("state-changed", `another run changed ${oldId} just now`, { hint: "move it again" });
    }
    await guardMove(workspace, old, from);
    await carry(old, from, stack, samePlace);
    if (oldId !== stack.id) moveWrittenFiles(workspace, oldId, stack.id);
    if (!samePlace) await retire(workspace, old, "move");
  };
  await withLock(
    { ...lock, ledger: old.ledger, id: oldId, toolHolder: () => driver.lockHolder(from) },
    samePlace ? move : () => withLock({ ...lock, ledger, id: stack.id, toolHolder: () => toolLockedBy(stack) }, move),
  );
  return { from: from.location.uri, to: to.location.uri };
}

function moveWrittenFiles({ checkout, data }: Workspace, from: string, to: string): void {
  const workFolder = (id: string): string => data.peek("work", id.replaceAll("/", "."));
  checkout.repository.written().rename(from, to);
  moveLeftovers(workFolder(from), workFolder(to));
}

/** A move that was cut off at its very end has left only its locks. */
async function warnOfLocks(workspace: Workspace, ids: readonly string[], io: Io): Promise<void> {
  for (const id of new Set(ids)) {
    for (const holder of await askLedgers(workspace, id, (ledger) => ledger.holder(id))) {
      warnThrough(io)(asWarning(lockedError(id, describeHolder(holder))));
    }
  }
}

async function origin(oldId: string, stack: Stack): Promise<Filed | undefined> {
  const { id, workspace, environment, state } = stack;
  if (oldId !== id) {
    if (!(await workspace.project.stacks.get(oldId)?.enabled())) return receiptOfFormerStack(workspace, oldId);
    throw failure("still-a-stack", `${oldId} is still in the files, so it needs its state`, {
      hint: "rename it there first",
    });
  }
  const { uri } = (await state.access()).location;
  const own = await state.receipt();
  if (own && own.location.uri !== uri) return { ledger: await state.ledger(), receipt: own };
  return inFormerBackends(workspace, environment, id);
}

/** The state, and then the receipts that describe it. */
async function carry(old: Filed, from: StateAccess, stack: Stack, samePlace: boolean): Promise<void> {
  const { id, state, workspace } = stack;
  const [driver, ledger, to] = await Promise.all([stack.driver(), state.ledger(), state.access()]);
  const before = await driver.readState(from);
  await driver.moveState(from, to);
  state.refresh();
  // With nothing left to bring, a receipt of the new place is that of an earlier try, or of an apply since.
  if (!before.exists && (await state.receipt())?.location.uri === to.location.uri) return;
  if (!samePlace) for await (const past of old.ledger.history(from.id)) await ledger.archive({ ...past, id });
  const untouched = before.version === old.receipt.state_version;
  await state.record({
    ...old.receipt,
    ...stamp(workspace),
    id,
    operation: "move",
    outcome: "moved",
    complete: appliedInFull(old.receipt),
    location: to.location,
    state_version: untouched ? (await state.snapshot()).version : old.receipt.state_version,
    state_applied: (await state.snapshot()).applied || (!before.applied && isLost(old.receipt, before)),
    creating: undefined,
    moved_from: from.id,
  });
}

/** Stops reporting an orphan. Its state and its resources stay as they are. Returns where that state is. */
export async function forgetOrphan(workspace: Workspace, id: string, io: Io): Promise<string> {
  if (await workspace.project.stacks.get(id)?.enabled()) {
    throw failure("still-a-stack", `${id} is still in the files, so it is no orphan`, {
      hint: "remove or disable it first",
    });
  }
  const old = await receiptOfFormerStack(workspace, id);
  if (!old) throw failure("unknown-orphan", `there is no orphan "${id}"`, { hint: "`stackctl status` lists them" });
  const lock = { ledger: old.ledger, id, operation: "state forget", env: workspace.options.env, warn: warnThrough(io) };
  await withLock(lock, () => retire(workspace, old, "forget"));
  return old.receipt.location.uri;
}

async function retire(workspace: Workspace, { ledger, receipt }: Filed, operation: "move" | "forget"): Promise<void> {
  const outcome = operation === "move" ? "moved" : "forgotten";
  await ledger.archive({ ...receipt, ...stamp(workspace), operation, outcome, complete: false });
  await ledger.drop(receipt.id);
  workspace.formerBackends.noteRetired(ledger, receipt.id);
}

function warnThrough(io: Io): (diagnostic: Diagnostic) => void {
  return (diagnostic) => io.emit({ type: "diagnostic", diagnostic });
}
