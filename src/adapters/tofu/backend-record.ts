import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../host/expected.ts";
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
 * Writes the backend record that `init` would, which saves a process for each stack. This is safe: the hash is wrong,
 * so the tool compares the record with the override file, and asks for `init` if they differ. It then saves the right
 * hash, so a record that is still for this backend is left alone.
 */
export function recordBackend(dir: string, backend: BackendBlock | undefined): void {
  if (backend === undefined) rmSync(join(dir, BACKEND_RECORD), { force: true });
  else if (!isFor(read(dir), backend)) write(dir, { backend: { ...backend, hash: 0 } });
}

/** Whether `init` has recorded these settings for an empty backend block. Only `init` can hash such a block. */
export function isRecordedApart(dir: string, backend: BackendBlock): boolean {
  const record = read(dir);
  return record.stackctl_for_empty_block === true && isFor(record, backend);
}

/** Marks the record after an `init -backend-config`, so that `isRecordedApart` recognises it. */
export function markRecordedApart(dir: string, backend: BackendBlock): void {
  // The hash has more digits than a number holds.
  const [, hash = "0"] = /"hash":\s*(\d+)/.exec(String(readIfThere(join(dir, BACKEND_RECORD)))) ?? [];
  write(dir, { backend: { hash: 0, ...backend }, stackctl_for_empty_block: true }, hash);
}

/** Has the tool use what `init` recorded in a private folder. The record holds the backend's secrets, so it stays there. */
export function linkRecord(dir: string, from: string): void {
  mkdirSync(join(dir, DATA_DIR), { recursive: true });
  rmSync(join(dir, BACKEND_RECORD), { force: true });
  symlinkSync(join(from, BACKEND_RECORD), join(dir, BACKEND_RECORD));
  // For a `cloud` block, `init` selects the workspace that the block names.
  const selected = readIfThere(join(from, DATA_DIR, "environment"));
  if (selected !== undefined) writeFileSync(join(dir, DATA_DIR, "environment"), selected);
}

/** A workspace may have been selected through `exec`. */
export function selectDefaultWorkspace(dir: string): void {
  rmSync(join(dir, DATA_DIR, "environment"), { force: true });
}

function read(dir: string): BackendRecord {
  return attempt(() => JSON.parse(String(readIfThere(join(dir, BACKEND_RECORD))))) ?? {};
}

function write(dir: string, record: BackendRecord, hash = "0"): void {
  mkdirSync(join(dir, DATA_DIR), { recursive: true });
  // An earlier run may have left a link here.
  rmSync(join(dir, BACKEND_RECORD), { force: true });
  const text = JSON.stringify({ version: 3, ...record }).replace('"hash":0', `"hash":${hash}`);
  writeFileSync(join(dir, BACKEND_RECORD), text);
}

/** Compared as JSON, because a setting that is undefined in the block is absent from the record. */
function isFor({ backend: recorded }: BackendRecord, backend: BackendBlock): boolean {
  return JSON.stringify([recorded?.type, recorded?.config]) === JSON.stringify([backend.type, backend.config]);
}
