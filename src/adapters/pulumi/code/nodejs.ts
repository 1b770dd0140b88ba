import { lstatSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { parse as parseJsonc } from "jsonc-parser";
import { glob } from "tinyglobby";
import { parse } from "yaml";
import * as z from "zod";
import { cached } from "../../../core/once.ts";
import { attempt } from "../../../host/expected.ts";
import { contains, isFile, statOf } from "../../../host/files.ts";
import type { PulumiProject } from "../project.ts";
import type { FoundFiles } from "./found-files.ts";
import { mentionsIn, patternsFor } from "./mentions.ts";
import { expand } from "./patterns.ts";

const SCRIPT = /\.[cm]?[jt]sx?$/;
const IMPORT = /\b(?:from|import|require)\s*(?:\(\s*)?["']([^"'\n]+)["']/g;
const SERIALISES = /CallbackFunction|computeCodePaths|eventHandler|\.on[A-Z]\w*\(/;
const ENDINGS = ["", ".ts", ".tsx", ".js", ".mts", ".mjs", ".cts", ".cjs", ".json", "/index.ts", "/index.js"];
const LOCK_FILES = ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb"];

const texts = z.array(z.string()).catch([]);
const versions = z.record(z.string(), z.string()).catch({});
const manifestSchema = z.object({
  name: z.string().catch(""),
  main: z.string().catch("index"),
  exports: z.unknown().optional(),
  workspaces: z.union([z.object({ packages: texts }).transform(({ packages }) => packages), texts]),
  dependencies: versions,
  devDependencies: versions,
});
const tsconfigSchema = z.object({
  extends: z.union([z.string().transform((one) => [one]), texts]),
  compilerOptions: z
    .object({ baseUrl: z.string().optional(), paths: z.record(z.string(), texts).optional() })
    .catch({}),
});

/** Where TypeScript looks for an import that is not relative, by patterns with at most one `*`. */
type Aliases = readonly (readonly [pattern: string, targets: readonly string[]])[];

/** Follows a JavaScript or TypeScript program's imports, to files and to packages of the same repository. */
export class NodeProgram {
  /** The scripts that the entry point leads to. Only these are known to run. */
  readonly #running = new Set<string>();
  /** Those, and the other scripts of their packages, which a computed import may reach. */
  readonly #scripts = new Set<string>();
  readonly #packages = new Set<string>();
  /** The links in node_modules that lead to those packages. */
  readonly #links = new Set<string>();
  readonly #manifests = new Map<string, z.infer<typeof manifestSchema>>();
  readonly #members = new Map<string, Promise<Map<string, string>>>();
  #aliases: Aliases = [];

  constructor(private readonly found: FoundFiles) {}

  async read({ main, options }: PulumiProject): Promise<void> {
    const { found } = this;
    const { dir, cwd } = found.location;
    this.#aliases = this.#readTsconfig(options.tsconfig ? resolve(cwd, options.tsconfig) : join(cwd, "tsconfig.json"));
    this.#countManifests(cwd);
    for (const file of found.counted) if (SCRIPT.test(file)) this.#scripts.add(file);
    for (const folder of new Set([dir, cwd])) await this.#addPackage(folder);
    if (main === cwd) found.load(join(cwd, "package.json"));
    else found.load(main);
    for (const file of main === cwd ? this.#entriesOf(cwd) : [main]) this.#running.add(file);

    // A set's iterator also visits what is added on the way, so this follows imports to any depth.
    for (const file of this.#running) {
      found.load(file);
      if (!SCRIPT.test(file)) continue;
      const mentions = mentionsIn(found.text(file), file);
      await found.take(mentions);
      const computed = patternsFor("import", mentions);
      for (const specifier of new Set([...this.#importsOf(file), ...computed])) {
        if (/^dotenv(\/config)?$/.test(specifier)) found.load(join(cwd, ".env"));
        for (const next of await this.#resolve(specifier, file)) this.#running.add(next);
      }
    }
    for (const file of this.#scripts) {
      found.counted.add(file);
      if (this.#running.has(file) || !SCRIPT.test(file)) continue;
      for (const specifier of this.#importsOf(file)) {
        for (const next of await this.#resolve(specifier, file)) this.#scripts.add(next);
      }
    }

    // Copying the links makes the program use the copy's packages. But the other packages in node_modules then become
    // links, and Pulumi leaves links out of a function that it serialises.
    if ([...this.#running].some((file) => SERIALISES.test(found.text(file)))) return;
    for (const link of this.#links) found.written.add(link);
  }

  #importsOf(file: string): string[] {
    return [...this.found.text(file).matchAll(IMPORT)].flatMap(([, specifier]) => specifier ?? []);
  }

  async #resolve(specifier: string, from: string): Promise<string[]> {
    if (/^\.\.?(\/|$)/.test(specifier) || isAbsolute(specifier)) {
      const path = resolve(dirname(from), specifier);
      if (isAbsolute(specifier) && !contains(this.found.location.tree, path)) return [];
      const isPackage = isFile(join(path, "package.json")) && !contains(path, from);
      if (isPackage) await this.#addPackage(path);
      return [...filesFor(path), ...(isPackage ? this.#entriesOf(path) : [])];
    }
    const aliased = this.#aliases.flatMap(([pattern, targets]) => {
      const [start = "", end] = pattern.split("*");
      const fits = end === undefined ? specifier === start : specifier.startsWith(start) && specifier.endsWith(end);
      const rest = specifier.slice(start.length, specifier.length - (end?.length ?? 0));
      return fits ? targets.flatMap((target) => filesFor(target.replace("*", () => rest))) : [];
    });
    const [, name = "", subpath = ""] = /^((?:@[^/]+\/)?[^/]+)\/?(.*)$/.exec(specifier) ?? [];
    const folder = await this.#localPackage(name, dirname(from));
    if (folder === undefined) return aliased;
    return [...aliased, ...(subpath === "" ? this.#entriesOf(folder) : filesFor(join(folder, subpath)))];
  }

  /** Adds a package if it is in the repository. It goes by manifests, so the package need not be installed. */
  async #localPackage(name: string, from: string): Promise<string | undefined> {
    const above = this.found.upwards(from);
    for (const folder of above) {
      const { dependencies, devDependencies } = this.#manifest(folder);
      const version = new Map(Object.entries({ ...devDependencies, ...dependencies })).get(name) ?? "";
      const path = /^(?:file:|link:|portal:|workspace:(?=\.)|(?=\.\.?\/))(.+)/.exec(version)?.[1];
      const home = path === undefined ? (await this.#membersOf(folder)).get(name) : resolve(folder, path);
      if (home === undefined) continue;
      if (isFile(home)) this.found.load(home);
      else if (!contains(home, this.found.location.dir)) await this.#addPackage(home);
      for (const link of above.map((one) => join(one, "node_modules", name)).filter(isLink)) this.#links.add(link);
      return home;
    }
    return undefined;
  }

  async #addPackage(folder: string): Promise<void> {
    if (this.#packages.has(folder)) return;
    this.#packages.add(folder);
    for (const file of await this.found.addFolder(folder)) if (SCRIPT.test(file)) this.#scripts.add(file);
    const { dependencies, devDependencies } = this.#manifest(folder);
    for (const name of Object.keys({ ...dependencies, ...devDependencies })) await this.#localPackage(name, folder);
  }

  #entriesOf(folder: string): string[] {
    const { main, exports } = this.#manifest(folder);
    const exported = JSON.stringify(exports ?? "").match(/(?<=")\.\/[^"*]+\.[cm]?[jt]s(?=")/g) ?? [];
    const entries = [main, ...exported].map((entry) => resolve(folder, entry));
    // A build may write it later.
    for (const entry of entries) if (SCRIPT.test(entry)) this.found.load(entry);
    return entries.flatMap(filesFor);
  }

  /** The packages of the workspace that has its root in this folder, by name. */
  #membersOf(root: string): Promise<Map<string, string>> {
    return cached(this.#members, root, async () => {
      const text = this.found.text(join(root, "pnpm-workspace.yaml"));
      const pnpm = z.object({ packages: texts }).safeParse(attempt(() => text && parse(text)));
      const patterns = [...this.#manifest(root).workspaces, ...(pnpm.data?.packages ?? [])];
      const manifests = patterns.map((pattern) => `${pattern.replace(/\/$/, "")}/package.json`);
      const options = { cwd: root, absolute: true, ignore: ["**/node_modules/**"] };
      const folders = (manifests.length > 0 ? await glob(manifests, options) : []).map(dirname);
      return new Map(folders.map((folder) => [this.#manifest(folder).name, folder]));
    });
  }

  /** A folder with a lock file installs its own packages, so those above it don't matter. */
  #countManifests(from: string): void {
    for (const folder of this.found.upwards(from)) {
      this.found.count(folder, ["package.json", "pnpm-workspace.yaml"]);
      if (this.found.count(folder, LOCK_FILES)) return;
    }
  }

  /** A missing or malformed manifest counts as empty. Node reports it when the program runs. */
  #manifest(folder: string): z.infer<typeof manifestSchema> {
    return cached(this.#manifests, folder, () => {
      const parsed = manifestSchema.safeParse(parseJsonc(this.found.text(join(folder, "package.json"))));
      return parsed.data ?? manifestSchema.parse({});
    });
  }

  #readTsconfig(file: string, seen = new Set<string>()): Aliases {
    const { data } = tsconfigSchema.safeParse(parseJsonc(this.found.text(file)));
    if (data === undefined || seen.has(file)) return [];
    seen.add(file);
    this.found.load(file);
    const inherited = data.extends
      .filter((base) => base.startsWith("."))
      .flatMap((base) => this.#readTsconfig(resolve(dirname(file), base.replace(/(\.json)?$/, ".json")), seen));
    const { baseUrl, paths = {} } = data.compilerOptions;
    const own = Object.entries({ ...(baseUrl !== undefined && { "*": ["*"] }), ...paths });
    const base = resolve(dirname(file), baseUrl ?? "");
    const aliases = own.map(([pattern, targets]) => [pattern, targets.map((one) => join(base, one))] as const);
    return [...aliases, ...inherited];
  }
}

function filesFor(path: string): string[] {
  // TypeScript imports `x.ts` by the name of the file that it compiles to.
  const candidates = [...ENDINGS.map((ending) => path + ending), path.replace(/\.([cm]?)js$/, ".$1ts")];
  return candidates.flatMap(expand).filter(isFile);
}

function isLink(path: string): boolean {
  return statOf(path) !== undefined && lstatSync(path).isSymbolicLink();
}
