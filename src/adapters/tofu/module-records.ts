import { constants, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { readIfThere } from "../../host/files.ts";
import { type Fetched, shownAddress } from "../../host/sources/index.ts";
import type { Call } from "./code/configuration.ts";

export const DATA_DIR = ".terraform";
/** The tool's list of the modules that it has installed. */
const RECORDS = join(DATA_DIR, "modules/modules.json");
/** A copy of that list without tokens, which is kept between runs. */
const RECORDS_WITHOUT_TOKENS = join(DATA_DIR, "stackctl-modules.json");

interface ModuleRecord {
  readonly Key: string;
  readonly Source: string;
  readonly Version?: string;
  readonly Dir: string;
}

const ROOT_RECORD: ModuleRecord = { Key: "", Source: "", Dir: "." };

export function moduleRecords(dir: string, file = RECORDS): ModuleRecord[] {
  const text = readIfThere(join(dir, file))?.toString();
  return text === undefined ? [ROOT_RECORD] : (JSON.parse(text).Modules ?? []);
}

/** The folder of each module that `init` found or fetched, by its key. */
export function installedModules(dir: string): Map<string, string> {
  return new Map(moduleRecords(dir).map(({ Key, Dir }) => [Key, resolve(dir, Dir)]));
}

/** Records a local module as `tofu get` would. If the tool disagrees it asks for `init`, and gets it. */
export async function recordModule(dir: string, Key: string, Dir: string): Promise<void> {
  const others = moduleRecords(dir).filter((record) => record.Key !== Key);
  write(join(dir, RECORDS), [...others, { Key, Source: `./${Dir}`, Dir }]);
}

/**
 * Puts downloads where `init` would and records them, so that it doesn't fetch them again. Local modules are recorded
 * too, because the tool drops the records below an unrecorded module.
 */
export async function installModules(dir: string, calls: readonly FoundCall[], privateDir: string): Promise<void> {
  if (calls.length === 0) return;
  const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
  for (const call of calls) if (call.download) await cp(call.download.tree, join(dir, installedAt(call)), options);
  const records = calls.flatMap(({ key, source, dir: Dir, download }) =>
    Dir === undefined ? [] : { Key: key, Source: source, Version: download?.version, Dir },
  );
  if (calls.some(mayHoldToken)) writePrivately(dir, [ROOT_RECORD, ...records], privateDir);
  else write(join(dir, RECORDS), [ROOT_RECORD, ...records]);
}

/** Call this after `init`. The tool's own list is in the private folder, which is removed when the run ends. */
export function keepRecordsWithoutTokens(dir: string, calls: readonly FoundCall[]): void {
  const hidden = new Set(calls.filter(mayHoldToken).map(({ key }) => key));
  if (hidden.size === 0) return;
  const records = moduleRecords(dir).map((record) => (hidden.has(record.Key) ? { ...record, Source: "" } : record));
  write(join(dir, RECORDS_WITHOUT_TOKENS), records);
}

/** Gives the tool its list with today's tokens in it. */
export function restoreRecords(dir: string, calls: readonly FoundCall[], privateDir: string): void {
  if (readIfThere(join(dir, RECORDS_WITHOUT_TOKENS)) === undefined) return;
  const sources = new Map(calls.map(({ key, source }) => [key, source]));
  const records = moduleRecords(dir, RECORDS_WITHOUT_TOKENS);
  const withTokens = records.map((it) => ({ ...it, Source: it.Source || (sources.get(it.Key) ?? "") }));
  writePrivately(dir, withTokens, privateDir);
}

function mayHoldToken({ source }: FoundCall): boolean {
  return shownAddress(source) !== source;
}

function writePrivately(dir: string, records: readonly ModuleRecord[], privateDir: string): void {
  const [link, file] = [join(dir, RECORDS), join(privateDir, "modules.json")];
  write(file, records);
  mkdirSync(dirname(link), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(file, link);
}

function write(file: string, Modules: readonly ModuleRecord[]): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify({ Modules }));
}

/** A module call, with its code if we have found that. */
export interface FoundCall extends Call {
  /** The module's folder once it is installed, from the root module. */
  readonly dir?: string;
  readonly download?: Fetched;
}

/** Where the tool keeps the download of a call, from the root module. */
export function installedAt({ key }: Call): string {
  return join(".terraform/modules", key);
}
