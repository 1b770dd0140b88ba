import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readIfThere } from "../../host/files.ts";
import type { BackendBlock } from "./backend.ts";
import { BACKEND_RECORD, DATA_DIR } from "./initialise.ts";

/**
 * Writes the record that `init` keeps of the backend, which saves a process for each stack. It can't mislead: with
 * a wrong hash the tool compares the record with the override file, and asks for `init` unless they are the same.
 * The tool then saves the record with the right hash, so one that still names this backend is left alone.
 */
export function recordBackend(dir: string, backend: BackendBlock | undefined): void {
  // A workspace may have been selected through `exec`.
  rmSync(join(dir, DATA_DIR, "environment"), { force: true });
  const file = join(dir, BACKEND_RECORD);
  if (backend === undefined) rmSync(file, { force: true });
  else if (!names(readIfThere(file), backend)) {
    writeFileSync(file, JSON.stringify({ version: 3, backend: { ...backend, hash: 0 } }));
  }
}

/** Compared as JSON, because a setting that is undefined in the block is absent from the record. */
function names(record: Buffer | undefined, backend: BackendBlock): boolean {
  try {
    const { type, config } = JSON.parse(String(record)).backend;
    return JSON.stringify([type, config]) === JSON.stringify([backend.type, backend.config]);
  } catch {
    return false;
  }
}
