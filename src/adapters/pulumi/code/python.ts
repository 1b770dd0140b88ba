import { basename, dirname, join, resolve } from "node:path";
import { contains } from "../../../host/files.ts";
import type { PulumiProject } from "../project.ts";
import { mentionsIn } from "./mentions.ts";
import { ANY, expand, withSettings } from "./patterns.ts";
import { isFile, type Reading } from "./reading.ts";

const LOCK_FILES = ["poetry.lock", "uv.lock", "Pipfile.lock", "pdm.lock"];
const MANIFESTS = ["pyproject.toml", "Pipfile", "setup.py", "setup.cfg", ".python-version"];
const IMPORT = /(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|(?:\\\n|[^\n#;])+)/gm;
const COMPUTED_IMPORT = /\b(import_module|__import__)\(/;
const INCLUDE = /^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)/gm;
const LOCAL_REQUIREMENT = /^[ \t]*(?:-e|--editable|[\w.[\],-]+[ \t]*@)?[ \t=]*(?:file:)?(\.[^\s[#;]*)/gm;
/** In a manifest of Poetry, uv or pipenv, and in uv's lock file, which also lists the members of a workspace. */
const LOCAL_DEPENDENCY = /\b(?:path|editable|directory)\s*=\s*["']([^"'\n]+)["']/g;

/** Follows a Python program's imports and requirement files. */
export async function readPython(
  reading: Reading,
  { main, options }: PulumiProject,
  searchPath: string,
): Promise<void> {
  const { dir, cwd, tree } = reading.site;
  // The copy has a link to the environment, but reaches outside the tree only for a path that it is told of.
  const environment = resolve(dir, options.virtualenv ?? "");
  if (options.virtualenv?.startsWith("..") && !contains(tree, environment)) {
    reading.named.add(join(environment, "pyvenv.cfg"));
  }
  const given = searchPath.split(":").map((folder) => resolve(cwd, folder));
  const packages = countRequirements(reading).flatMap((folder) => [folder, join(folder, "src")]);
  const roots = new Set([cwd, ...given.filter((folder) => contains(tree, folder)), ...packages]);
  const running = new Set([main === cwd ? join(cwd, "__main__.py") : main]);
  const read = new Set<string>();

  // A file that is read late may add to the search path of one that was read before.
  for (let known = 0; known < roots.size; ) {
    known = roots.size;
    for (const file of running) {
      const code = reading.text(file);
      if (!read.has(file)) {
        read.add(file);
        reading.load(file);
        const mentions = mentionsIn(code, file);
        await reading.take(mentions);
        const searched = mentions.flatMap(({ use, pattern }) =>
          use === "search" ? withSettings(pattern, () => ANY) : [],
        );
        for (const root of searched.map((path) => resolve(cwd, path))) {
          if (contains(tree, root)) for (const folder of expand(root)) roots.add(folder);
        }
        if (/\bload_dotenv\(\)/.test(code)) reading.load(join(cwd, ".env"));
      }
      for (const found of importedBy(code, file, [...roots])) running.add(found);
      if (!COMPUTED_IMPORT.test(code)) continue;
      for (const root of [...roots].filter((folder) => !contains(folder, cwd))) await reading.addFolder(root);
    }
  }

  // A package reads its own data files, and its manifest says what else gets installed.
  const outside = [...running].filter((file) => basename(file) === "__init__.py" && !contains(cwd, file));
  for (const folder of outside.map(dirname)) if (!contains(folder, cwd)) await reading.addFolder(folder);
  for (const folder of packages) {
    if ([...running].some((file) => contains(folder, file))) reading.count(folder, MANIFESTS);
  }
  // A computed import may reach any file in the program's folder.
  const others = new Set([...reading.counted].filter((file) => file.endsWith(".py") && contains(cwd, file)));
  for (const file of others) {
    reading.counted.add(file);
    if (!running.has(file)) for (const found of importedBy(reading.text(file), file, [...roots])) others.add(found);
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
function countRequirements(reading: Reading): string[] {
  const packages = new Set<string>();
  const lists = new Set<string>();
  const pathsIn = (file: string, pattern: RegExp, from = dirname(file)): string[] =>
    [...reading.text(file).matchAll(pattern)].map(([, path = ""]) => resolve(from, path));
  const addPackages = (paths: readonly string[]): void => {
    for (const path of paths.filter((one) => contains(reading.site.tree, one))) {
      if (isFile(path)) reading.load(path);
      else packages.add(path);
    }
  };

  for (const folder of reading.upwards(reading.site.cwd)) {
    if (reading.count(folder, MANIFESTS)) packages.add(folder);
    if (lists.size === 0 && isFile(join(folder, "requirements.txt"))) lists.add(join(folder, "requirements.txt"));
    if (reading.count(folder, LOCK_FILES)) break;
  }
  const [first = ""] = lists;
  for (const list of lists) {
    reading.count(dirname(list), [basename(list)]);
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
