import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { ADAPTERS } from "../../adapters/registry.ts";
import {
  filesBeside,
  filesOffDisk,
  inLastFolder,
  isWhole,
  keepRescued,
  moveToRescue,
  namesIn,
} from "../../adapters/rescue-files.ts";
import { readIfThere } from "../../host/files.ts";
import type { Ledger } from "../../state/ledger.ts";
import type { Receipt } from "../../state/receipt.ts";
import { rescueFile } from "../step.ts";
import type { Workspace } from "../workspace.ts";

/** One copy of state that a tool could not save. */
export interface RescueCopy {
  readonly bytes: Buffer;
  /** Undefined for the copy in the store. */
  readonly file?: string;
}

const LEFT_BY_TOOLS = ADAPTERS.flatMap(({ unsavedStateFile }) => unsavedStateFile ?? []);

/** Moves unsaved state out of all the work folders of a stack, as a killed run leaves it. Says where it is now. */
export function collectUnsaved(workspace: Workspace, id: string): string[] {
  const work = workspace.data.peek("work");
  const target = rescueFile({ id, workspace });
  const name = id.replaceAll("/", ".");
  const paths = namesIn(work)
    .filter((folder) => folder === name || folder.startsWith(`${name}~`))
    .flatMap((folder) => LEFT_BY_TOOLS.map((file) => inLastFolder(join(work, folder), file)));
  return paths.flatMap((left) => {
    const state = readIfThere(left);
    if (state === undefined) return [];
    if (!workspace.data.isClaimed(id)) return moveToRescue(left, target) ?? [];
    // The run that is at work there may be writing the file, or about to report it.
    return isWhole(state) ? (keepRescued(target, state) ?? left) : [];
  });
}

/** All the copies of a stack's unsaved state. Only after an incomplete apply can there be one far from the project. */
export async function rescueCopies(
  workspace: Workspace,
  ledger: Ledger,
  id: string,
  receipt: Receipt | undefined,
): Promise<RescueCopy[]> {
  const target = rescueFile({ id, workspace });
  const incomplete = receipt !== undefined && !receipt.complete;
  const collected = collectUnsaved(workspace, id);
  const files = new Set([...filesBeside(target), ...collected, ...(incomplete ? filesOffDisk(target) : [])]);
  const copies = [...files].map((file) => ({ file, bytes: readIfThere(file) }));
  const stored = { bytes: incomplete ? await ledger.store.read(ledger.rescueKey(id)) : undefined };
  return [...copies, stored].flatMap(({ bytes, ...place }) => (bytes ? [{ bytes, ...place }] : []));
}

/** The stacks that have a work folder or a rescue file in this checkout, and are no longer in the files. */
export function formerIds(workspace: Workspace): string[] {
  const rescues = dirname(rescueFile({ id: "any", workspace }));
  const files = existsSync(rescues) ? readdirSync(rescues, { recursive: true, encoding: "utf8" }) : [];
  const rescued = files.flatMap((file) => /^([^.]+)\.state/.exec(file)?.[1] ?? []);
  const ids = new Set([...namesIn(workspace.data.peek("work")).map(idOf), ...rescued]);
  return [...ids].filter((id) => !workspace.project.stacks.has(id));
}

/** `dev.app~2` is a work folder of `dev/app`. No name has a dot or a tilde in it. */
function idOf(workFolder: string): string {
  return workFolder.replace(/~.*/, "").replaceAll(".", "/");
}
