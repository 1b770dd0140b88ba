import { basename, dirname, join, resolve } from "node:path";
import { contains, isFile } from "../../../host/files.ts";
import type { PulumiProject } from "../project.ts";
import type { FoundFiles } from "./found-files.ts";
import { mentionsIn, patternsFor } from "./mentions.ts";
import { expand } from "./patterns.ts";

const LOCK_FILES = ["poetry.lock", "uv.lock", "Pipfile.lock", "pdm.lock"];
const MANIFESTS = ["pyproject.toml", "Pipfile", "setup.py", "setup.cfg", ".python-version"];
const IMPORT = /(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|(?:\\\n|[^\n#;])+)/gm;
const COMPUTED_IMPORT = /\b(import_module|__import__)\(/;
const INCLUDE = /^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)/gm;
const LOCAL_REQUIREMENT = /^[ \t]*(?:-e|--editable|[\w.[\],-]+[ \t]*@)?[ \t=]*(?:file:)?(\.[^\s[#;]*)/gm;
/** In a manifest of Poetry, uv or pipenv, and in uv's lock file, which also lists the members of a workspace. */
const LOCAL_DEPENDENCY = /\b(?:path|editable|directory)\s*=\s*["']([^"'\n]+)["']/g;

/** Follows a Python program's imports and requirement files. */
export async function readPython(found: FoundFiles, project: PulumiProject, searchPath: string): Promise<void> {
  const { main, options } = project;
  const { dir, cwd, tree } = found.location;
  // The work copy includes a path outside the tree only if it is named, so name such a virtualenv.
  const environment = resolve(dir, options.virtualenv ?? "");
  if (options.virtualenv?.startsWith("..") && !contains(tree, environment)) {
    found.named.add(join(environment, "pyvenv.cfg"));
  }
  const given = searchPath.split(":").map((folder) => resolve(cwd, folder));
  const packages = countRequirements(found).flatMap((folder) => [folder, join(folder, "src")]);
  const roots = new Set([cwd, ...given.filter((folder) => contains(tree, folder)), ...packages]);
  const running = new Set([main === cwd ? join(cwd, "__main__.py") : main]);
  const read = new Set<string>();

  // A file that is read late may add to the search path of one that was read before.
  for (let known = 0; known < roots.size; ) {
    known = roots.size;
    for (const file of running) {
      const code = found.text(file);
      if (!read.has(file)) {
        read.add(file);
        found.load(file);
        const mentions = mentionsIn(code, file);
        await found.take(mentions);
        for (const root of patternsFor("search", mentions).map((path) => resolve(cwd, path))) {
          if (contains(tree, root)) for (const folder of expand(root)) roots.add(folder);
        }
        if (/\bload_dotenv\(\)/.test(code)) found.load(join(cwd, ".env"));
      }
      for (const next of importedBy(code, file, [...roots])) running.add(next);
      if (!COMPUTED_IMPORT.test(code)) continue;
      for (const root of [...roots].filter((folder) => !contains(folder, cwd))) await found.addFolder(root);
    }
  }

  // A package reads its own data files, and its manifest says what else gets installed.
  const outside = [...running].filter((file) => basename(file) === "__init__.py" && !contains(cwd, file));
  for (const folder of outside.map(dirname)) if (!contains(folder, cwd)) await found.addFolder(folder);
  for (const folder of packages) {
    if ([...running].some((file) => contains(folder, file))) found.count(folder, MANIFESTS);
  }
  // A computed import may reach any file in the program's folder.
  const others = new Set([...found.counted].filter((file) => file.endsWith(".py") && contains(cwd, file)));
  for (const file of others) {
    found.counted.add(file);
    if (!running.has(file)) for (const next of importedBy(found.text(file), file, [...roots])) others.add(next);
  }
}

function importedBy(code: string, file: string, roots: readonly string[]): string[] {
  return [...code.matchAll(IMPORT)].flatMap(([, from, list = ""]) => {
    const names = list.replace(/#.*|\bas\s+\w+/g, "").match(/[\w.]+/g) ?? [];
    const [, dots = "", base = ""] = /^(\.*)(.*)$/.exec(from ?? "") ?? [];
    const starts = dots === "" ? roots : [resolve(file, "../".repeat(dots.length))];
    const modules = [base, ...names.map((name) => `${base}.${name}`)].map((name) => name.split(".").filter(Boolean));
    // Python also runs each package on the way to a module.
    const paths = modules.flatMap((steps) => steps.map((_, index) => join(...steps.slice(0, index + 1))));
    const files = [...new Set(paths)].flatMap((path) => [`${path}.py`, join(path, "__init__.py")]);
    return starts.flatMap((start) => files.map((name) => join(start, name))).filter(isFile);
  });
}

/** Counts the files that say what is installed. Returns the folders of the repository that get installed as packages. */
function countRequirements(found: FoundFiles): string[] {
  const packages = new Set<string>();
  const lists = new Set<string>();
  const pathsIn = (file: string, pattern: RegExp, from = dirname(file)): string[] =>
    [...found.text(file).matchAll(pattern)].map(([, path = ""]) => resolve(from, path));
  const addPackages = (paths: readonly string[]): void => {
    for (const path of paths.filter((one) => contains(found.location.tree, one))) {
      if (isFile(path)) found.load(path);
      else packages.add(path);
    }
  };

  for (const folder of found.upwards(found.location.cwd)) {
    if (found.count(folder, MANIFESTS)) packages.add(folder);
    if (lists.size === 0 && isFile(join(folder, "requirements.txt"))) lists.add(join(folder, "requirements.txt"));
    if (found.count(folder, LOCK_FILES)) break;
  }
  const [first = ""] = lists;
  for (const list of lists) {
    found.count(dirname(list), [basename(list)]);
    for (const included of pathsIn(list, INCLUDE)) if (isFile(included)) lists.add(included);
    // pip takes a package's path from the folder that it runs in, whichever file names it.
    addPackages(pathsIn(list, LOCAL_REQUIREMENT, dirname(first)));
  }
  for (const folder of packages) {
    for (const name of ["pyproject.toml", "Pipfile", "uv.lock"])
      addPackages(pathsIn(join(folder, name), LOCAL_DEPENDENCY));
  }
  return [...packages];
}
