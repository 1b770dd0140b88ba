import { lstatSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { glob } from "tinyglobby";
import { parse } from "yaml";
import * as z from "zod";
import { cached } from "../../../core/once.ts";
import { contains, statOf } from "../../../host/files.ts";
import type { PulumiProject } from "../project.ts";
import { mentionsIn } from "./mentions.ts";
import { ANY, expand, withSettings } from "./patterns.ts";
import { isFile, type Reading } from "./reading.ts";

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
  /** These and the other scripts of their packages, which a computed import may reach. */
  readonly #scripts = new Set<string>();
  readonly #packages = new Set<string>();
  /** The links in node_modules that lead to those packages. */
  readonly #links = new Set<string>();
  readonly #manifests = new Map<string, z.infer<typeof manifestSchema>>();
  readonly #members = new Map<string, Promise<Map<string, string>>>();
  #aliases: Aliases = [];

  constructor(private readonly reading: Reading) {}

  async read({ main, options }: PulumiProject): Promise<void> {
    const { reading } = this;
    const { dir, cwd } = reading.site;
    this.#aliases = this.#readTsconfig(options.tsconfig ? resolve(cwd, options.tsconfig) : join(cwd, "tsconfig.json"));
    this.#countManifests(cwd);
    for (const file of reading.counted) if (SCRIPT.test(file)) this.#scripts.add(file);
    for (const folder of new Set([dir, cwd])) await this.#addPackage(folder);
    if (main === cwd) reading.load(join(cwd, "package.json"));
    else reading.load(main);
    for (const file of main === cwd ? this.#entriesOf(cwd) : [main]) this.#running.add(file);

    // A set's iterator also visits what is added on the way, so this follows imports to any depth.
    for (const file of this.#running) {
      reading.load(file);
      if (!SCRIPT.test(file)) continue;
      const mentions = mentionsIn(reading.text(file), file);
      await reading.take(mentions);
      const computed = mentions.flatMap(({ use, pattern }) =>
        use === "import" ? withSettings(pattern, () => ANY) : [],
      );
      for (const specifier of new Set([...this.#importsOf(file), ...computed])) {
        if (/^dotenv(\/config)?$/.test(specifier)) reading.load(join(cwd, ".env"));
        for (const found of await this.#resolve(specifier, file)) this.#running.add(found);
      }
    }
    for (const file of this.#scripts) {
      reading.counted.add(file);
      if (this.#running.has(file) || !SCRIPT.test(file)) continue;
      for (const specifier of this.#importsOf(file)) {
        for (const found of await this.#resolve(specifier, file)) this.#scripts.add(found);
      }
    }

    // With each link in the copy, the program runs the copy's packages. But the packages beside it then become links,
    // which Pulumi would leave out of a function that it serialises.
    if ([...this.#running].some((file) => SERIALISES.test(reading.text(file)))) return;
    for (const link of this.#links) reading.written.add(link);
  }

  #importsOf(file: string): string[] {
    return [...this.reading.text(file).matchAll(IMPORT)].flatMap(([, specifier]) => specifier ?? []);
  }

  async #resolve(specifier: string, from: string): Promise<string[]> {
    if (/^\.\.?(\/|$)/.test(specifier) || isAbsolute(specifier)) {
      const path = resolve(dirname(from), specifier);
      if (isAbsolute(specifier) && !contains(this.reading.site.tree, path)) return [];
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

  /** Adds the package of this name if the repository holds it. Manifests tell, so that it need not be installed. */
  async #localPackage(name: string, from: string): Promise<string | undefined> {
    const above = this.reading.upwards(from);
    for (const folder of above) {
      const { dependencies, devDependencies } = this.#manifest(folder);
      const version = new Map(Object.entries({ ...devDependencies, ...dependencies })).get(name) ?? "";
      const path = /^(?:file:|link:|portal:|workspace:(?=\.)|(?=\.\.?\/))(.+)/.exec(version)?.[1];
      const found = path === undefined ? (await this.#membersOf(folder)).get(name) : resolve(folder, path);
      if (found === undefined) continue;
      if (isFile(found)) this.reading.load(found);
      else if (!contains(found, this.reading.site.dir)) await this.#addPackage(found);
      for (const link of above.map((one) => join(one, "node_modules", name)).filter(isLink)) this.#links.add(link);
      return found;
    }
    return undefined;
  }

  async #addPackage(folder: string): Promise<void> {
    if (this.#packages.has(folder)) return;
    this.#packages.add(folder);
    for (const file of await this.reading.addFolder(folder)) if (SCRIPT.test(file)) this.#scripts.add(file);
    const { dependencies, devDependencies } = this.#manifest(folder);
    for (const name of Object.keys({ ...dependencies, ...devDependencies })) await this.#localPackage(name, folder);
  }

  #entriesOf(folder: string): string[] {
    const { main, exports } = this.#manifest(folder);
    const exported = JSON.stringify(exports ?? "").match(/(?<=")\.\/[^"*]+\.[cm]?[jt]s(?=")/g) ?? [];
    const entries = [main, ...exported].map((entry) => resolve(folder, entry));
    // A build may write it later.
    for (const entry of entries) if (SCRIPT.test(entry)) this.reading.load(entry);
    return entries.flatMap(filesFor);
  }

  /** The packages of the workspace that has its root in this folder, by name. */
  #membersOf(root: string): Promise<Map<string, string>> {
    return cached(this.#members, root, async () => {
      const pnpm = z
        .object({ packages: texts })
        .safeParse(leniently(this.reading.text(join(root, "pnpm-workspace.yaml"))));
      const patterns = [...this.#manifest(root).workspaces, ...(pnpm.data?.packages ?? [])];
      const manifests = patterns.map((pattern) => `${pattern.replace(/\/$/, "")}/package.json`);
      const options = { cwd: root, absolute: true, ignore: ["**/node_modules/**"] };
      const folders = (manifests.length > 0 ? await glob(manifests, options) : []).map(dirname);
      return new Map(folders.map((folder) => [this.#manifest(folder).name, folder]));
    });
  }

  /** A folder with a lock file installs its own packages, so those above it don't matter. */
  #countManifests(from: string): void {
    for (const folder of this.reading.upwards(from)) {
      this.reading.count(folder, ["package.json", "pnpm-workspace.yaml"]);
      if (this.reading.count(folder, LOCK_FILES)) return;
    }
  }

  /** One that is missing or malformed says nothing here. Node reports it when the program runs. */
  #manifest(folder: string): z.infer<typeof manifestSchema> {
    return cached(this.#manifests, folder, () => {
      const parsed = manifestSchema.safeParse(fromJson(this.reading.text(join(folder, "package.json"))));
      return parsed.data ?? manifestSchema.parse({});
    });
  }

  #readTsconfig(file: string, seen = new Set<string>()): Aliases {
    const { data } = tsconfigSchema.safeParse(fromJson(this.reading.text(file)));
    if (data === undefined || seen.has(file)) return [];
    seen.add(file);
    this.reading.load(file);
    const inherited = data.extends
      .filter((base) => base.startsWith("."))
      .flatMap((base) => this.#readTsconfig(resolve(dirname(file), base.replace(/(\.json)?$/, ".json")), seen));
    const { baseUrl, paths = {} } = data.compilerOptions;
    const own = Object.entries({ ...(baseUrl !== undefined && { "*": ["*"] }), ...paths });
    const base = resolve(dirname(file), baseUrl ?? "");
    return [
      ...own.map(([pattern, targets]) => [pattern, targets.map((one) => join(base, one))] as const),
      ...inherited,
    ];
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

/** A tsconfig.json may have comments and trailing commas. */
function fromJson(text: string): unknown {
  const plain = text
    .replace(/("(?:\\.|[^"\\])*")|\/\/.*|\/\*[\s\S]*?\*\/|\ufeff/g, "$1")
    .replace(/("(?:\\.|[^"\\])*")|,(?=\s*[}\]])/g, "$1");
  try {
    return JSON.parse(plain);
  } catch {
    return undefined;
  }
}

function leniently(yaml: string): unknown {
  try {
    return yaml === "" ? undefined : parse(yaml);
  } catch {
    return undefined;
  }
}
