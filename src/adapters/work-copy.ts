import { constants, type Stats } from "node:fs";
import { copyFile, lstat, mkdir, readdir, readFile, realpath, rm, stat, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { failure } from "../core/diagnostics.ts";
import { hasSecret, textOf } from "../core/values.ts";
import type { Module } from "./adapter.ts";

/** Tools' caches and local state. A tool that found these in its copy would take them for its own. */
const NEVER_COPIED =
  /^(\.git|\.terraform|\.terragrunt-cache|\.stackctl|stackctl\.state|__pycache__|(terraform|errored)\.tfstate(\..+)?|\.terraform\.tfstate\.lock\.info)$/;
const INSTALLED_PACKAGES = /^(node_modules|\.venv|venv)$/;
const EDITOR_DROPPINGS = /^(\.DS_Store|Thumbs\.db|\.idea|\.vscode|\.#.*|#.*#|.*~|\..*\.sw[a-p])$/;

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
 */
export async function copyModule(module: Module, workDir: string, options: CopyOptions): Promise<string> {
  const dir = await realpath(module.dir);
  const copied = [dir, ...(await Promise.all((options.copy ?? []).map((folder) => realpath(folder))))];
  const top = [...copied, ...(options.reach ?? [])].reduce(commonFolder, await realpath(module.tree));
  const root = join(workDir, "tree");
  const placeOf = (path: string): string => join(root, relative(top, path));

  const survey = async (folder: string): Promise<Entry> => {
    const inside = copied.some((wanted) => contains(wanted, folder));
    const entries = new Map<string, Entry>();
    for (const found of await readdir(folder, { withFileTypes: true })) {
      const from = join(folder, found.name);
      if (copied.some((wanted) => contains(from, wanted))) entries.set(found.name, await survey(from));
      else if (NEVER_COPIED.test(found.name)) continue;
      else if (INSTALLED_PACKAGES.test(found.name)) entries.set(found.name, { kind: "link", to: from, from });
      else if (found.isSymbolicLink() && (await statOf(from))?.isDirectory()) {
        const target = await realpath(from);
        const to = contains(top, target) ? relative(folder, target) || "." : target;
        entries.set(found.name, { kind: "link", to, from });
      } else if (!inside) entries.set(found.name, { kind: "link", to: from, from });
      else if (found.isDirectory()) entries.set(found.name, await survey(from));
      else if (found.isFile() || (await statOf(from))?.isFile()) entries.set(found.name, { kind: "file", from });
    }
    return { kind: "folder", entries };
  };

  const layout = await survey(top);
  for (const [name, value] of Object.entries(module.generated)) {
    const path = join(dir, name);
    if (isAbsolute(name) || path === dir || !contains(dir, path)) {
      throw failure("bad-generate", `can't generate "${name}": it is not inside the module's folder`);
    }
    let entry: Entry = { kind: "text", text: textOf(value) ?? "" };
    if (hasSecret(value)) {
      const to = join(options.privateDir, "generated", name);
      await mkdir(dirname(to), { recursive: true, mode: 0o700 });
      await writeFile(to, entry.text, { mode: 0o600 });
      entry = { kind: "link", to, from: to };
    }
    await insert(layout, relative(top, path).split(sep), entry, name);
  }

  // What an earlier run placed is stale once the source lacks it. All else was made by the tool.
  const manifest = join(workDir, "tree.list");
  const placed = new Set((await readFile(manifest, "utf8").catch(() => "")).split("\0"));
  const kept = new Set((options.keep ?? []).map((name) => join(placeOf(dir), name)));
  const survives = (path: string): boolean =>
    !placed.has(relative(root, path)) && (kept.has(path) || (options.keepMade?.(basename(path)) ?? false));

  await mkdir(workDir, { recursive: true, mode: 0o700 });
  await prune(root, layout, survives);
  await writeFile(manifest, pathsOf(layout, "").join("\0"));
  await place(root, layout);
  return placeOf(dir);
}

/** Adds a generated file. A linked folder on its way becomes a real one, so that nothing is written through it. */
async function insert(parent: Entry, steps: readonly string[], entry: Entry, name: string): Promise<void> {
  const [step = "", ...rest] = steps;
  if (parent.kind !== "folder") {
    throw failure("bad-generate", `can't generate "${name}": the module has a file where that needs a folder`);
  }
  if (rest.length === 0) return void parent.entries.set(step, entry);
  let child = parent.entries.get(step) ?? { kind: "folder", entries: new Map() };
  if (child.kind === "link" && (await statOf(child.from))?.isDirectory()) {
    const entries = new Map<string, Entry>();
    for (const inner of await readdir(child.from)) {
      entries.set(inner, { kind: "link", to: join(child.from, inner), from: join(child.from, inner) });
    }
    child = { kind: "folder", entries };
  }
  parent.entries.set(step, child);
  await insert(child, rest, entry, name);
}

/** Leaves only real folders that are still wanted, and what survives. It never follows a link. */
async function prune(path: string, wanted: Entry | undefined, survives: (path: string) => boolean): Promise<void> {
  if (wanted === undefined && survives(path)) return;
  if (wanted?.kind !== "folder" || !(await lstat(path).catch(() => undefined))?.isDirectory()) {
    return rm(path, { recursive: true, force: true });
  }
  const names = await readdir(path);
  await Promise.all(names.map((name) => prune(join(path, name), wanted.entries.get(name), survives)));
}

async function place(path: string, entry: Entry): Promise<void> {
  if (entry.kind === "link") return symlink(entry.to, path);
  if (entry.kind === "text") return writeFile(path, entry.text, { flag: "wx" });
  if (entry.kind === "file") return copyFile(entry.from, path, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
  await mkdir(path, { recursive: true });
  await Promise.all([...entry.entries].map(([name, inner]) => place(join(path, name), inner)));
}

function pathsOf(entry: Entry, path: string): string[] {
  if (entry.kind !== "folder") return [path];
  return [path, ...[...entry.entries].flatMap(([name, inner]) => pathsOf(inner, join(path, name)))];
}

/** The files under a folder that count as source: absolute and sorted. Links are followed, but not in circles. */
export async function listFiles(dir: string): Promise<string[]> {
  const walk = async (folder: string, above: readonly string[]): Promise<string[]> => {
    const real = await realpath(folder);
    if (above.includes(real)) return [];
    const found = await readdir(folder, { withFileTypes: true });
    const lists = found.map(async (entry) => {
      if ([NEVER_COPIED, INSTALLED_PACKAGES, EDITOR_DROPPINGS].some((names) => names.test(entry.name))) return [];
      const path = join(folder, entry.name);
      const kind = entry.isSymbolicLink() ? await statOf(path) : entry;
      if (kind?.isDirectory()) return walk(path, [...above, real]);
      return kind?.isFile() ? [path] : [];
    });
    return (await Promise.all(lists)).flat();
  };
  return (await walk(dir, [])).sort();
}

/** What a path leads to. Undefined where that is nothing, as for a dangling link. */
export function statOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch(() => undefined);
}

/** Whether `path` is `folder` or lies under it. Both are absolute and normalised. */
export function contains(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

function commonFolder(folder: string, path: string): string {
  return contains(folder, path) ? folder : commonFolder(dirname(folder), path);
}
