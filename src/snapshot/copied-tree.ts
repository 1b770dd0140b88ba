import { type BigIntStats, linkSync, mkdirSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { contains } from "../host/files.ts";
import { copyWithTimes, type FileVersion, lstatOf } from "./file-store.ts";
import { BYTECODE, NEVER_COPIED } from "./footprint.ts";
import type { Folder, Item, Layout } from "./layout.ts";
import { type Kind, listNow } from "./snapshot.ts";

/** Something that a tool made, changed or removed in a copy. */
export interface Written {
  /** The user's path. */
  readonly path: string;
  readonly copy: string;
  /** Undefined where it was removed. */
  readonly kind: Kind | undefined;
  /** The file that the copy had there. */
  readonly before?: FileVersion;
  /** Whether the copy had a link to the repository there. */
  readonly linked: boolean;
}

/**
 * A layout on disk. Small file operations are synchronous: a stack makes dozens, and handing one to a thread costs more
 * than doing it.
 */
export class CopiedTree {
  readonly top: string;
  #root: Folder;
  /** How each file looked once it was placed. */
  readonly #placed = new Map<string, string>();

  /** Whatever else is in `dir` is removed, but for the tool's own files. */
  constructor(
    readonly dir: string,
    { top, root }: Layout,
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
    const visit = (path: string, from: Item | undefined, to: Item | undefined): void => {
      if (from === to || (from && to && sameLeaf(from, to))) return;
      if (to?.kind === "folder" && from?.kind !== "link" && lstatOf(path)?.isDirectory()) {
        const before = from?.kind === "folder" ? from.entries : new Map<string, Item>();
        for (const name of new Set([...before.keys(), ...to.entries.keys()])) {
          visit(join(path, name), before.get(name), to.entries.get(name));
        }
      } else {
        rmSync(path, { recursive: true, force: true });
        if (to) this.#reset(path, undefined, to);
      }
    };
    visit(this.dir, this.#root, root);
    this.#root = root;
  }

  /** What differs from the layout, with each new folder before what is in it, and each removed one after. */
  written(): Written[] {
    return [...this.#compare(this.dir, this.#root, "folder")];
  }

  *#compare(copy: string, item: Item | undefined, kind: Kind | undefined): Generator<Written> {
    if (item?.kind === "text" || (item?.kind === "link" && item.role === "secret")) return;
    const before = item?.kind === "file" ? item.version : undefined;
    const linked = item?.kind === "link" && item.role === "repository";
    const change = (): Written => ({ path: this.original(copy), copy, kind, before, linked });
    if (kind === "folder" && item?.kind !== "folder") yield change();
    if (kind === "folder" || item?.kind === "folder") {
      const present = kind === "folder" ? listNow(copy) : new Map<string, Kind>();
      const wanted = item?.kind === "folder" ? item.entries : new Map<string, Item>();
      for (const name of new Set([...present.keys(), ...wanted.keys()])) {
        if (this.isToolFile(name) || NEVER_COPIED.test(name) || name === BYTECODE) continue;
        yield* this.#compare(join(copy, name), wanted.get(name), present.get(name));
      }
    }
    if (kind === "file" && !(before && this.#placed.get(copy) === looks(lstatOf(copy)))) yield change();
    if (kind === "link" && !(item?.kind === "link" && item.to === readlinkSync(copy))) yield change();
    // What a link to the repository stood for was never in the copy, so it was not removed.
    if (kind === undefined && !linked) yield change();
  }

  /** Follows no link, so nothing outside the copy is touched. */
  #reset(path: string, found: Kind | undefined, item: Item): void {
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
    else if (item.kind === "text") writeFileSync(path, item.text, { flag: "wx" });
    else {
      mkdirSync(path);
      for (const [name, inner] of item.entries) this.#reset(join(path, name), undefined, inner);
    }
  }

  #clear(path: string, name: string, kind: Kind): void {
    if (kind === "link" || !this.isToolFile(name)) rmSync(path, { recursive: true, force: true });
  }

  #placeFile(path: string, found: Kind | undefined, { version, shared }: Item & { kind: "file" }): void {
    const stored = version.stored();
    let stats = shared && found === "file" ? lstatOf(path) : undefined;
    if (stats === undefined || stats.ino !== lstatOf(stored)?.ino) {
      if (found) rmSync(path, { recursive: true, force: true });
      if (!shared || !hardLink(stored, path)) copyWithTimes(stored, path);
      stats = lstatOf(path);
    }
    this.#placed.set(path, looks(stats));
  }
}

/** Some file systems have no hard links, and all have a limit to them. */
function hardLink(from: string, to: string): boolean {
  try {
    linkSync(from, to);
    return true;
  } catch {
    return false;
  }
}

/** Without the time of change, which moves when another stack links the same file. */
function looks(stats: BigIntStats | undefined): string {
  return `${stats?.ino}-${stats?.size}-${stats?.mtimeNs}-${stats?.mode}`;
}

function sameLeaf(a: Item, b: Item): boolean {
  if (a.kind === "file" && b.kind === "file") return a.version.signature === b.version.signature;
  if (a.kind === "link" && b.kind === "link") return a.to === b.to;
  return a.kind === "text" && b.kind === "text" && a.text === b.text;
}
