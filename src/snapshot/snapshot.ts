import { type Dirent, readdirSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { cached } from "../core/once.ts";
import { orOnError } from "../host/expected.ts";
import { type Attributes, type FileVersion, lstatOf, signatureOf } from "./file-store.ts";

export type EntryKind = "file" | "folder" | "link";

/** A path with no symlink in it, and the links that led there. */
export interface RealPath {
  readonly path: string;
  readonly links: readonly string[];
}

/** As many as Linux follows. */
const MOST_LINKS = 40;

/**
 * Files and folders as they were when each was first asked for. A run asks for all that its stacks name before any of
 * them starts. Paths are absolute, and only `real` takes one that passes through a symlink.
 */
export class Snapshot {
  readonly #listings = new Map<string, Map<string, EntryKind>>();
  readonly #kinds = new Map<string, EntryKind | undefined>();
  readonly #targets = new Map<string, string>();
  readonly #files = new Map<string, FileVersion | undefined>();
  readonly #attributes = new Map<string, Attributes | undefined>();
  readonly #realFolders = new Map<string, RealPath>();

  constructor(private readonly keep: (path: string) => FileVersion | undefined) {}

  kindOf(path: string): EntryKind | undefined {
    const listing = this.#listings.get(dirname(path));
    return listing ? listing.get(basename(path)) : cached(this.#kinds, path, () => kindOf(lstatOf(path)));
  }

  list(folder: string): ReadonlyMap<string, EntryKind> {
    return cached(this.#listings, folder, () => (this.kindOf(folder) === "folder" ? listNow(folder) : new Map()));
  }

  /** A link's own text. */
  target(link: string): string {
    return cached(this.#targets, link, () => readlinkSync(link));
  }

  attributes(path: string): Attributes | undefined {
    return cached(this.#attributes, path, () => lstatOf(path));
  }

  file(path: string): FileVersion | undefined {
    return cached(this.#files, path, () => (this.kindOf(path) === "file" ? this.keep(path) : undefined));
  }

  /** Whether it has read this file. */
  holds(path: string): boolean {
    return this.#files.get(path) !== undefined;
  }

  /** The path need not exist. */
  real(path: string, followed = 0): RealPath {
    const parent = dirname(path);
    if (parent === path || followed > MOST_LINKS) return { path, links: [] };
    const above = cached(this.#realFolders, parent, () => this.real(parent, followed));
    const own = join(above.path, basename(path));
    if (this.kindOf(own) !== "link") return { path: own, links: above.links };
    const beyond = this.real(resolve(above.path, this.target(own)), followed + 1);
    return { path: beyond.path, links: [...above.links, own, ...beyond.links] };
  }

  /**
   * Whether a path has changed since the snapshot read it. The content of a file that it never read is not compared.
   */
  differs(path: string): boolean {
    const stats = lstatOf(path);
    const kind = this.kindOf(path);
    if (kindOf(stats) !== kind) return true;
    if (kind === "link") return this.target(path) !== readlinkSync(path);
    const held = this.#files.get(path);
    return held !== undefined && stats !== undefined && held.signature !== signatureOf(stats);
  }

  /** The entries of a folder that differ now. */
  differencesIn(folder: string): string[] {
    const [then, now] = [this.list(folder), listNow(folder)];
    return [...new Set([...then.keys(), ...now.keys()])].flatMap((name) => {
      const path = join(folder, name);
      const read = this.holds(path) || this.#targets.has(path);
      return then.get(name) !== now.get(name) || (read && this.differs(path)) ? [path] : [];
    });
  }

  /** Reads one path again. A folder that is new to the snapshot starts empty. */
  update(path: string): void {
    const [parent, before, kind] = [dirname(path), this.kindOf(path), kindOf(lstatOf(path))];
    if (kind !== undefined && this.kindOf(parent) !== "folder") this.update(parent);
    const listing = this.#listings.get(parent);
    if (kind === undefined) listing?.delete(basename(path));
    else listing?.set(basename(path), kind);
    this.#kinds.set(path, kind);
    const held = this.holds(path);
    this.#files.delete(path);
    this.#targets.delete(path);
    this.#attributes.delete(path);
    if (before !== kind) this.#attributes.delete(parent);
    if (before === "link" || kind === "link") this.#realFolders.clear();
    if (before === "folder" && kind !== "folder") {
      for (const name of this.list(path).keys()) this.update(join(path, name));
    }
    if (before !== kind) this.#listings.set(path, new Map());
    if (held) this.file(path);
  }
}

/** Sockets, pipes and devices are left out. */
function kindOf(found: Pick<Dirent, "isFile" | "isDirectory" | "isSymbolicLink"> | undefined): EntryKind | undefined {
  if (found?.isFile()) return "file";
  if (found?.isDirectory()) return "folder";
  return found?.isSymbolicLink() ? "link" : undefined;
}

/** What a folder holds at this moment. */
export function listNow(folder: string): Map<string, EntryKind> {
  const listing = new Map<string, EntryKind>();
  for (const found of orOnError(["ENOENT", "ENOTDIR"], [], () => readdirSync(folder, { withFileTypes: true }))) {
    const kind = kindOf(found);
    if (kind) listing.set(found.name, kind);
  }
  return listing;
}
