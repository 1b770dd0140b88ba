import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { readIfThere } from "../host/files.ts";
import { inPlace, lstatOf } from "./file-store.ts";
import { BYTECODE, INSTALLED_PACKAGES, LOCAL_STATE, NEVER_COPIED } from "./footprint.ts";
import type { CopyEntry } from "./layout.ts";
import { listNow } from "./snapshot.ts";
import { type CopyPlan, type StackCopy, TREE } from "./work-copy.ts";
import type { WritingStack, WrittenFile, WrittenFiles } from "./written-files.ts";

/** Each of these files lists what stackctl placed in a work copy. While one exists, the other files are undelivered. */
const UNDELIVERED = "undelivered.list";
const FIRST_RELEASE = "tree.list";

/** Marks a copy before a tool writes in it, so that a run that is killed loses nothing. Returns how to lift the mark. */
export function markUndelivered({ module }: StackCopy): () => void {
  const paths = (item: CopyEntry, path: string): string[] =>
    item.kind === "folder" ? [...item.entries].flatMap(([name, inner]) => paths(inner, join(path, name))) : [path];
  const list = join(dirname(module.dir), UNDELIVERED);
  writeFileSync(list, paths(module.root, "").join("\0"));
  return () => rmSync(list, { force: true });
}

export function hasLeftovers(workDir: string): boolean {
  return [UNDELIVERED, FIRST_RELEASE].some((name) => existsSync(join(workDir, name)));
}

/** A stack's first work folder, and those that runs which overlapped have used. */
export function workFolders(first: string): string[] {
  const folders = [first];
  while (existsSync(`${first}~${folders.length + 1}`)) folders.push(`${first}~${folders.length + 1}`);
  return folders;
}

/** Puts a renamed stack's leftovers where its next run looks for them. Both paths are first work folders. */
export function moveLeftovers(from: string, to: string): void {
  for (const folder of workFolders(from).filter(hasLeftovers)) {
    const target = `${to}~${workFolders(to).length + 1}`;
    mkdirSync(target, { mode: 0o700 });
    for (const name of [TREE, UNDELIVERED, FIRST_RELEASE]) {
      if (existsSync(join(folder, name))) renameSync(join(folder, name), join(target, name));
    }
  }
}

/** Stores the files that a killed run or release 0.1 left in a work folder, as the stack's own versions. */
export async function keepLeftovers(
  workDir: string,
  {
    plan,
    writer,
    toolFiles,
    apart,
  }: { readonly apart?: boolean; readonly plan: CopyPlan; readonly writer: WritingStack; readonly toolFiles?: RegExp },
  written: WrittenFiles,
): Promise<void> {
  const killed = existsSync(join(workDir, UNDELIVERED));
  const list = join(workDir, killed ? UNDELIVERED : FIRST_RELEASE);
  const placed = new Set(readIfThere(list)?.toString().split("\0"));
  const markedAt = lstatOf(list)?.mtimeNs ?? 0n;
  const tree = join(workDir, TREE);
  const files = (folder: string): string[] =>
    [...listNow(folder)].flatMap(([name, kind]) => {
      if (name === BYTECODE || [toolFiles, NEVER_COPIED, INSTALLED_PACKAGES].some((names) => names?.test(name)))
        return [];
      return kind === "folder" ? files(join(folder, name)) : kind === "file" ? [join(folder, name)] : [];
    });

  const own = new Map(written.of(writer.id).map((file) => [file.path, file]));
  const downloaded = plan.project !== undefined || apart || undefined;
  const entries: Omit<WrittenFile, "writer">[] = [];
  for (const copy of files(tree)) {
    const original = join(plan.module.top, relative(tree, copy));
    const path = downloaded ? relative(plan.dir, original) : original;
    const rewritten = killed && own.has(path) && (lstatOf(copy)?.mtimeNs ?? 0n) >= markedAt;
    const made = !placed.has(relative(tree, copy)) && (killed || !own.has(path));
    const version = rewritten || made ? inPlace(copy) : undefined;
    if (version === undefined || (dirname(original) === plan.dir && LOCAL_STATE.test(basename(copy)))) continue;
    entries.push({ ...own.get(path), path, downloaded, content: await written.keep({ id: writer.id, path }, version) });
  }
  written.record(writer, entries);
  for (const name of [UNDELIVERED, FIRST_RELEASE]) rmSync(join(workDir, name), { force: true });
}
