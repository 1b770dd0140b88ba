import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { makePrivateFolder } from "../../host/data-dir.ts";
import { readIfThere, statOf, writeIfChanged } from "../../host/files.ts";
import type { Job } from "../adapter.ts";
import { pushHint } from "../push-hint.ts";

type RescuePlace = Pick<Job, "id" | "workDir" | "rescueFile">;

/** Names the folder that the tool last ran in, which moves when the stack's source does. */
const LAST_FOLDER = "last-folder";

export function rememberFolder({ workDir }: RescuePlace, fromWorkDir: string): void {
  writeIfChanged(join(workDir, LAST_FOLDER), fromWorkDir);
}

/** Moves state that the tool could not save out of the work folder, and says where to. It overwrites nothing. */
export async function rescueState({ workDir, rescueFile }: RescuePlace): Promise<string | undefined> {
  const folder = readIfThere(join(workDir, LAST_FOLDER))?.toString() ?? "";
  const errored = join(workDir, folder, "errored.tfstate");
  const bytes = readIfThere(errored);
  if (bytes === undefined) return undefined;
  const target = statOf(rescueFile) === undefined ? rescueFile : `${rescueFile}.${randomUUID()}`;
  makePrivateFolder(dirname(target));
  await writeFile(target, bytes, { mode: 0o600, flag: "wx", flush: true });
  await rm(errored);
  return target;
}

/** Refuses to go on from a run that left the only copy of its state in the work folder. */
export async function refuseUnsavedState(place: RescuePlace, pushCommand: readonly string[]): Promise<void> {
  const file = await rescueState(place);
  if (file === undefined) return;
  throw failure("state-not-saved", `the state of ${place.id} could not be saved, and is now in ${file}`, {
    hint: pushHint(place.id, pushCommand, file),
  });
}
