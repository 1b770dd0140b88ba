import {
  constants,
  type Dirent,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  rmSync,
  type Stats,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { failure } from "../core/diagnostics.ts";
import { hasSecret, textOf } from "../core/values.ts";
import { contains, readIfThere, statOf, writeIfChanged } from "../host/files.ts";
import { INSTALLED_PACKAGES } from "../snapshot/footprint.ts";
import type { Module } from "./adapter.ts";

const NEVER_COPIED =
  /^(\.git|\.terraform|\.terragrunt-cache|\.stackctl|stackctl\.state|__pycache__|(terraform|errored)\.tfstate(\..+)?|\.terraform\.tfstate\.lock\.info)$/;

export interface CopyOptions {
  /** Further folders to copy for real, such as called modules. */
  readonly copy?: readonly string[];
  /** Paths that the module reads, which stay in reach even if they are outside its tree. */
  readonly reach?: readonly string[];
  /** Names in the module's copy that survive between runs. One that the source has too is still refreshed. */
  readonly keep?: readonly string[];
  /** Which other files survive, by name, of those that the tool made itself. By default, none. */
  readonly keepMade?: (name: string) => boolean;
  readonly privateDir: string;
}

type Entry =
  | { readonly kind: "folder"; readonly entries: Map<string, Entry> }
  | { readonly kind: "file"; readonly from: string }
  | { readonly kind: "link"; readonly to: string; readonly from: string }
  | { readonly kind: "text"; readonly text: string };

/**
 * Brings a private copy of a module up to date, and returns its folder. The copy stands in the layout of the module's
 * tree, with links to the siblings at each level, so `../../site` is what it is in the repository.
 * Small file operations are synchronous: a stack makes dozens, and handing one to a thread costs more than doing it.
 */
export async function copyModule(module: Module, workDir: string, options: CopyOptions): Promise<string> {
  const dir = realpathSync.native(module.dir);
  const copied = [dir, ...(options.copy ?? []).map((folder) => realpathSync.native(folder))];
  const top = [...copied, ...(options.reach ?? [])].reduce(commonFolder, realpathSync.native(module.tree));
  const root = join(workDir, "tree");
  const placeOf = (path: string): string => join(root, relative(top, path));

  const survey = (folder: string): Entry => {
    const inside = copied.some((wanted) => contains(wanted, folder));
    const entries = new Map<string, Entry>();
    for (const found of readdirSync(folder, { withFileTypes: true })) {
      const from = join(folder, found.name);
      if (copied.some((wanted) => contains(from, wanted))) entries.set(found.name, survey(from));
      else if (NEVER_COPIED.test(found.name)) continue;
      else if (INSTALLED_PACKAGES.test(found.name)) entries.set(found.name, { kind: "link", to: from, from });
      else if (found.isSymbolicLink() && statOf(from)?.isDirectory()) {
        const target = realpathSync.native(from);
        const to = contains(top, target) ? relative(folder, target) || "." : target;
        entries.set(found.name, { kind: "link", to, from });
      } else if (!inside) entries.set(found.name, { kind: "link", to: from, from });
      else if (found.isDirectory()) entries.set(found.name, survey(from));
      else if (found.isFile() || statOf(from)?.isFile()) entries.set(found.name, { kind: "file", from });
    }
    return { kind: "folder", entries };
  };

  const layout = survey(top);
  for (const [name, value] of Object.entries(module.generated)) {
    const path = join(dir, name);
    if (isAbsolute(name) || path === dir || !contains(dir, path)) {
      throw failure("bad-generate", `can't generate "${name}": it is not inside the module's folder`);
    }
    let entry: Entry = { kind: "text", text: textOf(value) ?? "" };
    if (hasSecret(value)) {
      const to = join(options.privateDir, "generated", name);
      mkdirSync(dirname(to), { recursive: true, mode: 0o700 });
      writeFileSync(to, entry.text, { mode: 0o600 });
      entry = { kind: "link", to, from: to };
    }
    insert(layout, relative(top, path).split(sep), entry, name);
  }

  // What an earlier run placed is stale once the source lacks it. All else was made by the tool.
  const manifest = join(workDir, "tree.list");
  const placed = new Set(readIfThere(manifest)?.toString().split("\0"));
  const kept = new Set((options.keep ?? []).map((name) => join(placeOf(dir), name)));
  const survives = (path: string): boolean =>
    !placed.has(relative(root, path)) && (kept.has(path) || (options.keepMade?.(basename(path)) ?? false));

  mkdirSync(workDir, { recursive: true, mode: 0o700 });
  const listing = pathsOf(layout, "").join("\0");
  const standing = new Set<string>();
  const old = lstatSync(root, { throwIfNoEntry: false });
  if (old) prune(root, old, layout, { survives, standing });
  writeIfChanged(manifest, listing);
  const { COPYFILE_EXCL, COPYFILE_FICLONE } = constants;
  await Promise.all(
    place(root, layout, standing).map(([from, to]) => copyFile(from, to, COPYFILE_EXCL | COPYFILE_FICLONE)),
  );
  return placeOf(dir);
}

/** Adds a generated file. A linked folder on its way becomes a real one, so that nothing is written through it. */
function insert(parent: Entry, steps: readonly string[], entry: Entry, name: string): void {
  const [step = "", ...rest] = steps;
  if (parent.kind !== "folder") {
    throw failure("bad-generate", `can't generate "${name}": the module has a file where that needs a folder`);
  }
  if (rest.length === 0) return void parent.entries.set(step, entry);
  let child = parent.entries.get(step) ?? { kind: "folder", entries: new Map() };
  if (child.kind === "link" && statOf(child.from)?.isDirectory()) {
    const entries = new Map<string, Entry>();
    for (const inner of readdirSync(child.from)) {
      entries.set(inner, { kind: "link", to: join(child.from, inner), from: join(child.from, inner) });
    }
    child = { kind: "folder", entries };
  }
  parent.entries.set(step, child);
  insert(child, rest, entry, name);
}

/** Leaves what survives, and the folders and links that are as wanted, which it adds to `standing`. It follows no link. */
function prune(
  path: string,
  found: Dirent | Stats,
  wanted: Entry | undefined,
  sorting: { readonly survives: (path: string) => boolean; readonly standing: Set<string> },
): void {
  if (wanted?.kind === "folder" && found.isDirectory()) {
    sorting.standing.add(path);
    for (const inner of readdirSync(path, { withFileTypes: true })) {
      prune(join(path, inner.name), inner, wanted.entries.get(inner.name), sorting);
    }
  } else if (wanted?.kind === "link" && found.isSymbolicLink() && readlinkSync(path) === wanted.to) {
    sorting.standing.add(path);
  } else if (wanted !== undefined || !sorting.survives(path)) rmSync(path, { recursive: true, force: true });
}

/** Makes all but the files, which may be large, and lists those. */
function place(path: string, entry: Entry, standing: ReadonlySet<string>): [from: string, to: string][] {
  if (entry.kind === "file") return [[entry.from, path]];
  if (entry.kind === "text") writeFileSync(path, entry.text, { flag: "wx" });
  if (entry.kind === "link" && !standing.has(path)) symlinkSync(entry.to, path);
  if (entry.kind !== "folder") return [];
  if (!standing.has(path)) mkdirSync(path);
  return [...entry.entries].flatMap(([name, inner]) => place(join(path, name), inner, standing));
}

function pathsOf(entry: Entry, path: string): string[] {
  if (entry.kind !== "folder") return [path];
  return [path, ...[...entry.entries].flatMap(([name, inner]) => pathsOf(inner, join(path, name)))];
}

function commonFolder(folder: string, path: string): string {
  return contains(folder, path) ? folder : commonFolder(dirname(folder), path);
}
