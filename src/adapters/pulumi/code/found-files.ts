import { readFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { cached } from "../../../core/once.ts";
import { contains, isFile, isFolder, statOf } from "../../../host/files.ts";
import { listFiles } from "../../source-files.ts";
import type { Mention } from "./mentions.ts";
import { ANY, expand, hasSetting } from "./patterns.ts";

/** Where a program is. */
interface ProgramLocation {
  /** The folder of `Pulumi.yaml`. */
  readonly dir: string;
  /** The folder that the program runs in. */
  readonly cwd: string;
  readonly tree: string;
  readonly projectRoot: string;
}

const PACKAGES = /(^|\/)(node_modules|site-packages)(\/|$)/;
const RELATIVE = /^\.\.?(\/|$)/;
/** The end of a pattern that matches everything in a folder. Such a pattern stands for the folder itself. */
const WHATEVER_IS_IN_IT = new RegExp(`(/${ANY}[${ANY}._-]*)+$|/${ANY}${ANY}/.*`, "s");
const LONGEST_PATH = 1024;

/** The files that have been found to belong to a program, in the terms of `StackFiles`. */
export class FoundFiles {
  readonly counted = new Set<string>();
  readonly folders = new Set<string>();
  readonly named = new Set<string>();
  readonly written = new Set<string>();
  /** The paths that depend on a stack's config. */
  readonly configured: Mention[] = [];
  readonly #texts = new Map<string, string>();
  readonly #listings = new Map<string, Promise<string[]>>();

  constructor(readonly location: ProgramLocation) {}

  /** Empty where there is no such file. */
  text(file: string): string {
    return cached(this.#texts, file, () => (isFile(file) ? readFileSync(file, "utf8") : ""));
  }

  listAll(folder: string): Promise<string[]> {
    return cached(this.#listings, folder, () => listFiles(folder));
  }

  /** The files of a folder, except those of any Python environment in it. */
  async list(folder: string): Promise<string[]> {
    const files = await this.listAll(folder);
    const environments = files.filter((file) => file.endsWith(`${sep}pyvenv.cfg`)).map(dirname);
    return files.filter((file) => !environments.some((environment) => contains(environment, file)));
  }

  /** A folder and those above it, up to the top of the tree. */
  upwards(folder: string): string[] {
    const goesOn = folder !== this.location.tree && contains(this.location.tree, folder);
    return goesOn ? [folder, ...this.upwards(dirname(folder))] : [folder];
  }

  /** Adds the files of these names that exist to the source, and returns whether there were any. */
  count(folder: string, names: readonly string[]): boolean {
    const files = names.map((name) => join(folder, name)).filter(isFile);
    for (const file of files) this.counted.add(file);
    return files.length > 0;
  }

  /** Counts a file that is loaded, and so matters even if git ignores it. It need not exist yet. */
  load(file: string): void {
    this.named.add(file);
    if (isFile(file) && !this.#isInstalled(file)) this.counted.add(file);
  }

  /** Counts a folder of code, such as a local package, and returns its files. */
  async addFolder(folder: string): Promise<string[]> {
    if (!isFolder(folder)) return [];
    this.folders.add(folder);
    const files = await this.list(folder);
    for (const file of files) this.counted.add(file);
    return files;
  }

  async take(mentions: readonly Mention[]): Promise<void> {
    const writesFirst = mentions.toSorted((a, b) => Number(b.use === "write") - Number(a.use === "write"));
    for (const mention of writesFirst) {
      if (hasSetting(mention.pattern)) this.configured.push(mention);
      else await this.#take(mention);
    }
  }

  async #take({ use, pattern }: Mention): Promise<void> {
    if (use === "import" || use === "search" || pattern === "") return;
    if (use === "mention" && /\s/.test(pattern)) {
      // This may be a command. The files that it names count as scripts, but its folders don't count.
      const words = pattern.split(/[\s"'`;&|()<>=]+/).filter((word) => this.#looksLikePath(word));
      for (const path of words.flatMap((word) => this.#pathsOf(word))) if (isFile(path)) this.load(path);
    }
    if (use === "mention" && !this.#looksLikePath(pattern)) return;
    const { dir, cwd, tree, projectRoot } = this.location;
    for (const path of this.#pathsOf(pattern)) {
      const holdsProgram = contains(path, dir) || contains(path, cwd);
      // A path outside the tree goes into the work copy only if the program is sure to read it.
      if (!contains(tree, path) && (isAbsolute(pattern) || use === "mention" || holdsProgram || !statOf(path)))
        continue;
      if (!holdsProgram || (use === "archive" && !pattern.includes(ANY))) {
        if (use === "write") this.written.add(path);
        else if (use !== "mention" || !this.written.has(path)) await this.#name(path);
      } else if (use === "context" && !pattern.includes(ANY)) {
        // An image's context is often the whole repository, with every environment's settings and saved plans in it.
        if (contains(path, projectRoot)) this.folders.add(path);
        else await this.addFolder(path);
      }
    }
  }

  #looksLikePath(text: string): boolean {
    return RELATIVE.test(text) || contains(this.location.tree, text);
  }

  #pathsOf(pattern: string): string[] {
    if (pattern.length > LONGEST_PATH || /[\n\0]/.test(pattern)) return [];
    const path = resolve(this.location.cwd, pattern);
    if (path.split(sep).some((name) => Buffer.byteLength(name) > 255)) return [];
    const whole = path.replace(WHATEVER_IS_IN_IT, "") || sep;
    return whole.includes(ANY) && !contains(this.location.tree, whole) ? [] : expand(whole);
  }

  async #name(path: string): Promise<void> {
    this.load(path);
    // Installed packages are not source. Their lock file is, so a checkout without them has the same digest.
    if (!isFolder(path) || this.#isInstalled(path)) return;
    for (const file of await this.list(path)) this.counted.add(file);
  }

  #isInstalled(path: string): boolean {
    return PACKAGES.test(relative(this.location.tree, path));
  }
}
