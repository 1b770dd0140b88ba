import { randomBytes } from "node:crypto";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { readIfThere, statOf } from "../../host/files.ts";
import { freeBytes } from "../../host/other-disks.ts";
import type { Job, JobState } from "../contract/index.ts";
import { inLastFolder, isWhole, keepRescued, moveToRescue, pushHint } from "../rescue-files.ts";
import { ERRORED_STATE } from "./spec.ts";
import { localFile } from "./state.ts";

const LEAST_RESERVE = 512 * 1024;
const MOST_RESERVE = 64 * 2 ** 20;
/** A plan file holds the state compressed. */
const RESERVE_PER_PLAN_BYTE = 20;

/** It names no folder, because `exec` puts the program's own folder on the PATH. */
export function pushCommand(binary = "tofu"): string[] {
  return [basename(binary), "state", "push"];
}

/** Refuses to go on from a run that left the only copy of its state in the work folder. */
export async function refuseUnsavedState({ stack, state, work }: Job, binary: string | undefined): Promise<void> {
  const file = moveToRescue(inLastFolder(work.workDir, ERRORED_STATE), state.rescueFile);
  if (file === undefined) return;
  const problem = `the state of ${stack.id} could not be saved`;
  if (isWhole(readIfThere(file))) {
    const hint = pushHint(stack.id, pushCommand(binary), file);
    throw failure("state-not-saved", `${problem}, and is now in ${file}`, { hint });
  }
  throw failure("state-not-saved", `${problem}, and its copy in ${file} is empty or cut off`, {
    hint: `run \`stackctl plan ${stack.id}\` to see what the state lacks`,
  });
}

/** Holds disk space while the tool works, so that a rescue file and a receipt fit afterwards if the disk fills. */
export async function withReserve<T>(privateDir: string, planFile: string, work: () => Promise<T>): Promise<T> {
  const file = join(privateDir, "reserve");
  const size = Math.min(MOST_RESERVE, LEAST_RESERVE + RESERVE_PER_PLAN_BYTE * (statOf(planFile)?.size ?? 0));
  try {
    // If space is short already, leave it to the tool. The bytes are random so that they can't be compressed.
    if (freeBytes(privateDir) >= 2 * size) writeFileSync(file, randomBytes(size));
  } catch {
    rmSync(file, { force: true });
  }
  return work().finally(() => rmSync(file, { force: true }));
}

/** What is left of an apply that could not save its state. */
interface Unsaved {
  /** Undefined where no copy is whole. */
  readonly state?: Buffer;
  /** Undefined where no disk took it. */
  readonly file?: string;
}

/** Keeps the newest state after a failed apply. Undefined where there is no sign that the backend lacks it. */
export function rescueAfterApply(job: Job, printed: Buffer | undefined): Unsaved | undefined {
  const errored = inLastFolder(job.work.workDir, ERRORED_STATE);
  const written = readIfThere(errored);
  const wasCutOff = restoreLocalState(job.state);
  if (isWhole(written)) return { state: written, file: moveToRescue(errored, job.state.rescueFile) };
  rmSync(errored, { force: true });
  if (!isWhole(printed)) return written || printed || wasCutOff ? {} : undefined;
  const state = withNextSerial(printed);
  return { state, file: keepRescued(job.state.rescueFile, state) };
}

/** The tool may print new state under the old serial, and then refuses to push it. */
function withNextSerial(state: Buffer): Buffer {
  const header = /^(\{\s*"version":[^{]*?"serial": ?)(\d+)/;
  return Buffer.from(state.toString().replace(header, (_, before, serial) => `${before}${Number(serial) + 1}`));
}

/**
 * A full disk leaves local state cut off, and the tool can't push over a broken file. This puts the tool's backup in
 * its place, which needs no space. It returns whether the state was cut off.
 */
function restoreLocalState(place: JobState): boolean {
  const file = localFile(place);
  if (file === undefined) return false;
  const { exists, version } = place.contents;
  const state = readIfThere(file);
  // Where there was no state, the tool makes an empty file just to lock it.
  if (state === undefined || (state.length === 0 && !exists) || isWhole(state)) return false;
  if (!exists) rmSync(file);
  else if (versionOf(readIfThere(`${file}.backup`)) === version) renameSync(`${file}.backup`, file);
  return true;
}

function versionOf(state: Buffer | undefined): string | undefined {
  const { lineage, serial } = isWhole(state) ? JSON.parse(state.toString()) : { lineage: "", serial: "" };
  return `${lineage}/${serial}`;
}
