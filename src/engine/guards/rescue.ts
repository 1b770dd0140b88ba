import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";
import type { StateAccess, UnsavedState } from "../../adapters/adapter.ts";
import { pushHint } from "../../adapters/push-hint.ts";
import { isWhole, removeRescued } from "../../adapters/rescue-files.ts";
import { Failure, failure } from "../../core/diagnostics.ts";
import type { Ledger } from "../../state/ledger.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Filed } from "../former-stacks.ts";
import { fetchSealingKey } from "../sealed-rescue.ts";
import type { Stack } from "../stack.ts";
import { rescueFile } from "../step.ts";
import type { Workspace } from "../workspace.ts";
import type { Permissions } from "./permissions.ts";
import { collectUnsaved, formerIds, type RescueCopy, rescueCopies } from "./rescue-copies.ts";

/** A whole copy of unsaved state, held against the state as it is now. */
interface Rescue extends RescueCopy {
  /** The tool's command that puts it back. Undefined once that is done. */
  readonly push?: readonly string[];
}

/** Keeps a second copy of unsaved state in the store, if that takes it, and says how to push it. */
export async function reportUnsaved(stack: Stack, unsaved: UnsavedState): Promise<Failure> {
  const { id } = stack;
  const { state, file, ifLost } = unsaved.rescued;
  const ledger = await stack.state.ledger();
  const uploaded = await ledger.store.write(ledger.rescueKey(id), state).catch(() => false);
  const uri = ledger.store.uri(ledger.rescueKey(id));
  if (file === undefined && !uploaded) return new Failure([ifLost]);
  const copies = file === undefined ? uri : `${file}, and ${uploaded ? uri : "nowhere else: keep that file"}`;
  const fleeting = file !== undefined && !file.startsWith(rescueFile(stack)) && !uploaded;
  const lines = [
    `the state of ${id} could not be saved. It is in ${copies}`,
    ...(fleeting ? ["A restart may clear that folder, so make room on the project's disk and push it soon."] : []),
    unsaved.message,
  ];
  return failure("state-not-saved", lines.join("\n"), {
    hint: file
      ? pushHint(id, unsaved.pushCommand, file)
      : `make room on the disk, and run \`stackctl plan ${id}\`, which fetches it and says how to push it`,
  });
}

/** Refuses a stack whose newest state is in a rescue file. A job that may write clears those that have been pushed. */
export async function guardRescue(
  stack: Stack,
  access: "read" | "write",
  permissions: Permissions = {},
): Promise<void> {
  const { id, state } = stack;
  if (access === "write") await fetchSealingKey(stack);
  const { rescues, damaged } = await rescuesOf(stack);
  const waiting = rescues.find(({ push }) => push);
  if (waiting?.push) {
    const file = waiting.file ?? (await download(stack, waiting.bytes));
    // A tool pushes nothing over newer state, so pushing can't be the only way out.
    const overtaken = (await state.receipt())?.complete;
    const otherwise = overtaken ? "; if it was pushed from elsewhere, or all in it is imported, delete the file" : "";
    throw failure("state-not-saved", `an apply of ${id} could not save its state, which is waiting in ${file}`, {
      hint: pushHint(id, waiting.push, file) + otherwise,
    });
  }
  await guardFormerNames(stack);
  // A plan goes on despite a damaged copy, because it shows what the state lacks.
  if (access === "read") return;
  const [lost] = rescues.length === 0 ? damaged : [];
  if (lost && !permissions.acknowledge?.includes(id)) {
    const place = placeOf(lost, await state.ledger(), id);
    const message = `an apply of ${id} could not save its state, and the copy in ${place} is empty or cut off`;
    throw failure("state-not-saved", `${message}\nWhat that apply made may exist outside the state.`, {
      hint: `see what \`stackctl plan ${id}\` would create, import or delete what exists already, and pass --acknowledge ${id}`,
    });
  }
  await discard(stack, [...rescues, ...damaged]);
}

/** A stack with no state may be one that was renamed after its first apply could not be saved. */
async function guardFormerNames(stack: Stack): Promise<void> {
  const { id, environment, state, workspace } = stack;
  if ((await stack.adapter()).unsavedStateFile === undefined) return;
  // State that can't be read is another guard's to report.
  const snapshot = await state.snapshot().catch(() => undefined);
  if (snapshot === undefined || snapshot.applied) return;
  const ledger = await state.ledger();
  for (const former of formerIds(workspace)) {
    const itsEnvironment = posix.dirname(former);
    const sameName = posix.basename(former) === posix.basename(id);
    const mayBeIt =
      itsEnvironment === environment.name || (sameName && !workspace.project.environments.has(itsEnvironment));
    if (!mayBeIt) continue;
    const receipt = await ledger.receipt(former);
    const [copy] = receipt?.complete ? [] : await rescueCopies(workspace, ledger, former, receipt);
    if (copy === undefined) continue;
    const place = placeOf(copy, ledger, former);
    throw failure("state-not-saved", `${id} has no state, and state that ${former} could not save is in ${place}`, {
      hint:
        `if ${id} was ${former}, put that name back, follow the hint of \`stackctl apply ${former}\`, and then ` +
        `rename it with \`stackctl state move\`; if not, move ${place} to a safe place`,
    });
  }
}

/**
 * The arguments for a command that `exec` runs. A rescue file among them is replaced by a private copy where the tool
 * can't push it as it is. State that a killed run left in a work folder stops the command, so that the user hears of it.
 */
export async function pushableArguments(stack: Stack, args: readonly string[]): Promise<string[]> {
  const { id, workspace, state } = stack;
  const paths = args.map((arg) => resolve(workspace.options.cwd, arg));
  const found = collectUnsaved(workspace, id);
  const { rescues } = await rescuesOf(stack);
  const named = rescues.find(({ file }) => paths.includes(file ?? downloadPath(stack)));
  if (named === undefined && found.length > 0) await guardRescue(stack, "read");
  const access = await state.access();
  const text = named && (await (await stack.driver()).pushable?.(access, named.bytes));
  if (named === undefined || text === undefined) return [...args];
  const file = join((await access.workplace()).privateDir, "rescued.state");
  await writeFile(file, text, { mode: 0o600 });
  return args.map((arg, index) => (paths[index] === (named.file ?? downloadPath(stack)) ? file : arg));
}

/** Clears a rescue file as soon as it is pushed: later changes would make it look as if it never was. */
export async function clearPushed(stack: Stack): Promise<void> {
  stack.state.refresh();
  const { rescues, damaged } = await rescuesOf(stack);
  const pushed = rescues.filter(({ push }) => !push);
  if (pushed.length > 0) await discard(stack, [...pushed, ...damaged]);
}

/** Refuses to move state that is not the newest. */
export async function guardMove(workspace: Workspace, { ledger, receipt }: Filed, from: StateAccess): Promise<void> {
  const { rescues, damaged } = await findRescues(workspace, ledger, receipt, from, receipt.tool);
  const copy = rescues.length > 0 ? rescues.find(({ push }) => push) : damaged[0];
  if (copy === undefined) return;
  throw failure("state-not-saved", `the newest state of ${from.id} is in ${placeOf(copy, ledger, from.id)}`, {
    hint: `put its files back as they were, and follow the hint of \`stackctl apply ${from.id}\` before moving it`,
  });
}

interface Found {
  readonly rescues: readonly Rescue[];
  /** The copies that are empty or cut off. */
  readonly damaged: readonly RescueCopy[];
}

async function rescuesOf(stack: Stack): Promise<Found> {
  const { workspace, state } = stack;
  const [ledger, receipt, access] = await Promise.all([state.ledger(), state.receipt(), state.access()]);
  return findRescues(workspace, ledger, receipt, access, (await stack.outline()).tool);
}

async function findRescues(
  workspace: Workspace,
  ledger: Ledger,
  receipt: Receipt | undefined,
  access: StateAccess,
  tool: string,
): Promise<Found> {
  const rescues: Rescue[] = [];
  const damaged: RescueCopy[] = [];
  for (const copy of await rescueCopies(workspace, ledger, access.id, receipt)) {
    if (!isWhole(copy.bytes)) damaged.push(copy);
    else rescues.push({ ...copy, push: await (await workspace.driver(tool)).unpushed?.(access, copy.bytes) });
  }
  return { rescues, damaged };
}

function placeOf({ file }: RescueCopy, ledger: Ledger, id: string): string {
  return file ?? ledger.store.uri(ledger.rescueKey(id));
}

function downloadPath({ id, workspace }: Stack): string {
  return workspace.data.peek("rescue", `${id}.state`);
}

async function download(stack: Stack, bytes: Buffer): Promise<string> {
  const file = stack.workspace.data.path("rescue", `${stack.id}.state`);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, bytes, { mode: 0o600 });
  return file;
}

async function discard(stack: Stack, copies: readonly RescueCopy[]): Promise<void> {
  const ledger = await stack.state.ledger();
  for (const { file } of copies) {
    if (file !== undefined) removeRescued(file);
    else await Promise.all([ledger.store.remove(ledger.rescueKey(stack.id)), rm(downloadPath(stack), { force: true })]);
  }
}
