import { join, resolve } from "node:path";
import { Failure, ignoreFailure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { reveal, textOf } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import type { Fetched } from "../../host/sources/index.ts";
import type {
  DriverHost,
  Module,
  ModuleInterface,
  ResolvedStack,
  SourceDriver,
  StackFiles,
  UnresolvedStack,
  WorkCopy,
} from "../contract/index.ts";
import { listFiles } from "../source-files.ts";
import { listAt } from "../value-at.ts";
import { isPinned, parseChartAddress, shownChart } from "./address.ts";
import type { ChartFiles } from "./chart.ts";
import { assemble, type ChartPlace, type ChartTree, localCharts, readTree } from "./dependencies.ts";
import { Repositories } from "./repositories.ts";
import { valueNames } from "./value-names.ts";

/** Helm renders these even if git ignores them, so they always count as source. */
const RENDERED = /^(templates\/|crds\/|values\.yaml$)/;

/** Reads charts. What is wrong with one is reported by the plan, so that it keeps no other stack from being listed. */
export class Charts implements SourceDriver {
  readonly #repositories: Repositories;
  readonly #trees = new Map<string, Promise<ChartTree | undefined>>();

  constructor(private readonly host: DriverHost) {
    this.#repositories = new Repositories(host);
  }

  fetch(source: string): Promise<Fetched> | undefined {
    const address = parseChartAddress(source);
    return address && this.#repositories.pull(address);
  }

  async describe(module: Module): Promise<ModuleInterface> {
    const tree = await this.#tree(module);
    const names = tree && (await assemble(tree, this.#repositories).then(valueNames).catch(ignoreFailure));
    return { inputs: names && new Map([...names].map((name) => [name, { sensitive: false }])) };
  }

  async files(module: Module, { settings }: UnresolvedStack): Promise<StackFiles> {
    const tree = await this.#tree(module);
    const charts = tree ? localCharts(tree) : [];
    const folders = [...new Set([module.dir, ...charts.map(({ dir }) => dir)])];
    const valuesFiles = listAt(reveal(settings), "values_files").flatMap((name) => textOf(name) ?? []);
    return {
      source: [...new Set((await Promise.all(folders.map((dir) => listFiles(dir)))).flat())],
      settings: valuesFiles.map((name) => resolve(this.host.projectRoot, name)),
      folders: folders.slice(1),
      named: charts.flatMap(({ dir, files }) =>
        [...files.keys()].filter((name) => RENDERED.test(name)).map((name) => join(dir, name)),
      ),
    };
  }

  /** Without a lock, a dependency's range may come to mean another version. */
  async revisions(module: Module): Promise<Record<string, string>> {
    const tree = await this.#tree(module);
    const moving = (tree ? localCharts(tree) : []).flatMap(({ remote }) => remote).filter((one) => !isPinned(one));
    const found = moving.map(async (one) => [shownChart(one), (await this.#repositories.pull(one)).revision ?? ""]);
    return Object.fromEntries(await Promise.all(found));
  }

  filesChanged(): void {
    this.#trees.clear();
  }

  /** A stack's chart as its work copy has it, with its dependencies. */
  async inCopy(stack: ResolvedStack, copy: WorkCopy): Promise<{ tree: ChartTree; files: ChartFiles }> {
    try {
      const tree = await readTree(copy.dir, {
        ...this.#placeOf(stack.module),
        original: (path) => copy.original(path),
      });
      return { tree, files: await assemble(tree, this.#repositories) };
    } catch (thrown) {
      const at = stack.positionOf(["source"]);
      throw thrown instanceof Failure
        ? new Failure(thrown.diagnostics.map((one) => ({ ...one, at: one.at ?? at })))
        : thrown;
    }
  }

  #tree(module: Module): Promise<ChartTree | undefined> {
    const read = (): Promise<ChartTree | undefined> =>
      readTree(module.dir, this.#placeOf(module), module.generated).catch(ignoreFailure);
    return Object.keys(module.generated).length > 0 ? read() : cached(this.#trees, module.dir, read);
  }

  #placeOf({ dir, tree }: Module): ChartPlace {
    return {
      tree,
      isPackaged: contains(this.#repositories.dir, dir),
      original: (path) => path,
      projectRoot: this.host.projectRoot,
    };
  }
}
