import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readIfThere } from "../../host/files.ts";
import type { BackendBlock } from "./backend.ts";
import { BACKEND_RECORD } from "./initialise.ts";
import { DATA_DIR } from "./module-records.ts";

interface BackendRecord {
  readonly backend?: Partial<BackendBlock> & { readonly hash?: number };
  /** Our own mark, which the tool drops if it writes the record. */
  readonly stackctl_for_empty_block?: boolean;
}

/**
 * Writes the record that `init` keeps of the backend, which saves a process for each stack. It can't mislead: with
 * a wrong hash the tool compares the record with the override file, and asks for `init` unless they are the same.
 * The tool then saves the record with the right hash, so one that still names this backend is left alone.
 */
export function recordBackend(dir: string, backend: BackendBlock | undefined): void {
  if (backend === undefined) rmSync(join(dir, BACKEND_RECORD), { force: true });
  else if (!names(read(dir), backend)) write(dir, { backend: { ...backend, hash: 0 } });
}

/** Whether the record gives these settings to a backend block that has none. Only `init` knows that block's hash. */
export function isRecordedApart(dir: string, backend: BackendBlock): boolean {
  const record = read(dir);
  return record.stackctl_for_empty_block === true && names(record, backend);
}

/** After an `init` that was given the settings apart from the block, has `isRecordedApart` know its record again. */
export function markRecordedApart(dir: string, backend: BackendBlock): void {
  // The hash has more digits than a number holds.
  const [, hash = "0"] = /"hash":\s*(\d+)/.exec(String(readIfThere(join(dir, BACKEND_RECORD)))) ?? [];
  write(dir, { backend: { hash: 0, ...backend }, stackctl_for_empty_block: true }, hash);
}

/** A workspace may have been selected through `exec`. */
export function selectDefaultWorkspace(dir: string): void {
  rmSync(join(dir, DATA_DIR, "environment"), { force: true });
}

function read(dir: string): BackendRecord {
  try {
    return JSON.parse(String(readIfThere(join(dir, BACKEND_RECORD)))) ?? {};
  } catch {
    return {};
  }
}

function write(dir: string, record: BackendRecord, hash = "0"): void {
  mkdirSync(join(dir, DATA_DIR), { recursive: true });
  writeFileSync(
    join(dir, BACKEND_RECORD),
    JSON.stringify({ version: 3, ...record }).replace('"hash":0', `"hash":${hash}`),
  );
}

/** Compared as JSON, because a setting that is undefined in the block is absent from the record. */
function names({ backend: recorded }: BackendRecord, backend: BackendBlock): boolean {
  return JSON.stringify([recorded?.type, recorded?.config]) === JSON.stringify([backend.type, backend.config]);
}
