import type { Plan } from "../adapters/adapter.ts";
import type { Change } from "../core/results.ts";
import { storeValue } from "../core/stored-value.ts";
import { isMap } from "../core/values.ts";
import { caller } from "../host/machine.ts";
import { shownAddress } from "../host/sources/index.ts";
import type { Receipt } from "../state/receipt.ts";
import type { Resolved } from "./resolve.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** Records that an apply or destroy is about to change things. */
export async function openReceipt(
  stack: Stack,
  resolved: Resolved,
  facts: Pick<Receipt, "operation" | "digests" | "skip_gate">,
): Promise<Receipt> {
  const { id, workspace, state } = stack;
  const { tool, source } = await stack.outline();
  const previous = await state.receipt();
  const { outputs, release } = resolved.view.used();
  const receipt: Receipt = {
    id,
    ...facts,
    outcome: "started",
    complete: false,
    started: new Date().toISOString(),
    caller: caller(workspace.options.env),
    ...(await workspace.head()),
    tool,
    source: shownAddress(source),
    location: (await state.access()).location,
    state_version: (await state.snapshot()).version,
    dependencies: (await stack.dependencies()).map((dependency) => dependency.id),
    release: storeValue(release),
    outputs_used: storeValue(workspace.masker.conceal(outputs)),
    null_outputs: previous?.null_outputs ?? [],
    changes: {},
  };
  if (previous?.outcome === "started") await (await state.ledger()).archive(previous);
  await state.record(receipt);
  return receipt;
}

/** Records how it ended, with the version that the state has now. */
export async function closeReceipt(
  { state }: Stack,
  opened: Receipt,
  ending: Pick<Receipt, "outcome" | "complete"> & {
    readonly plan: Plan;
    readonly changes: readonly Change[];
    /** What a failed operation threw. */
    readonly thrown?: unknown;
  },
): Promise<void> {
  const { outcome, complete, plan } = ending;
  const snapshot = await state.snapshot();
  const changes: Record<string, number> = {};
  for (const { action } of ending.changes) changes[action] = (changes[action] ?? 0) + 1;
  const held = complete && snapshot.applied ? await state.heldOutputs() : {};
  const planned = isMap(plan.outputs) && opened.operation === "apply" ? Object.keys(plan.outputs) : [];
  await state.record({
    ...opened,
    outcome,
    complete,
    ended: new Date().toISOString(),
    state_version: snapshot.version,
    null_outputs: complete ? planned.filter((name) => !Object.hasOwn(held, name)) : opened.null_outputs,
    changes,
  });
}

/** Whether it tells of work that never ended, or of a destroy that was not seen through. */
export function isOpen(receipt: Receipt | undefined): receipt is Receipt {
  return receipt?.outcome === "started" || (receipt?.operation === "destroy" && !receipt.complete);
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
  });
}

/** For an operation that takes no time to speak of, and runs no tool. */
export function stamp({ options }: Workspace): Pick<Receipt, "started" | "ended" | "caller" | "changes"> {
  const now = new Date().toISOString();
  return { started: now, ended: now, caller: caller(options.env), changes: {} };
}
