import { realpathSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { onFailure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { field, isMap, leaves, type Value, type ValueMap } from "../../core/values.ts";
import { isFile, isFolder, statOf } from "../../host/files.ts";
import type { Module, StackFiles, UnresolvedStack } from "../contract/index.ts";
import { readCompiled } from "./code/compiled.ts";
import { firstSettings, firstSource } from "./code/first-release.ts";
import { FoundFiles } from "./code/found-files.ts";
import { readGo } from "./code/go.ts";
import type { Mention } from "./code/mentions.ts";
import { NodeProgram } from "./code/nodejs.ts";
import { ANY, literal, STACK_NAME, withSettings } from "./code/patterns.ts";
import { readPython } from "./code/python.ts";
import { readYaml } from "./code/yaml.ts";
import {
  configOf,
  hasProject,
  isStackFile,
  type PulumiProject,
  readProject,
  readPulumiFile,
  stackName,
  wholeKey,
} from "./project.ts";

interface Program {
  readonly found: FoundFiles;
  readonly firstSource: readonly string[];
}

/** Lists the files of Pulumi stacks. Each program is read once, however many stacks run it. */
export class ProgramFiles {
  readonly #programs = new Map<string, Promise<Program>>();

  constructor(private readonly projectRoot: string) {}

  forget(): void {
    this.#programs.clear();
  }

  /** A file that only one stack uses counts as a setting. As source, it would make prod's code differ from dev's. */
  async of(module: Module, stack: UnresolvedStack): Promise<StackFiles> {
    // A remote module that has not been downloaded yet is an empty folder.
    if (!hasProject(module.dir)) return { source: [], settings: [] };
    const project = readProject(module.dir);
    const searchPath = project.runtime === "python" ? ((await stack.env()).PYTHONPATH ?? "") : "";
    const { found, ...first } = await cached(this.#programs, `${module.dir}\0${searchPath}`, () =>
      this.#read(module, project, searchPath),
    );
    const name = stackName(stack.id, stack.settings);
    const own = new FoundFiles(found.location);
    await own.take(await configuredPaths(found.configured, project, name, stack));

    const source = new Set([...found.counted].filter((file) => !isStackFile(file)));
    const settings = [...own.counted].filter((file) => !isStackFile(file) && !source.has(file));
    const both = (list: "folders" | "named" | "written"): string[] => [...new Set([...found[list], ...own[list]])];
    return {
      source: [...source].sort(),
      settings: [...settings, ...[project.stackFile(name)].filter(isFile)].sort(),
      folders: both("folders"),
      // `exec` puts a file in the folder of stack files, which must therefore be real in the copy.
      named: [...both("named"), project.stackFile(name)],
      written: both("written"),
      firstRelease: { source: first.firstSource, settings: await firstSettings(found, project, stack.settings) },
    };
  }

  async #read({ dir: given, tree }: Module, asGiven: PulumiProject, searchPath: string): Promise<Program> {
    // Where the module's folder is a link, `..` leads up from the folder that it points to.
    const within = relative(realpathSync.native(tree), realpathSync.native(given));
    const dir = within.split(sep)[0] === ".." ? given : join(tree, within);
    const project = dir === given ? asGiven : readProject(dir);
    const cwd = programFolder(project);
    const found = new FoundFiles({ dir, cwd, tree, projectRoot: this.projectRoot });
    for (const folder of new Set([dir, cwd])) await found.addFolder(folder);
    found.load(project.file);
    // Local plugins, and a program that is built already.
    const loaded = textsIn([field(project.content, "plugins") ?? null, field(project.content, "packages") ?? null]);
    const paths = [...loaded.filter((text) => /^\.|^[\w-]+\/[^@]*$/.test(text)), project.options.binary ?? []].flat();
    await found.take(paths.map((path) => ({ use: "read", pattern: resolve(dir, path) })));

    if (project.runtime === "nodejs" || project.runtime === "bun") await new NodeProgram(found).read(project);
    else if (project.runtime === "python") await readPython(found, project, searchPath);
    else if (project.runtime === "go") await readGo(found);
    else if (project.runtime === "yaml") await readYaml(found, project);
    else await readCompiled(found);
    return { found, firstSource: await firstSource(found, [given, nearestFolder(asGiven.main)]) };
  }
}

/** The folder that the program runs in. If `main` doesn't exist yet, an extension tells that it is a file. */
export function programFolder({ main }: PulumiProject): string {
  return (statOf(main)?.isDirectory() ?? !/\.\w+$/.test(main)) ? main : dirname(main);
}

/** The path itself if it is a folder, and else the nearest one above it that exists. */
export function nearestFolder(path: string): string {
  return isFolder(path) ? path : nearestFolder(dirname(path));
}

/** The paths that the code builds from a stack's config, and the config values that are paths themselves. */
async function configuredPaths(
  mentions: readonly Mention[],
  project: PulumiProject,
  name: string,
  stack: UnresolvedStack,
): Promise<Mention[]> {
  const config = new Map<string, Value>();
  for (const [key, value] of configOf(project, project.content)) {
    config.set(key, (isMap(value) ? (field(value, "default") ?? field(value, "value")) : value) ?? null);
  }
  const readFile = async (): Promise<ValueMap> => readPulumiFile(project.stackFile(name)) ?? {};
  // A mistake in the stack's config is reported when the stack runs.
  const [file = {}, inputs = {}] = await Promise.all([readFile(), stack.inputs()].map((it) => it.catch(onFailure({}))));
  for (const [key, value] of [...configOf(project, file), ...configOf(project, { config: inputs })])
    config.set(key, value);
  const lookUp = (key: string): string | undefined => {
    if (key === STACK_NAME) return name;
    const value = config.get(wholeKey(project.name, key)) ?? [...config].find(([one]) => one.endsWith(`:${key}`))?.[1];
    return typeof value === "string" ? value : undefined;
  };
  const built = mentions.flatMap(({ use, pattern: code }) => {
    const pattern = withSettings(code, lookUp);
    // An absolute path in config often says where to write, so it counts only where the code is seen to read it.
    const isVague = use === "mention" && isAbsolute(pattern) && !isAbsolute(code);
    return pattern.startsWith(ANY) || isVague ? [] : { use, pattern };
  });
  const whole = textsIn([...config.values()]).filter((text) => text.startsWith("."));
  return [...built, ...whole.map((text): Mention => ({ use: "mention", pattern: literal(text) }))];
}

function textsIn(value: Value): string[] {
  return leaves(value).filter((leaf) => typeof leaf === "string");
}
