import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { UnsavedState } from "../../adapters/adapter.ts";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { makePrivateFolder } from "../../host/data-dir.ts";
import { onError } from "../../host/expected.ts";
import type { Stack } from "../stack.ts";
import { rescueFile } from "../step.ts";

/** Keeps a second copy of unsaved state in the store, if that takes it, and says how to push it. */
export async function reportUnsaved(stack: Stack, unsaved: UnsavedState): Promise<Failure> {
  const file = rescueFile(stack);
  const ledger = await stack.state.ledger();
  const key = ledger.rescueKey(stack.id);
  makePrivateFolder(join(stack.workspace.options.root, "stackctl.state"));
  const uploaded = await readFile(file)
    .then((bytes) => ledger.store.write(key, bytes))
    .catch(() => false);
  const copies = uploaded ? `${file}, and ${ledger.store.uri(key)}` : `${file}, and nowhere else: keep that file`;
  const message = `the state of ${stack.id} could not be saved. It is in ${copies}\n${unsaved.message}`;
  return failure("state-not-saved", message, { hint: pushHint(stack, unsaved.pushCommand, file) });
}

/** Refuses a stack whose newest state is in a rescue file. A job that may write clears one that has been pushed. */
export async function guardRescue(stack: Stack, access: "read" | "write"): Promise<void> {
  const { id, state, workspace } = stack;
  const ledger = await state.ledger();
  const receipt = await state.receipt();
  const local = await readFile(rescueFile(stack)).catch(onError(["ENOENT"], undefined));
  const rescued = local ?? (receipt && !receipt.complete ? await ledger.store.read(ledger.rescueKey(id)) : undefined);
  if (!rescued) return;

  const command = await (await stack.driver()).unpushed?.(await state.access(), rescued);
  if (command) {
    const file = local ? rescueFile(stack) : workspace.data.path("rescue", `${id}.state`);
    if (!local) {
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, rescued, { mode: 0o600 });
    }
    throw failure("state-not-saved", `an apply of ${id} could not save its state, which is waiting in ${file}`, {
      hint: pushHint(stack, command, file),
    });
  }
  if (access === "read") return;
  await ledger.store.remove(ledger.rescueKey(id));
  await rm(rescueFile(stack), { force: true });
}

function pushHint({ id }: Stack, command: readonly string[], file: string): string {
  const quoted = /^[\w/.@+-]+$/.test(file) ? file : `'${file.replaceAll("'", "'\\''")}'`;
  return `once the backend takes writes, run \`stackctl exec ${id} -- ${command.join(" ")} ${quoted}\``;
}
