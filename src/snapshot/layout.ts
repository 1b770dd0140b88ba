import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { groupBy } from "../core/group-by.ts";
import { contains } from "../host/files.ts";
import type { Attributes, FileVersion } from "./file-store.ts";
import { BYTECODE, type Footprint, LOCAL_STATE, NEVER_COPIED } from "./footprint.ts";
import type { Snapshot } from "./snapshot.ts";

/** What a work copy has at one path. */
export type CopyEntry =
  | Folder
  /** A `shared` file is a hard link to the one stored copy. */
  | { readonly kind: "file"; readonly version: FileVersion; readonly shared: boolean }
  /**
   * The role is `own` for the user's symlink, `repository` for a path that is not copied, and `secret` for our file.
   */
  | {
      readonly kind: "link";
      readonly to: string;
      readonly role: "own" | "repository" | "secret";
      readonly attributes?: Attributes;
    }
  | { readonly kind: "text"; readonly text: string | Uint8Array; readonly executable?: boolean };

export interface Folder {
  readonly kind: "folder";
  readonly entries: ReadonlyMap<string, CopyEntry>;
  readonly attributes?: Attributes;
}

export interface CopyLayout {
  /** The user's folder that `root` mirrors. */
  readonly top: string;
  readonly root: Folder;
}

export interface LayoutOptions {
  /** The module's folder. */
  readonly dir: string;
  /** Files that the stack has in another version than the snapshot's, or not at all. */
  readonly versions: ReadonlyMap<string, FileVersion | undefined>;
  /** Files and folders that the stack is known to write. */
  readonly written: ReadonlySet<string>;
  /** Folders that are left out, along with their subfolders, if they are empty. */
  readonly hidden: ReadonlySet<string>;
  readonly namesInCode: () => ReadonlySet<string>;
}

/** Beyond these limits files are hard-linked, because copying them for each stack would be slow. */
const MOST_FILES_COPIED = 200;
const LARGEST_FILE_COPIED = 4 * 2 ** 20;

export function layOut(snapshot: Snapshot, footprint: Footprint, options: LayoutOptions): CopyLayout {
  const { dir, versions, written, hidden } = options;
  const { top, files } = footprint;
  const copied = files.size > MOST_FILES_COPIED ? likeliestWritten([...files], options.namesInCode()) : files;
  const versionsIn = groupBy([...versions], ([path]) => dirname(path));
  const foldersIn = groupBy([...footprint.folders], (path) => dirname(path));

  const fileAt = (path: string, version: FileVersion | undefined, writable: boolean): CopyEntry | undefined => {
    const mayChange = writable || written.has(path) || dirname(path) === dir;
    if (version === undefined) return undefined;
    return { kind: "file", version, shared: !mayChange && (!copied.has(path) || version.size > LARGEST_FILE_COPIED) };
  };

  const linkAt = (path: string): CopyEntry => {
    const text = snapshot.target(path);
    const target = resolve(dirname(path), text);
    const within = isAbsolute(text) ? relative(dirname(path), target) || "." : text;
    return {
      kind: "link",
      to: contains(top, target) ? within : target,
      role: "own",
      attributes: snapshot.attributes(path),
    };
  };

  const folderAt = (folder: string, writable: boolean, inHidden: boolean): Folder => {
    const entries = new Map<string, CopyEntry>();
    const set = (name: string, item: CopyEntry | undefined): unknown =>
      item ? entries.set(name, item) : entries.delete(name);
    for (const [name, kind] of snapshot.list(folder)) {
      const path = join(folder, name);
      if (NEVER_COPIED.test(name) || name === BYTECODE || (folder === dir && LOCAL_STATE.test(name))) continue;
      // With a link there, `git add` or `git stash` in the copy would act on the user's repository.
      if (name === ".git") continue;
      if (kind === "link") set(name, linkAt(path));
      else if (kind === "file" && footprint.files.has(path)) set(name, fileAt(path, snapshot.file(path), writable));
      else set(name, { kind: "link", to: path, role: "repository" });
    }
    for (const [path, version] of versionsIn.get(folder) ?? []) {
      if (folder !== dir || !LOCAL_STATE.test(basename(path))) set(basename(path), fileAt(path, version, writable));
    }
    for (const path of foldersIn.get(folder) ?? []) {
      if (path === folder) continue;
      const hide = inHidden || hidden.has(path);
      const inner = folderAt(path, writable || written.has(path), hide);
      if (hide && inner.entries.size === 0) set(basename(path), undefined);
      else if (inner.entries.size > 0 || snapshot.kindOf(path) === "folder") set(basename(path), inner);
    }
    // The module's own folder keeps its default mode, because Ansible ignores `ansible.cfg` in one that anybody may write to.
    const mayBeArchived = footprint.whole.has(folder) && folder !== dir;
    return { kind: "folder", entries, attributes: mayBeArchived ? snapshot.attributes(folder) : undefined };
  };
  return { top, root: folderAt(top, false, false) };
}

/**
 * Chooses which files to copy when there are too many. A write to a hard-linked file would reach other stacks, so it
 * takes those most likely to be written: files that the code names, then small folders near the top.
 */
function likeliestWritten(files: readonly string[], names: ReadonlySet<string>): Set<string> {
  const folders = [...groupBy(files, (path) => dirname(path))]
    .map(([folder, inside]) => ({ depth: folder.split(sep).length, inside }))
    .sort((a, b) => a.depth - b.depth)
    .map(({ inside }) => inside);
  const named = folders.flat().filter((path) => names.has(basename(path)));
  const chosen = new Set(named.slice(0, MOST_FILES_COPIED));
  let room = MOST_FILES_COPIED;
  for (const inside of folders) {
    if (inside.length > room) continue;
    room -= inside.length;
    for (const path of inside) chosen.add(path);
  }
  return chosen;
}
