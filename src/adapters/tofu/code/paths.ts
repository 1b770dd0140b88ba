import { readdirSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { contains, isFile, isFolder, statOf } from "../../../host/files.ts";
import { filesAt } from "../../source-files.ts";
import type { Role, Use } from "./commands.ts";
import { HOLE, patternOf, ROOT, withoutAnchors } from "./guesses.ts";

/** Where a module's paths lead. All are absolute. */
export interface Paths {
  /** The files that are read, or that lie in `folders`. */
  readonly files: ReadonlySet<string>;
  readonly named: ReadonlySet<string>;
  readonly folders: ReadonlySet<string>;
  readonly written: ReadonlySet<string>;
  /** Whether the code writes a file. One that it also reads doesn't count, unless it is written by its exact path. */
  writes(file: string): boolean;
}

/** The files that `fileset` lists. */
export interface FileSet {
  readonly folder: string;
  readonly glob: string;
}

interface Surroundings {
  /** The root module. */
  readonly dir: string;
  /** An absolute path counts only if it is inside one of these. Any other belongs to the machine. */
  readonly trees: readonly string[];
  list(folder: string): Promise<readonly string[]>;
}

/** State and caches change with every run, and are nobody's source. */
const NEVER_SOURCE = /(^|\/)(\.git|\.terraform|\.stackctl|stackctl\.state|[^/]*\.tfstate(\.[^/]+)?)(\/|$)/;
const EVERYTHING = /^\*\*(\/\*{1,2})?$/;
/** No file system takes a longer path, or one with a line break in it. */
const MAY_BE_A_PATH = /^(?!.*[^/]{256})[^\n]{1,2000}$/s;

/** Finds the files and folders behind what code does with paths. */
export async function locate(uses: readonly (Use | FileSet)[], around: Surroundings): Promise<Paths> {
  const { dir, list } = around;
  const [files, named, folders, written] = [new Set<string>(), new Set<string>(), new Set<string>(), new Set<string>()];
  const filled: string[] = [];
  const writtenPatterns: RegExp[] = [];

  const pathOf = (given: string): string | undefined => {
    const text = withoutAnchors(given);
    if (text.startsWith(HOLE) || text.startsWith("~") || !MAY_BE_A_PATH.test(text)) return undefined;
    const path = resolve(dir, text.startsWith(ROOT) ? `./${text.replaceAll(ROOT, ".")}` : text);
    if (isAbsolute(text) && !around.trees.some((tree) => contains(tree, path))) return undefined;
    return NEVER_SOURCE.test(relative(dir, path)) ? undefined : path;
  };

  const addWhole = async (path: string, to: Set<string>): Promise<void> => {
    // What a command builds there differs from one checkout to the next, so git's ignore rules hold for it.
    (filled.some((folder) => contains(folder, path)) && isFolder(path) ? folders : to).add(path);
    for (const file of await filesAt(path, list)) files.add(file);
  };

  /** The files that a partly known path may be. Undefined if it could be anything around the module. */
  const fitting = async (path: string): Promise<string[] | undefined> => {
    const base = baseOf(path);
    if (!contains(base, dir)) return isFolder(base) ? matching(await list(base), patternOf(path, "any path")) : [];
    if (relative(base, path).replaceAll(HOLE, "").replaceAll("/", "") === "") return undefined;
    if (base === dir) return matching(await list(dir), patternOf(path, "any path"));
    return (await Promise.all(expand(path).map((one) => filesAt(one, list)))).flat();
  };

  const addWritten = async (path: string, isFilled: boolean): Promise<void> => {
    if (!path.includes(HOLE)) {
      if (!contains(path, dir)) written.add(path);
      if (isFilled && !contains(path, dir)) filled.push(path);
      return;
    }
    const base = baseOf(path);
    const found = await fitting(path);
    if (found !== undefined && !isFilled) writtenPatterns.push(patternOf(path, "one name"));
    if (isFilled && !contains(base, dir)) filled.push(base);
    if (!contains(base, dir)) written.add(base);
    else for (const one of [path.replaceAll(HOLE, "_"), ...(found === undefined ? [] : expand(path))]) written.add(one);
  };

  const addRead = async (path: string, role: Role): Promise<void> => {
    if (path.includes(HOLE)) {
      const base = baseOf(path);
      if (role === "cwd") {
        if (relative(base, path) === HOLE && contains(base, dir)) return;
        for (const one of expand(path)) if (isFolder(one) && !contains(one, dir)) await addWhole(one, folders);
      } else if (relative(base, path) === HOLE && !contains(base, dir)) {
        if (role !== "guess" || isFolder(base)) await addWhole(base, named);
      } else {
        const likely = patternOf(path, "one name");
        for (const file of (await fitting(path)) ?? []) {
          files.add(file);
          if (likely.test(file) && !filled.some((folder) => contains(folder, file))) named.add(file);
        }
      }
    } else if (contains(path, dir)) {
      // A folder around the module is usually a base for other paths. It would make the whole repository source.
      if (role === "whole") await addWhole(path, path === dir ? named : folders);
    } else if (role === "cwd") {
      if (isFolder(path)) await addWhole(path, folders);
    } else if (role !== "guess" || statOf(path)) await addWhole(path, named);
  };

  const addSet = async ({ folder, glob }: FileSet): Promise<void> => {
    const path = pathOf(folder);
    if (path === undefined) return;
    if ((path + glob).includes(HOLE)) return addRead(join(path, glob.replace(/[*?[{].*/s, HOLE)), "read");
    const { base, glob: rest } = picomatch.scan(glob, { unescape: true });
    const start = resolve(path, base);
    if (rest === "" || !isFolder(start)) return addRead(start, "read");
    if (EVERYTHING.test(rest)) return addRead(start, "whole");
    const matches = picomatch(rest, { dot: true });
    const candidates = /\*\*|\//.test(rest) ? await list(start) : filesIn(start);
    for (const file of candidates) if (matches(relative(start, file))) await addWhole(file, named);
  };

  const distinct = [...new Map(uses.map((use) => [JSON.stringify(use), use])).values()];
  const resolved = distinct.flatMap((use) => {
    const path = "role" in use && pathOf(use.path);
    return path ? { role: use.role, path, isFilled: use.path.endsWith("/") } : [];
  });
  const outputs = resolved.filter(({ role }) => role === "written");
  const exact = new Set(outputs.flatMap(({ path, isFilled }) => (isFilled || isFolder(path) ? [] : path)));
  for (const { path, isFilled } of outputs) await addWritten(path, isFilled);
  for (const { role, path } of resolved) if (role !== "written" && !exact.has(path)) await addRead(path, role);
  for (const use of distinct) if ("glob" in use) await addSet(use);
  const writes = (file: string): boolean =>
    exact.has(file) || (!named.has(file) && writtenPatterns.some((pattern) => pattern.exec(file)?.[0] === file));
  return { files, named, folders, written, writes };
}

/** The last folder before the first hole. */
function baseOf(path: string): string {
  return dirname(`${path.slice(0, path.indexOf(HOLE))}x`);
}

function matching(files: readonly string[], pattern: RegExp): string[] {
  return files.filter((file) => pattern.test(file));
}

function filesIn(folder: string): string[] {
  return expand(join(folder, HOLE)).filter(isFile);
}

/** The existing paths that match. Each hole stands for one name, or a part of one. */
export function expand(path: string): string[] {
  if (!path.includes(HOLE)) return statOf(path) ? [path] : [];
  const name = patternOf(basename(path), "one name");
  return expand(dirname(path)).flatMap((folder) =>
    (isFolder(folder) ? readdirSync(folder).sort() : [])
      .filter((entry) => name.test(entry) && !NEVER_SOURCE.test(entry))
      .map((entry) => join(folder, entry)),
  );
}
