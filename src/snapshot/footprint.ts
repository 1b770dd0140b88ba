import { basename, dirname, join } from "node:path";
import { contains } from "../host/files.ts";
import type { Snapshot } from "./snapshot.ts";

/** Our own folders and tools' caches. A tool that found these in its copy would take them for its own. */
export const NEVER_COPIED = /^(\.terraform|\.terragrunt-cache|\.stackctl|stackctl\.state)$/;
/** Python's cache folder. It is copied only where it may be part of an archive, and is never delivered. */
export const BYTECODE = "__pycache__";
export const LOCAL_STATE = /^((terraform|errored)\.tfstate(\..+)?|\.terraform\.tfstate\.lock\.info)$/;
export const INSTALLED_PACKAGES = /^(node_modules|\.venv|venv)$/;

/** The part of a tree that a stack's work copy has as real folders and files. All else there is a link to the tree. */
export class Footprint {
  /** Paths have no symlink in them. */
  readonly folders = new Set<string>();
  readonly files = new Set<string>();
  /** The folders that are copied with all their contents, and whether that includes installed packages. */
  readonly whole = new Map<string, boolean>();

  /** Paths outside `top` are left out. */
  constructor(
    private readonly snapshot: Snapshot,
    readonly top: string,
  ) {
    this.folders.add(top);
    snapshot.list(top);
  }

  /** Adds a file or a whole folder, and has the snapshot read it. The path need not exist. */
  add(given: string, { packages }: { readonly packages: boolean }): void {
    if (this.files.has(given)) return;
    const path = this.addWayTo(given);
    if (!contains(this.top, path)) return;
    if (this.snapshot.kindOf(path) === "folder") this.#addFolder(path, packages);
    else this.#addFile(path);
  }

  /** Adds the folders above a path. Returns the path with no symlink in it. */
  addWayTo(given: string): string {
    const { path, links } = this.snapshot.real(given);
    for (const step of [...links, path]) {
      for (let up = dirname(step); contains(this.top, up) && !this.folders.has(up); up = dirname(up)) {
        this.folders.add(up);
        this.snapshot.list(up);
      }
    }
    return path;
  }

  /** Whether a file at this path would be copied, and not just linked. */
  covers(path: string): boolean {
    if (this.files.has(path) || this.whole.has(path)) return true;
    for (let up = dirname(path); up.length >= this.top.length && up !== dirname(up); up = dirname(up)) {
      // A path that doesn't exist yet is listed under `files`, though it may become a folder.
      if (this.whole.has(up) || this.files.has(up)) return true;
      if (INSTALLED_PACKAGES.test(basename(up))) return false;
    }
    return false;
  }

  #addFile(path: string): void {
    this.files.add(path);
    this.snapshot.file(path);
  }

  #addFolder(folder: string, packages: boolean): void {
    const added = this.whole.get(folder);
    if (added === true || added === packages) return;
    this.whole.set(folder, packages);
    this.folders.add(folder);
    this.snapshot.attributes(folder);
    for (const [name, kind] of this.snapshot.list(folder)) {
      if (name === ".git" || NEVER_COPIED.test(name)) continue;
      if (!packages && (name === BYTECODE || INSTALLED_PACKAGES.test(name))) continue;
      const path = join(folder, name);
      if (kind === "folder" && !packages && this.snapshot.kindOf(join(path, "pyvenv.cfg"))) continue;
      if (kind === "file") this.#addFile(path);
      else if (kind === "folder") this.#addFolder(path, packages);
      // A link to a parent folder is not followed, since it could bring in the whole repository.
      else if (!contains(this.snapshot.real(path).path, folder)) this.add(path, { packages });
    }
  }
}

/** The lowest folder that holds both. */
export function commonFolder(folder: string, path: string): string {
  return contains(folder, path) ? folder : commonFolder(dirname(folder), path);
}
