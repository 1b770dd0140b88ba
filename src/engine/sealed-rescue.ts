import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { glob } from "tinyglobby";
import { pushHint } from "../adapters/push-hint.ts";
import { filesBeside, filesOffDisk, isWhole, keepRescued } from "../adapters/rescue-files.ts";
import { failure, gather } from "../core/diagnostics.ts";
import { readIfThere } from "../host/files.ts";
import type { Ledger } from "../state/ledger.ts";
import { newKeyDocument, readKey, readSealed, seal, unseal } from "../state/sealed.ts";
import { collectUnsaved } from "./guards/rescue-copies.ts";
import type { Stack } from "./stack.ts";
import { rescueFile } from "./step.ts";
import type { Workspace } from "./workspace.ts";

// A CI job's files end with it, and anyone who can read the repository can read its artefacts. So a job keeps a
// rescue file encrypted, under a key that lies in the store: whoever may read the state may read this copy of it.

const KEYS = "rescue-keys";
const SUFFIX = ".sealed.json";

const keyInStore = (ledger: Ledger, id: string): string => `${ledger.rescueKey(id)}.key`;

/** Fetches the key before an apply, because the store is out of reach just when the key is needed. */
export async function fetchSealingKey({ id, workspace, state }: Stack): Promise<void> {
  if (!workspace.options.env.STACKCTL_SEAL_RESCUE) return;
  const ledger = await state.ledger();
  const { store } = ledger;
  const name = keyInStore(ledger, id);
  let bytes = await store.read(name);
  if (bytes === undefined) {
    const made = Buffer.from(newKeyDocument());
    bytes = (await store.write(name, made, { ifAbsent: true })) ? made : await store.read(name);
  }
  readKey(bytes ?? Buffer.of(), store.uri(name));
  const file = workspace.data.path(KEYS, id);
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(file, bytes ?? "", { mode: 0o600 });
}

export interface SealedFile {
  readonly id: string;
  readonly file: string;
}

/** Writes an encrypted copy of each rescue file in this checkout. It needs no credentials. */
export async function sealRescues(workspace: Workspace, outDir: string): Promise<SealedFile[]> {
  const sealed = await gather(
    [...workspace.project.stacks.keys()].map(async (id) => {
      const files = rescueFilesOf(workspace, id);
      if (files.length === 0) return [];
      const keyFile = workspace.data.peek(KEYS, id);
      const key = readIfThere(keyFile);
      if (key === undefined) {
        throw failure("no-rescue-key", `there is no key to seal ${files[0]} with`, {
          hint: "keep that file as you would keep state; an apply fetches the key where STACKCTL_SEAL_RESCUE=1 is set",
        });
      }
      return gather(
        files.map(async (source, index) => {
          const file = join(outDir, `${id}${index > 0 ? `.${index + 1}` : ""}${SUFFIX}`);
          await mkdir(dirname(file), { recursive: true });
          await writeFile(file, seal(workspace.project.name, id, await readFile(source), readKey(key, keyFile)));
          return { id, file };
        }),
      );
    }),
  );
  return sealed.flat();
}

function rescueFilesOf(workspace: Workspace, id: string): string[] {
  const first = rescueFile({ id, workspace });
  const files = new Set([...collectUnsaved(workspace, id), ...filesBeside(first), ...filesOffDisk(first)]);
  return [...files].filter((file) => isWhole(readIfThere(file)));
}

export interface UnsealedFile {
  readonly id: string;
  /** Both are absent where the state already holds all that the file holds. */
  readonly file?: string;
  readonly next?: string;
}

/** Makes rescue files of the sealed ones at a path, as if the apply had run in this checkout. */
export async function unsealRescues(workspace: Workspace, path: string): Promise<UnsealedFile[]> {
  const stats = await stat(path).catch(() => undefined);
  const files = stats?.isDirectory()
    ? (await glob(`**/*${SUFFIX}`, { cwd: path, dot: true })).sort().map((name) => join(path, name))
    : [path];
  if (stats === undefined || files.length === 0) {
    throw failure("no-sealed-state", `there is no sealed rescue file at ${path}`, {
      hint: `unpack the job's artefact, and name its folder or a *${SUFFIX} file in it`,
    });
  }
  const found: UnsealedFile[] = [];
  for (const file of files) found.push(await unsealOne(workspace, file));
  return found;
}

async function unsealOne(workspace: Workspace, path: string): Promise<UnsealedFile> {
  const sealed = readSealed(await readFile(path), path);
  const { project, id } = sealed;
  if (project !== workspace.project.name) {
    throw failure("bad-sealed-state", `${path} is for the project "${project}", not "${workspace.project.name}"`);
  }
  const stack = workspace.stack(id);
  workspace.backends.workOn([stack.environment]);
  const ledger = await stack.state.ledger();
  const name = keyInStore(ledger, id);
  const key = await ledger.store.read(name);
  const state = key && unseal(sealed, readKey(key, ledger.store.uri(name)));
  if (state === undefined) {
    const cause = key ? "it was changed, or was sealed with another key than" : "there is no key at";
    throw failure("bad-sealed-state", `can't open ${path}: ${cause} ${ledger.store.uri(name)}`, {
      hint: "check out the commit that the job ran; if the key was replaced, restore the object's previous version",
    });
  }
  const push = await (await stack.driver()).unpushed?.(await stack.state.access(), state);
  if (push === undefined) return { id };
  const file = keepRescued(rescueFile(stack), state);
  if (file !== undefined) return { id, file, next: pushHint(id, push, file) };
  throw failure("system-error", `can't write ${rescueFile(stack)}`, {
    hint: "check its permissions and the free disk space",
  });
}
