import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { contains, statOf } from "../../../host/files.ts";
import { mentionsIn } from "./mentions.ts";
import { literal } from "./patterns.ts";
import { isFile, type Reading } from "./reading.ts";

const IMPORTS = /^import\s*(\([^)]*\)|.*)/gm;
const EMBED = /^\s*\/\/go:embed\s+(.*)/gm;
/** The target of a `replace`, or a folder after `use`, on its line or in its block. */
const LOCAL_MODULE = /(?:=>|^\s*use|^)[ \t]*"?(\.\.?(?:\/[^\s"]*)?)"?[ \t]*(?:\/\/.*)?\r?$/gm;

/** Follows a Go program's imports, within its module and to the modules of the same repository. */
export async function readGo(reading: Reading): Promise<void> {
  const { cwd } = reading.site;
  const modules = countModules(reading);
  const packages = new Set([cwd]);
  for (const folder of packages) {
    const names = statOf(folder)?.isDirectory() ? readdirSync(folder) : [];
    const files = names.filter((name) => /\.(go|[chs])$/.test(name) && !name.endsWith("_test.go"));
    for (const file of files.map((name) => join(folder, name))) {
      const code = reading.text(file);
      reading.load(file);
      await reading.take(mentionsIn(code, file));
      const embedded = [...code.matchAll(EMBED)].flatMap(([, patterns = ""]) => patterns.match(/[^\s"`]+/g) ?? []);
      await reading.take(
        embedded.map((path) => ({ use: "read", pattern: join(folder, literal(path.replace(/^all:/, ""))) })),
      );
      for (const path of [...code.matchAll(IMPORTS)].flatMap(
        ([, list = ""]) => list.match(/(?<=")[^"\s]+(?=")/g) ?? [],
      )) {
        for (const [name, root] of modules) {
          if (!contains(name, path)) continue;
          packages.add(resolve(root, `.${path.slice(name.length)}`));
          reading.count(root, ["go.mod", "go.sum"]);
        }
      }
    }
  }
}

/** Counts the files that choose versions. Returns the folder of each local module, by its path. */
function countModules(reading: Reading): Map<string, string> {
  const above = reading.upwards(reading.site.cwd);
  const folders: string[] = [];
  for (const name of ["go.mod", "go.work"]) {
    const root = above.find((folder) => isFile(join(folder, name)));
    if (root === undefined) continue;
    const file = join(root, name);
    reading.load(file);
    reading.count(root, [name === "go.mod" ? "go.sum" : "go.work.sum", "vendor/modules.txt"]);
    folders.push(
      root,
      ...[...reading.text(file).matchAll(LOCAL_MODULE)].map(([, path = ""]) => resolve(dirname(file), path)),
    );
  }
  return new Map(
    folders.flatMap((folder) => {
      const name = /^module\s+"?([^\s"]+)/m.exec(reading.text(join(folder, "go.mod")))?.[1];
      return name === undefined ? [] : [[name, folder] as const];
    }),
  );
}
