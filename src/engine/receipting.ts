import type { Plan } from "../adapters/adapter.ts";
import type { Change } from "../core/results.ts";
import { storeValue } from "../core/stored-value.ts";
import { isMap } from "../core/values.ts";
import { caller } from "../host/machine.ts";
import { repositoryOf } from "../host/repository.ts";
import { isRemote, shownAddress } from "../host/sources/index.ts";
import { heldState, type Receipt } from "../state/receipt.ts";
import { killedIn, noteToolEnded } from "./guards/killed-tool.ts";
import type { Resolved } from "./resolve.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** Records that an apply or destroy is about to change things. */
export async function openReceipt(
  stack: Stack,
  resolved: Resolved,
  facts: Pick<Receipt, "operation" | "digests" | "skip_gate">,
  planned: readonly Change[],
): Promise<Receipt> {
  const { id, workspace, state } = stack;
  const { tool } = await stack.outline();
  const [previous, snapshot] = await Promise.all([state.receipt(), state.snapshot()]);
  const [head, repository] = await Promise.all([workspace.head(), repositoryOf(workspace.git)]);
  const { outputs, release } = resolved.view.used();
  const receipt: Receipt = {
    id,
    ...facts,
    outcome: "started",
    complete: false,
    started: new Date().toISOString(),
    caller: caller(workspace.options.env),
    ...head,
    branch: head && (await workspace.git.branch()),
    repository: repository && { address: repository.address, folder: repository.folder, began: repository.began },
    tool,
    source: await recordedSource(stack),
    location: (await state.access()).location,
    state_version: snapshot.version,
    state_applied: snapshot.applied,
    creating: planned.filter(createsResource).map(({ address }) => workspace.masker.mask(address)),
    dependencies: (await stack.dependencies()).map((dependency) => dependency.id),
    release: storeValue(stack.environment.withoutCredentials(release)),
    outputs_used: storeValue(workspace.masker.conceal(outputs)),
    null_outputs: previous?.null_outputs ?? [],
    changes: {},
  };
  if (previous?.outcome === "started") await (await state.ledger()).archive(previous);
  await state.record(receipt);
  return receipt;
}

/** A stack's source as receipts have it, with no credential that stands in its address. */
export async function recordedSource(stack: Stack): Promise<string> {
  const { source } = await stack.outline();
  return isRemote(source) ? stack.workspace.masker.mask(shownAddress(source)) : source;
}

function createsResource({ address, action }: Change): boolean {
  return (action === "create" || action === "replace") && !address.startsWith("output.");
}

interface Ending extends Pick<Receipt, "outcome" | "complete"> {
  readonly plan: Plan;
  readonly changes: readonly Change[];
  /** What a failed operation threw. */
  readonly thrown?: unknown;
}

/** Records how it ended, with the version that the state has now. */
export async function closeReceipt(stack: Stack, opened: Receipt, ending: Ending): Promise<void> {
  try {
    await stack.state.record(await closed(stack, opened, ending));
  } catch (thrown) {
    if (!killedIn(ending.thrown)) noteToolEnded(stack.workspace.data, opened);
    throw thrown;
  }
}

async function closed({ state, workspace }: Stack, opened: Receipt, ending: Ending): Promise<Receipt> {
  const { outcome, complete, plan } = ending;
  const killed = killedIn(ending.thrown);
  const snapshot = await state.snapshot();
  // No apply deletes its state, so one that is gone by now must still count as lost.
  const vanished = opened.operation === "apply" && opened.state_applied === true && !snapshot.exists;
  const changes: Record<string, number> = {};
  for (const { action } of ending.changes) changes[action] = (changes[action] ?? 0) + 1;
  const held = complete && snapshot.applied ? await state.heldOutputs() : {};
  const planned = isMap(plan.outputs) && opened.operation === "apply" ? Object.keys(plan.outputs) : [];
  return {
    ...opened,
    outcome,
    complete,
    ended: new Date().toISOString(),
    state_version: snapshot.version,
    state_applied: snapshot.applied || vanished,
    creating: undefined,
    untracked: killed && workspace.masker.mask(killed.message),
    null_outputs: complete ? planned.filter((name) => !Object.hasOwn(held, name)) : opened.null_outputs,
    changes,
  };
}

/** Whether, for a stack with no state, it tells of work that never ended or of resources that may be left. */
export function isOpen(receipt: Receipt | undefined): receipt is Receipt {
  if (!receipt) return false;
  const { outcome, operation, complete, untracked } = receipt;
  return (
    outcome === "started" || (operation === "destroy" && !complete) || untracked !== undefined || heldState(receipt)
  );
}

/** Records that a destroy found nothing left, where the last receipt leaves that open. */
export async function settleEmpty({ state, workspace }: Stack): Promise<void> {
  const previous = await state.receipt();
  if (!isOpen(previous)) return;
  await (await state.ledger()).archive(previous);
  await state.record({
    ...previous,
    ...stamp(workspace),
    operation: "destroy",
    outcome: "destroyed",
    complete: true,
    state_version: (await state.snapshot()).version,
    state_applied: false,
    creating: undefined,
    untracked: undefined,
  });
}

/** For an operation that takes no time to speak of, and runs no tool. */
export function stamp({ options }: Workspace): Pick<Receipt, "started" | "ended" | "caller" | "changes"> {
  const now = new Date().toISOString();
  return { started: now, ended: now, caller: caller(options.env), changes: {} };
}
