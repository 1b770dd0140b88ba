import { realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { onFailure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { cached, once } from "../../core/once.ts";
import { mapLeaves, reveal, textOf, Unknown, type Value } from "../../core/values.ts";
import { contains, isFolder, statOf } from "../../host/files.ts";
import type { Module, StackFiles, UnresolvedStack } from "../contract/index.ts";
import { listFiles } from "../source-files.ts";
import { listAt } from "../value-at.ts";
import { CODE_FILE, type Configuration, hasComputedSource, modulesOf, type StackValues } from "./code/configuration.ts";
import { Evaluator } from "./code/evaluate.ts";
import { firstReleaseSource } from "./code/first-release.ts";
import { locate, type Paths } from "./code/paths.ts";
import type { CodeReader } from "./code/reader.ts";
import { usesOf } from "./code/uses.ts";
import { AUTO_VARIABLES } from "./code/variables.ts";

/** Finds the files of stacks. It caches what it reads, so make a new one when files change. */
export class FileFinder {
  readonly #readings = new Map<string, Promise<Configuration[]>>();
  readonly #ofCode = new Map<readonly Configuration[], Promise<StackFiles>>();
  readonly #ofStack = new Map<string, Promise<StackFiles>>();
  readonly #firstRelease = new Map<string, Promise<string[]>>();
  readonly #listings = new Map<string, Promise<string[]>>();
  readonly #list = (folder: string): Promise<string[]> => cached(this.#listings, folder, () => listFiles(folder));

  constructor(
    private readonly reader: CodeReader,
    private readonly projectRoot: string,
  ) {}

  /** A module's code as Terraform and as OpenTofu would read it, because no tool is chosen yet. */
  readings(module: Module): Promise<Configuration[]> {
    return cached(this.#readings, keyOf(module), () => this.#read(module));
  }

  /** The stack's inputs and var files. Errors in the inputs are reported when the stack runs. */
  async given(module: Module, stack: UnresolvedStack): Promise<StackValues> {
    const declares = (await this.readings(module)).some(({ named }) =>
      [...named.keys()].some((address) => address.startsWith("variable.")),
    );
    const inputs = declares ? await stack.inputs().catch(onFailure({})) : {};
    const varFiles = this.#paths(listAt(stack.settings.var_files));
    return { inputs, varFiles, workspace: textOf(stack.settings.workspace) };
  }

  async files(module: Module, stack: UnresolvedStack): Promise<StackFiles> {
    const given = await this.given(module, stack);
    const settings = [...given.varFiles, ...this.#paths([stack.settings.lock_file ?? null])];
    const values = mapLeaves(reveal(given.inputs), (leaf) => (leaf instanceof Unknown ? [null] : leaf));
    const key = stringifyJson([keyOf(module), values, given.varFiles, given.workspace ?? null]);
    const own = await cached(this.#ofStack, key, () => this.#stackFiles(module, given));
    const source = await cached(this.#firstRelease, keyOf(module), async () =>
      inTree(module, await firstReleaseSource(await this.readings(module), this.#list)),
    );
    return { ...own, settings: [...new Set([...settings, ...own.settings])], firstRelease: { source, settings } };
  }

  /**
   * A file that only the stack's own values name counts as an input. If `dev.json` and `prod.json` counted as source,
   * two environments would seem to run different code, and every promotion would be refused.
   */
  async #stackFiles(module: Module, given: StackValues): Promise<StackFiles> {
    const plain = await this.readings(module);
    const readings = plain.some(hasComputedSource) ? await this.#read(module, given) : plain;
    const common = await cached(this.#ofCode, readings, () => this.#codeFiles(module, readings));
    if (Object.keys(given.inputs).length === 0 && given.varFiles.length === 0 && !given.workspace) return common;

    const own = await this.#locate(module, readings, given);
    const shown = (paths: Iterable<string>): string[] => inTree(module, paths);
    const [source, named] = [new Set(common.source), new Set(common.named)];
    const ownNamed = new Set(shown([...own.named].filter((path) => !own.writes(path))));
    const counted = (file: string): boolean => source.has(file) && (isUnder(named, file) || !isUnder(ownNamed, file));
    const written = new Set(shown([...own.written].filter(own.writes)));
    return {
      source: common.source.filter((file) => !written.has(file)),
      settings: shown([...own.files].filter((file) => !own.writes(file))).filter((file) => !counted(file)),
      folders: union(common.folders, shown(own.folders)),
      named: union(common.named, [...ownNamed]),
      written: union(common.written, shown(own.written)),
    };
  }

  /** What the code names, whatever values its variables get. */
  async #codeFiles(module: Module, readings: readonly Configuration[]): Promise<StackFiles> {
    const paths = await this.#locate(module, readings, undefined);
    const modules = readings.flatMap(modulesOf).filter(({ dir }) => isFolder(dir));
    const root = realpathSync.native(module.dir);
    const inModules = (await Promise.all(modules.map(({ dir }) => this.#list(dir)))).flat();
    // The lock file is left out. If git ignores it, a local `init` made it, and a clean checkout has none.
    const loaded = new Set([
      ...modules.flatMap(({ dir, files }) => files.map(({ name }) => join(dir, name))),
      ...inModules.filter((file) => join(root, basename(file)) === file && AUTO_VARIABLES.test(basename(file))),
    ]);
    const read = (path: string): boolean => loaded.has(path) || !paths.writes(path);
    const shown = (all: Iterable<string>): string[] => inTree(module, all);
    return {
      source: shown([...inModules, ...paths.files].filter(read)),
      settings: [],
      folders: shown([...modules.map(({ dir }) => dir), ...paths.folders].filter((dir) => dir !== root)),
      named: shown([...[...loaded].filter(statOf), ...paths.named].filter(read)),
      written: shown(paths.written),
    };
  }

  async #locate(module: Module, readings: readonly Configuration[], given: StackValues | undefined): Promise<Paths> {
    const [dir, top] = [realpathSync.native(module.dir), realpathSync.native(module.tree)];
    const trees = [module.tree, top, this.projectRoot];
    const variables = this.reader.variableFiles.valuesFor({ dir, generated: module.generated }, given);
    const uses = readings.flatMap((code) => usesOf(new Evaluator(code, dir, variables), top));
    return locate(uses, { dir, trees, list: this.#list });
  }

  async #read(module: Module, given?: StackValues): Promise<Configuration[]> {
    const tofu = await this.reader.read({ ...module, flavour: "tofu", given });
    const differs = modulesOf(tofu).some(({ files }) => files.some(({ name }) => /\.tofu(\.json)?$/.test(name)));
    return differs ? [await this.reader.read({ ...module, flavour: "terraform", given }), tofu] : [tofu];
  }

  #paths(names: readonly Value[]): string[] {
    return names.flatMap((name) => textOf(name) ?? []).map((name) => resolve(this.projectRoot, name));
  }
}

/** The same for all the stacks that run the same code. */
function keyOf({ dir, tree, generated }: Module): string {
  const loaded = Object.entries(generated).filter(([name]) => CODE_FILE.test(name) || AUTO_VARIABLES.test(name));
  return JSON.stringify([dir, tree, loaded.map(([name, text]) => [name, textOf(text)])]);
}

/** Maps paths back into the tree as the caller named it. The code is read with symlinks resolved. */
function inTree({ tree }: Module, paths: Iterable<string>): string[] {
  const real = once(() => realpathSync.native(tree));
  const own = (path: string): string =>
    real() !== tree && contains(real(), path) ? join(tree, relative(real(), path)) : path;
  return [...new Set([...paths].map(own))].sort();
}

function isUnder(origins: ReadonlySet<string>, path: string): boolean {
  return origins.has(path) || (dirname(path) !== path && isUnder(origins, dirname(path)));
}

function union(first: readonly string[] = [], second: readonly string[]): string[] {
  return [...new Set([...first, ...second])].sort();
}
