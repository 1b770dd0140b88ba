import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { contains, isFile, isFolder } from "../../../host/files.ts";
import type { FoundFiles } from "./found-files.ts";
import { mentionsIn } from "./mentions.ts";
import { literal } from "./patterns.ts";

const IMPORTS = /^import\s*(\([^)]*\)|.*)/gm;
const EMBED = /^\s*\/\/go:embed\s+(.*)/gm;
/** The target of a `replace`, or a folder after `use`, on its line or in its block. */
const LOCAL_MODULE = /(?:=>|^\s*use|^)[ \t]*"?(\.\.?(?:\/[^\s"]*)?)"?[ \t]*(?:\/\/.*)?\r?$/gm;

/** Follows a Go program's imports, within its module and to the modules of the same repository. */
export async function readGo(found: FoundFiles): Promise<void> {
  const { cwd } = found.location;
  const modules = countModules(found);
  const packages = new Set([cwd]);
  for (const folder of packages) {
    const names = isFolder(folder) ? readdirSync(folder) : [];
    const files = names.filter((name) => /\.(go|[chs])$/.test(name) && !name.endsWith("_test.go"));
    for (const file of files.map((name) => join(folder, name))) {
      const code = found.text(file);
      found.load(file);
      await found.take(mentionsIn(code, file));
      const embedded = [...code.matchAll(EMBED)].flatMap(([, patterns = ""]) => patterns.match(/[^\s"`]+/g) ?? []);
      const patterns = embedded.map((path) => join(folder, literal(path.replace(/^all:/, ""))));
      await found.take(patterns.map((pattern) => ({ use: "read", pattern })));
      const imports = [...code.matchAll(IMPORTS)].flatMap(([, list = ""]) => list.match(/(?<=")[^"\s]+(?=")/g) ?? []);
      for (const path of imports) {
        for (const [name, root] of modules) {
          if (!contains(name, path)) continue;
          packages.add(resolve(root, `.${path.slice(name.length)}`));
          found.count(root, ["go.mod", "go.sum"]);
        }
      }
    }
  }
}

/** Counts the files that choose versions. Returns the folder of each local module, by its path. */
function countModules(found: FoundFiles): Map<string, string> {
  const above = found.upwards(found.location.cwd);
  const folders: string[] = [];
  for (const name of ["go.mod", "go.work"]) {
    const root = above.find((folder) => isFile(join(folder, name)));
    if (root === undefined) continue;
    const file = join(root, name);
    found.load(file);
    found.count(root, [name === "go.mod" ? "go.sum" : "go.work.sum", "vendor/modules.txt"]);
    const local = [...found.text(file).matchAll(LOCAL_MODULE)].map(([, path = ""]) => resolve(root, path));
    folders.push(root, ...local);
  }
  return new Map(
    folders.flatMap((folder) => {
      const name = /^module\s+"?([^\s"]+)/m.exec(found.text(join(folder, "go.mod")))?.[1];
      return name === undefined ? [] : [[name, folder] as const];
    }),
  );
}
