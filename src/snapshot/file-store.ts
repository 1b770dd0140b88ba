import { spawnSync } from "node:child_process";
import {
  type BigIntStats,
  constants,
  copyFileSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { failure } from "../core/diagnostics.ts";
import { cached, once } from "../core/once.ts";
import { orOnError } from "../host/expected.ts";
import { hashFile, sha256 } from "../host/hashing.ts";

/** The content of a file at one moment. */
export interface FileVersion {
  /** Changes with every write to the file. */
  readonly signature: string;
  readonly size: number;
  readonly mode: number;
  /** A file that holds this content. Nobody may write to it. */
  stored(): string;
  hash(): Promise<string | undefined>;
}

/** What an archive records of a folder or a symlink. */
export type Attributes = Pick<BigIntStats, "mode" | "atimeNs" | "mtimeNs">;

/** What is at a path itself, with no link followed. */
export function lstatOf(path: string): BigIntStats | undefined {
  const read = (): BigIntStats | undefined => lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return orOnError(["ENOTDIR", "ENAMETOOLONG", "EACCES", "ELOOP"], undefined, read);
}

export function signatureOf({ ino, size, ctimeNs }: BigIntStats): string {
  return `${ino}-${size}-${ctimeNs}`;
}

/**
 * A version that is read straight from its path. It suits a command that runs nothing, or a file that never changes.
 */
export function inPlace(path: string): FileVersion | undefined {
  const stats = lstatOf(path);
  return stats?.isFile() ? versionOf(stats, () => path) : undefined;
}

function versionOf(stats: BigIntStats, stored: () => string): FileVersion {
  return {
    signature: signatureOf(stats),
    size: Number(stats.size),
    mode: Number(stats.mode),
    stored,
    hash: once(async () => (stats.size > LARGEST_READ_AT_ONCE ? hashFile(stored()) : hashSmallFile(stored()))),
  };
}

/** For a small file, a stream costs many times what the reading does. */
const LARGEST_READ_AT_ONCE = 2 ** 18;

function hashSmallFile(path: string): string | undefined {
  return orOnError(["ENOENT", "ENOTDIR", "EISDIR"], undefined, () => sha256(readFileSync(path)));
}

/** Keeps the file's times, because archives record them and `make` compares them. */
export function copyWithTimes(from: string, to: string): void {
  copyFileSync(from, to, constants.COPYFILE_FICLONE);
  const { atimeNs, mtimeNs } = lstatSync(from, { bigint: true });
  setTimes(to, { atimeNs, mtimeNs });
  // The most used Lambda module sets its zip's time to 100 ns, and rebuilds it unless that exact time is kept.
  const stamped = mtimeNs % 1000n !== 0n && mtimeNs % 100n === 0n && [from, to].some((path) => path.endsWith(".zip"));
  if (stamped) spawnSync("touch", ["-r", from, to]);
}

/** It follows no link. */
export function setTimes(path: string, { atimeNs, mtimeNs }: Pick<Attributes, "atimeNs" | "mtimeNs">): void {
  // Node takes seconds as a float. A whole second is exact. Any other time gets half a microsecond more, so that a
  // rounding error can't give the microsecond before.
  const seconds = (nanoseconds: bigint): number =>
    (Number(nanoseconds / 1000n) + (nanoseconds % 1_000_000_000n === 0n ? 0 : 0.5)) / 1e6;
  lutimesSync(path, seconds(atimeNs), seconds(mtimeNs));
}

const ATTEMPTS = 3;

/** Copies of the repository's files, which stay between runs. A file is copied again only once it has changed. */
export class FileStore {
  /** For each folder of the repository: where its copies lie, and which of them this run uses. */
  readonly #folders = new Map<string, { readonly dir: string; readonly used: Set<string> }>();

  /** No other run may use `dir` meanwhile. */
  constructor(private readonly dir: string) {}

  /** Undefined where there is no such file. */
  keep(path: string): FileVersion | undefined {
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
      const stats = lstatOf(path);
      if (!stats?.isFile()) return undefined;
      const folder = cached(this.#folders, dirname(path), () => this.#open(dirname(path)));
      const copy = join(folder.dir, signatureOf(stats));
      folder.used.add(basename(copy));
      if (!ensureCopy(path, stats, copy)) continue;
      // A tool may have written through a hard link since.
      return versionOf(stats, () => (ensureCopy(path, stats, copy) ? copy : changedMeanwhile(path)));
    }
    return changedMeanwhile(path);
  }

  /** Removes the copies of files that have changed or gone, in the folders that this run has read. */
  prune(): void {
    for (const [source, { dir, used }] of this.#folders) {
      const unused = readdirSync(dir).filter((name) => !used.has(name));
      if (unused.length === 0) continue;
      const present = lstatOf(source) ? readdirSync(source).flatMap((name) => lstatOf(join(source, name)) ?? []) : [];
      const current = new Set(present.map(signatureOf));
      for (const name of unused) if (!current.has(name)) rmSync(join(dir, name), { force: true });
    }
  }

  #open(folder: string): { dir: string; used: Set<string> } {
    const dir = join(this.dir, sha256(folder).slice(0, 24));
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    return { dir, used: new Set() };
  }
}

/** Makes the copy if it is missing or damaged. Returns false if the file has changed since `stats` was read. */
function ensureCopy(path: string, stats: BigIntStats, copy: string): boolean {
  const found = lstatOf(copy);
  // Times are set with less precision than they are read.
  const sameTime = found && Math.abs(Number(found.mtimeNs - stats.mtimeNs)) < 1e6;
  if (sameTime && found.size === stats.size && found.mode === stats.mode) return true;
  const draft = `${copy}.draft`;
  rmSync(draft, { force: true });
  if (orOnError(["ENOENT"], "gone", () => copyWithTimes(path, draft)) === "gone") return false;
  const after = lstatOf(path);
  if (after === undefined || signatureOf(after) !== signatureOf(stats)) return false;
  renameSync(draft, copy);
  return true;
}

function changedMeanwhile(path: string): never {
  throw failure("source-changed", `${path} was being written while this run copied it`, {
    hint: "run the command again once nothing writes to that file",
  });
}
