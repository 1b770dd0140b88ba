import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { StateAccess, UnsavedState } from "../../adapters/adapter.ts";
import { pushHint } from "../../adapters/push-hint.ts";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { readIfThere } from "../../host/files.ts";
import type { Ledger } from "../../state/ledger.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Filed } from "../former-stacks.ts";
import type { Stack } from "../stack.ts";
import { rescueFile } from "../step.ts";
import type { Workspace } from "../workspace.ts";

/** State that a tool could not save. */
interface Rescue {
  readonly bytes: Buffer;
  /** Undefined where only the store has it. */
  readonly file?: string;
  /** The tool's command that puts it back. Undefined once that is done. */
  readonly push?: readonly string[];
}

/** Keeps a second copy of unsaved state in the store, if that takes it, and says how to push it. */
export async function reportUnsaved(stack: Stack, unsaved: UnsavedState): Promise<Failure> {
  const file = rescueFile(stack);
  const ledger = await stack.state.ledger();
  const key = ledger.rescueKey(stack.id);
  const uploaded = await readFile(file)
    .then((bytes) => ledger.store.write(key, bytes))
    .catch(() => false);
  const copies = uploaded ? `${file}, and ${ledger.store.uri(key)}` : `${file}, and nowhere else: keep that file`;
  const message = `the state of ${stack.id} could not be saved. It is in ${copies}\n${unsaved.message}`;
  return failure("state-not-saved", message, { hint: pushHint(stack.id, unsaved.pushCommand, file) });
}

/** Refuses a stack whose newest state is in a rescue file. A job that may write clears one that has been pushed. */
export async function guardRescue(stack: Stack, access: "read" | "write"): Promise<void> {
  const { id, state, workspace } = stack;
  const rescue = await rescueOf(stack);
  if (!rescue?.push) return rescue && access === "write" ? discard(stack) : undefined;

  const file = rescue.file ?? workspace.data.path("rescue", `${id}.state`);
  if (!rescue.file) {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, rescue.bytes, { mode: 0o600 });
  }
  // A tool pushes nothing over newer state, so pushing can't be the only way out.
  const overtaken = (await state.receipt())?.complete;
  const otherwise = overtaken ? "; if it was pushed from elsewhere, or all in it is imported, delete the file" : "";
  throw failure("state-not-saved", `an apply of ${id} could not save its state, which is waiting in ${file}`, {
    hint: pushHint(id, rescue.push, file) + otherwise,
  });
}

/** Clears a rescue file as soon as it is pushed: later changes would make it look as if it never was. */
export async function clearPushed(stack: Stack): Promise<void> {
  stack.state.refresh();
  const rescue = await rescueOf(stack);
  if (rescue && !rescue.push) await discard(stack);
}

/** Refuses to move state that is not the newest. */
export async function guardMove(workspace: Workspace, { ledger, receipt }: Filed, from: StateAccess): Promise<void> {
  const rescue = await findRescue(workspace, ledger, receipt, from, receipt.tool);
  if (!rescue?.push) return;
  const place = rescue.file ?? ledger.store.uri(ledger.rescueKey(from.id));
  throw failure("state-not-saved", `the newest state of ${from.id} is in ${place}`, {
    hint: "put its files back as they were, and push that state before moving it",
  });
}

async function rescueOf(stack: Stack): Promise<Rescue | undefined> {
  const { workspace, state } = stack;
  const [ledger, receipt, access] = await Promise.all([state.ledger(), state.receipt(), state.access()]);
  return findRescue(workspace, ledger, receipt, access, (await stack.outline()).tool);
}

async function findRescue(
  workspace: Workspace,
  ledger: Ledger,
  receipt: Receipt | undefined,
  access: StateAccess,
  tool: string,
): Promise<Rescue | undefined> {
  const { id } = access;
  const file = rescueFile({ id, workspace });
  const local = readIfThere(file);
  const bytes = local ?? (receipt && !receipt.complete ? await ledger.store.read(ledger.rescueKey(id)) : undefined);
  return bytes && { bytes, file: local && file, push: await (await workspace.driver(tool)).unpushed?.(access, bytes) };
}

async function discard(stack: Stack): Promise<void> {
  const ledger = await stack.state.ledger();
  await ledger.store.remove(ledger.rescueKey(stack.id));
  for (const file of [rescueFile(stack), stack.workspace.data.peek("rescue", `${stack.id}.state`)]) {
    await rm(file, { force: true });
  }
}
