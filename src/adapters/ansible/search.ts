import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { cached } from "../../core/once.ts";
import { contains, isFolder, statOf } from "../../host/files.ts";
import type { Module } from "../contract/index.ts";
import { filesAt } from "../source-files.ts";

const MAY_NAME_PATHS = /\.(ya?ml|cfg)$/;
const VARIABLES_OR_HOSTS = /\/(group|host)_vars\/|\.ini$/;
export const VARIABLE_FOLDERS = ["group_vars", "host_vars"];
/** Where Ansible looks for a file that a task names. */
const SEARCHED = ["tasks", "handlers", "vars", "templates", "files"];
const BESIDE_A_PLAYBOOK = [...VARIABLE_FOLDERS, ...SEARCHED, "roles", "library"];
const PLUGINS = "action become cache callback connection filter inventory lookup shell strategy test vars";
const PLUGIN_FOLDERS = PLUGINS.split(" ").map((kind) => `${kind}_plugins`);
const LOADED_BESIDE_A_PLAYBOOK = [...BESIDE_A_PLAYBOOK, "collections", "module_utils", ...PLUGIN_FOLDERS];

/** Reads a stack's files for the paths that they name, and so on through the files at those paths. */
export class ReferenceFinder {
  readonly folders = new Set<string>();
  readonly named = new Set<string>();
  readonly written = new Set<string>();
  readonly #texts = new Map<string, string>();
  readonly #existing = new Map<string, boolean>();
  readonly #fromInventory: Reference[] = [];
  /** Folders that hold roles among other things. Only the roles that are used count as source. */
  readonly #roleHomes = new Set<string>();

  constructor(
    private readonly module: Module,
    private readonly projectRoot: string,
    private readonly playbookDirs: readonly string[],
  ) {}

  /** Whether a path is in the project, and is not one of the folders around the module. */
  isInReach(path: string): boolean {
    const { dir, tree } = this.module;
    return (contains(tree, path) || contains(this.projectRoot, path)) && !contains(path, dir);
  }

  /** Adds what playbooks and `ansible.cfg` name by a path that starts with `../`. */
  async followUpwards(found: Set<string>): Promise<void> {
    const { dir, tree } = this.module;
    for (const file of this.#eachOnce(found, (one) => MAY_NAME_PATHS.test(one))) {
      const paths = this.#upwardsFrom(file, [dir], BESIDE_A_PLAYBOOK);
      const outside = paths.filter((path) => contains(tree, path) && !contains(path, dir) && !contains(dir, path));
      for (const more of await filesAtAll([...new Set(outside)])) found.add(more);
    }
  }

  /** Adds what Ansible loads by itself, and all that the files name in any way. */
  async followAll(found: Set<string>, loaded: readonly string[], rolesPath: readonly string[]): Promise<void> {
    const { dir } = this.module;
    for (const home of rolesPath.filter((path) => contains(path, dir))) this.#roleHomes.add(home);
    const beside = this.playbookDirs.flatMap((folder) => LOADED_BESIDE_A_PLAYBOOK.map((name) => join(folder, name)));
    await this.#name(found, [...loaded, ...beside.filter(statOf)]);

    const isCode = (file: string): boolean =>
      !file.includes("/ansible_collections/") &&
      (MAY_NAME_PATHS.test(file) || VARIABLES_OR_HOSTS.test(file) || file.endsWith(".j2"));
    for (const file of this.#eachOnce(found, isCode)) {
      const isTemplate = file.endsWith(".j2");
      const upwards = isTemplate ? [] : this.#upwardsFrom(file, this.playbookDirs, LOADED_BESIDE_A_PLAYBOOK);
      await this.#name(found, upwards.filter(statOf));
      for (const reference of referencesIn(this.#textOf(file), { isTemplate })) {
        if (reference.from === "inventory_dir") this.#fromInventory.push(reference);
        else await this.#follow(found, reference, this.#basesOf(file, reference));
      }
    }
  }

  /** Adds what the files that were read so far name by `inventory_dir`. */
  async followFromInventory(found: Set<string>, inventoryDir: string): Promise<void> {
    for (const reference of this.#fromInventory) {
      if (contains(resolve(inventoryDir, reference.path), inventoryDir)) continue;
      // It may be a folder for passwords, which a plan fills.
      await this.#follow(found, { ...reference, writes: true }, [inventoryDir]);
    }
  }

  async #follow(found: Set<string>, { path, writes }: Reference, bases: readonly string[]): Promise<void> {
    const paths = bases.map((base) => resolve(base, path)).filter((one) => this.isInReach(one) && !this.named.has(one));
    if (writes) for (const one of paths) this.written.add(one);
    const roles = [...this.#roleHomes].map((home) => join(home, path)).filter((one) => this.#isRole(one));
    await this.#name(found, [...paths.filter((one) => this.#exists(one)), ...roles]);
  }

  #basesOf(file: string, { path, from, writes }: Reference): readonly string[] {
    const role = dirname(dirname(file));
    if (from === "role_path") return [role];
    // An imported playbook has a `playbook_dir` of its own.
    if (from === "playbook_dir") return [...this.playbookDirs, dirname(file)];
    // A shared file may lie beside unrelated folders, whose names are ordinary words such as `docs` or `test`.
    const isNear = contains(this.module.dir, file) || path.includes("/") || statOf(join(dirname(file), path))?.isFile();
    return writes || !isNear ? this.playbookDirs : [...this.playbookDirs, dirname(file)];
  }

  async #name(found: Set<string>, paths: readonly string[]): Promise<void> {
    for (const path of paths.filter((one) => !this.named.has(one) && this.isInReach(one))) {
      this.named.add(path);
      if (contains(this.module.dir, path)) continue;
      if (isFolder(path)) this.folders.add(path);
      // A role's dependencies are also looked for beside it.
      if (this.#isRole(path)) this.#roleHomes.add(dirname(path));
      for (const more of await filesAtAll([path])) found.add(more);
    }
  }

  #upwardsFrom(file: string, bases: readonly string[], besideAPlaybook: readonly string[]): string[] {
    return pathsUpwards(this.#textOf(file)).flatMap(({ path, isPlaybook }) => {
      const near = resolve(dirname(file), path);
      if (!isPlaybook) return [near, ...bases.map((base) => resolve(base, path))];
      return [near, ...besideAPlaybook.map((folder) => join(dirname(near), folder))];
    });
  }

  /** Also yields what is added on the way. A file that several links lead to comes once. */
  *#eachOnce(files: ReadonlySet<string>, isWanted: (file: string) => boolean): Generator<string> {
    const visited = new Set<string>();
    for (const file of files) {
      const real = isWanted(file) ? realpathSync.native(file) : undefined;
      if (real === undefined || visited.has(real)) continue;
      visited.add(real);
      yield file;
    }
  }

  #isRole(path: string): boolean {
    return ["tasks", "meta", "defaults"].some((part) => this.#exists(join(path, part)));
  }

  #exists(path: string): boolean {
    return cached(this.#existing, path, () => existsSync(path));
  }

  #textOf(file: string): string {
    return cached(this.#texts, file, () => withoutComments(readFileSync(file, "utf8")));
  }
}

export async function filesAtAll(paths: readonly string[]): Promise<string[]> {
  return (await Promise.all(paths.map((path) => filesAt(path)))).flat().sort();
}

/** A path that a playbook, a template or a file of variables may name. */
interface Reference {
  /** Up to the first part that is computed or has a wildcard. */
  readonly path: string;
  /** The variable that it starts from, if it says. */
  readonly from?: "playbook_dir" | "role_path" | "inventory_dir";
  readonly writes: boolean;
}

const PATH_UPWARDS = /(import_playbook:\s*["']?)?((?:\.\.\/)+[\p{L}\p{N}_@+./-]*)/gu;
const COMMENT = /^[ \t]*[#;].*/gm;

/** `{{ playbook_dir }}/a`, or `playbook_dir ~ '/a'` inside a template. */
const BASE = String.raw`(?:(?:\{\{\s*)?(?<from>playbook_dir|role_path|inventory_dir)\s*(?:\}\}|[~+]\s*["'])/)?`;
const PATH = String.raw`(?<path>[\p{L}\p{N}_@+./-]+)(?![\p{L}\p{N}_@+./:=-])(?<open>[{*?[]|["']\s*[~+])?`;
const VALUE = new RegExp(String.raw`(?:\b(?<key>\w+)(?::[ \t]+|=)|-[ \t]+|[[,(]\s*)(?=["']?${BASE}${PATH})`, "gu");
const LOOKUP = new RegExp(
  String.raw`\b(?:lookup|query|q)\(\s*["'](?:\w+\.)*(?<key>\w+)["']\s*,\s*["']?${BASE}${PATH}`,
  "gu",
);
const WRITING_KEY = /^(dest|password|with_password)$/;

function withoutComments(text: string): string {
  return text.replace(COMMENT, "");
}

/** The paths that start with `../`, wherever in the text they stand. */
function pathsUpwards(text: string): { path: string; isPlaybook: boolean }[] {
  return [...text.matchAll(PATH_UPWARDS)].map(([, imports, path = ""]) => ({ path, isPlaybook: !!imports }));
}

/** Finds possible paths, most of which won't exist. In a template, only the lookups count. */
function referencesIn(text: string, { isTemplate }: { readonly isTemplate: boolean }): Reference[] {
  return [...text.matchAll(LOOKUP), ...(isTemplate ? [] : text.matchAll(VALUE))].flatMap(({ groups = {} }) => {
    const { key = "", from, path: given = "", open } = groups;
    const path = open ? given.slice(0, given.lastIndexOf("/") + 1) : given;
    if (path === "" || path.startsWith("/")) return [];
    const writes = WRITING_KEY.test(key) && (key !== "password" || path.includes("/") || from !== undefined);
    return [{ path, from: from as Reference["from"], writes }];
  });
}
