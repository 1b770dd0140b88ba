import {
  type BigIntStats,
  chmodSync,
  linkSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join, relative } from "node:path";
import { ifWritable } from "../host/expected.ts";
import { contains } from "../host/files.ts";
import { copyWithTimes, type FileVersion, lstatOf, setTimes } from "./file-store.ts";
import { BYTECODE, NEVER_COPIED } from "./footprint.ts";
import type { CopyEntry, CopyLayout, Folder } from "./layout.ts";
import { type EntryKind, listNow } from "./snapshot.ts";

const LARGEST_COMPARED = 65_536;

/** Something that a tool made, changed or removed in a copy. */
export interface CopyChange {
  /** The user's path. */
  readonly path: string;
  readonly copy: string;
  /** Undefined where it was removed. */
  readonly kind: EntryKind | undefined;
  /** The file that the copy had there. */
  readonly before?: FileVersion;
  /** Whether the copy had a link to the repository there. */
  readonly linked: boolean;
}

/**
 * Writes a layout to disk, and finds what a tool has changed there. File operations are synchronous: a stack makes
 * dozens of small ones, and handing one to a thread costs more than doing it.
 */
export class CopiedTree {
  readonly top: string;
  #root: Folder;
  /** The fingerprint of each file when it was placed. */
  readonly #placed = new Map<string, string>();

  /** Whatever else is in `dir` is removed, but for the tool's own files. */
  constructor(
    readonly dir: string,
    { top, root }: CopyLayout,
    private readonly isToolFile: (name: string) => boolean,
  ) {
    this.top = top;
    this.#root = root;
    this.#reset(dir, lstatOf(dir)?.isDirectory() ? "folder" : undefined, root);
  }

  get root(): Folder {
    return this.#root;
  }

  copyOf(path: string): string {
    return join(this.dir, relative(this.top, path));
  }

  original(copy: string): string {
    return contains(this.dir, copy) ? join(this.top, relative(this.dir, copy)) : copy;
  }

  /** Changes only what differs between the layouts, so what the tool has made stays. */
  update(root: Folder): void {
    const visit = (path: string, from: CopyEntry | undefined, to: CopyEntry | undefined): void => {
      if (from === to || (from && to && sameLeaf(from, to))) return;
      if (to?.kind === "folder" && from?.kind !== "link" && lstatOf(path)?.isDirectory()) {
        const before = from?.kind === "folder" ? from.entries : new Map<string, CopyEntry>();
        for (const name of new Set([...before.keys(), ...to.entries.keys()])) {
          visit(join(path, name), before.get(name), to.entries.get(name));
        }
        setAttributes(path, to);
      } else {
        rmSync(path, { recursive: true, force: true });
        if (to) this.#reset(path, undefined, to);
      }
    };
    visit(this.dir, this.#root, root);
    this.#root = root;
  }

  /** What differs from the layout. A new folder comes before its contents, and a removed folder after them. */
  written(): CopyChange[] {
    return [...this.#compare(this.dir, this.#root, "folder")];
  }

  *#compare(copy: string, item: CopyEntry | undefined, kind: EntryKind | undefined): Generator<CopyChange> {
    if (item?.kind === "text" || (item?.kind === "link" && item.role === "secret")) return;
    const before = item?.kind === "file" ? item.version : undefined;
    const linked = item?.kind === "link" && item.role === "repository";
    const change = (): CopyChange => ({ path: this.original(copy), copy, kind, before, linked });
    if (kind === "folder" && item?.kind !== "folder") yield change();
    if (kind === "folder" || item?.kind === "folder") {
      const present = kind === "folder" ? listNow(copy) : new Map<string, EntryKind>();
      const wanted = item?.kind === "folder" ? item.entries : new Map<string, CopyEntry>();
      for (const name of new Set([...present.keys(), ...wanted.keys()])) {
        if (this.isToolFile(name) || NEVER_COPIED.test(name) || name === BYTECODE) continue;
        yield* this.#compare(join(copy, name), wanted.get(name), present.get(name));
      }
    }
    if (kind === "file" && !(before && this.#placed.get(copy) === fingerprint(lstatOf(copy)))) yield change();
    if (kind === "link" && !(item?.kind === "link" && item.to === readlinkSync(copy))) yield change();
    // Removing a link to the repository is no change, since its target was never in the copy.
    if (kind === undefined && !linked) yield change();
  }

  /** Makes a path match an entry. It follows no link, so nothing outside the copy is touched. */
  #reset(path: string, found: EntryKind | undefined, item: CopyEntry): void {
    this.#place(path, found, item);
    setAttributes(path, item);
  }

  #place(path: string, found: EntryKind | undefined, item: CopyEntry): void {
    if (item.kind === "folder" && found === "folder") {
      const present = listNow(path);
      for (const [name, kind] of present) if (!item.entries.has(name)) this.#clear(join(path, name), name, kind);
      for (const [name, inner] of item.entries) this.#reset(join(path, name), present.get(name), inner);
      return;
    }
    if (item.kind === "link" && found === "link" && readlinkSync(path) === item.to) return;
    if (item.kind === "file") {
      this.#placeFile(path, found, item);
      return;
    }
    if (found) rmSync(path, { recursive: true, force: true });
    if (item.kind === "link") symlinkSync(item.to, path);
    else if (item.kind === "text")
      writeFileSync(path, item.text, { flag: "wx", mode: item.executable ? 0o777 : 0o666 });
    else {
      mkdirSync(path);
      for (const [name, inner] of item.entries) this.#reset(join(path, name), undefined, inner);
    }
  }

  #clear(path: string, name: string, kind: EntryKind): void {
    if (kind === "link" || !this.isToolFile(name)) rmSync(path, { recursive: true, force: true });
  }

  #placeFile(path: string, found: EntryKind | undefined, { version, shared }: CopyEntry & { kind: "file" }): void {
    const stored = version.stored();
    let stats = found === "file" ? lstatOf(path) : undefined;
    if (stats === undefined || !(shared ? stats.ino === lstatOf(stored)?.ino : isCopyOf(stored, path, stats))) {
      if (found) rmSync(path, { recursive: true, force: true });
      // Some file systems have no hard links, and all limit their number.
      if (!shared || !ifWritable(() => linkSync(stored, path))) copyWithTimes(stored, path);
      stats = lstatOf(path);
    }
    this.#placed.set(path, fingerprint(stats));
  }
}

/** Archives record the modes and times of folders and links too. Without them, each run would give another hash. */
function setAttributes(path: string, item: CopyEntry): void {
  const attributes = item.kind === "folder" || item.kind === "link" ? item.attributes : undefined;
  if (attributes === undefined) return;
  // The next run must be able to change what the folder holds.
  if (item.kind === "folder") chmodSync(path, Number(attributes.mode & 0o7777n) | 0o700);
  setTimes(path, attributes);
}

/** Comparing a small file that an earlier run has left costs less than replacing it. */
function isCopyOf(stored: string, path: string, { size, mode, mtimeMs, nlink }: BigIntStats): boolean {
  const wanted = lstatOf(stored);
  const alike = size === wanted?.size && mode === wanted.mode && mtimeMs === wanted.mtimeMs && nlink === 1n;
  return alike && size <= LARGEST_COMPARED && readFileSync(path).equals(readFileSync(stored));
}

/** It leaves out ctime, which changes when another stack hard-links the same file. */
function fingerprint(stats: BigIntStats | undefined): string {
  return `${stats?.ino}-${stats?.size}-${stats?.mtimeNs}-${stats?.mode}`;
}

function sameLeaf(a: CopyEntry, b: CopyEntry): boolean {
  if (a.kind === "file" && b.kind === "file") return a.version.signature === b.version.signature;
  if (a.kind === "link" && b.kind === "link") return a.to === b.to;
  return a.kind === "text" && b.kind === "text" && a.text === b.text;
}
