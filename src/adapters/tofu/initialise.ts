import { randomUUID } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { cp, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { kept } from "../../core/once.ts";
import { readIfThere, statOf } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import type { Env } from "../../host/runner.ts";
import { type Configuration, hasComputedSource, modulesOf } from "./code/configuration.ts";
import { type Expr, valuesAt, valuesOf } from "./code/syntax.ts";
import type { Places } from "./messages.ts";
import { failed, invoke, type Program } from "./program.ts";

export const LOCK_FILE = ".terraform.lock.hcl";
export const DATA_DIR = ".terraform";
export const BACKEND_RECORD = join(DATA_DIR, "terraform.tfstate");
const MODULES_RECORD = join(DATA_DIR, "modules/modules.json");

/** What `init` was run for, and the lock file that it left. */
const STAMP = join(DATA_DIR, "stackctl-fingerprint");
const SETTLED_LOCK = join(DATA_DIR, "stackctl-lock.hcl");

/** Errors that `init` cures. */
export const NEEDS_INIT = new RegExp(
  [
    "Backend initialization required",
    "Failed to (load|decode) (current )?backend",
    "Module not installed",
    "Module (source|version requirements) ha(s|ve) changed",
    "Inconsistent dependency lock file",
    "Required plugins are not installed",
    "Failed to load plugin schemas",
    "Missing required provider",
    "unavailable provider",
  ].join("|"),
);

/** A module's copy, and how to run the tool in it. */
export interface Staged {
  readonly program: Program;
  /** The copy of the root module. */
  readonly dir: string;
  readonly code: Configuration;
  /** The user's lock file. */
  readonly lock: Buffer | undefined;
  /** `-var-file` arguments, and what is in those files that is no secret. */
  readonly variables: {
    readonly args: readonly string[];
    /** Those of `args` that a command needs which only loads the code, as `show` and `validate` do. */
    readonly forLoading: readonly string[];
    readonly text: string;
  };
  readonly places: Places;
}

/**
 * Runs `init` once for all the stacks that need the same modules and providers, and hands the others a copy of its
 * result. Providers in that are links into the plugin cache. The backend is no part of it: see `WorkFolder`.
 */
export class Initialiser {
  readonly #turns = new Map<string, LimitFunction>();

  constructor(private readonly cacheDir: string) {}

  async ensure(target: Staged): Promise<void> {
    const { dir } = target;
    const print = fingerprint(target);
    if (readIfThere(join(dir, STAMP))?.toString() !== print) {
      const shared = join(this.cacheDir, "init", print);
      await rm(join(dir, DATA_DIR), { recursive: true, force: true });
      await this.#inTurn(print, async () => {
        if (statOf(shared)) return copyTree(shared, join(dir, DATA_DIR));
        await this.run(target, ["-backend=false"]);
        const draft = `${shared}.${randomUUID()}`;
        await copyTree(join(dir, DATA_DIR), draft);
        // Another run may have been first.
        await rename(draft, shared).catch(() => rm(draft, { recursive: true, force: true }));
      });
      await writeFile(join(dir, STAMP), print);
    }
    placeLock(dir, readIfThere(join(dir, SETTLED_LOCK)));
  }

  /** Runs `init` in this folder alone. With the backend, it also installs providers that only the state needs. */
  async run({ program, dir, code, lock, variables, places }: Staged, args: readonly string[]): Promise<void> {
    program.runner.activity("initialising");
    placeLock(dir, lock);
    await rm(join(dir, BACKEND_RECORD), { force: true });
    const env = {
      ...program.env,
      ...(await this.pluginCache(program.env)),
      // With no lock file to keep whole, there is no reason to download again what the cache has.
      ...(lock === undefined && { TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: "true" }),
    };
    const given = program.flavour === "tofu" || hasComputedSource(code) ? variables.args : [];
    const init = () => invoke({ ...program, env }, ["init", ...args, ...given], { cwd: dir });
    // Terraform's plugin cache breaks when two use it at once.
    const result = await (program.flavour === "terraform" ? this.#inTurn("terraform", init) : init());
    if (result.exitCode !== 0) throw failed(program, "init", result, places);
    await mkdir(join(dir, DATA_DIR), { recursive: true });
    const settled = readIfThere(join(dir, LOCK_FILE));
    if (settled !== undefined) await writeFile(join(dir, SETTLED_LOCK), settled);
  }

  /** Ours, unless the user has one. */
  async pluginCache(env: Env): Promise<Env> {
    if (env.TF_PLUGIN_CACHE_DIR) return {};
    const home = env.HOME ?? "";
    const usual = [
      join(home, ".tofurc"),
      join(home, ".terraformrc"),
      join(env.XDG_CONFIG_HOME ?? home, "opentofu/tofurc"),
    ];
    for (const file of env.TF_CLI_CONFIG_FILE ? [env.TF_CLI_CONFIG_FILE] : usual) {
      if (/^\s*"?plugin_cache_dir\b/m.test(await readFile(file, "utf8").catch(() => ""))) return {};
    }
    const TF_PLUGIN_CACHE_DIR = join(this.cacheDir, "plugins");
    await mkdir(TF_PLUGIN_CACHE_DIR, { recursive: true, mode: 0o700 });
    return { TF_PLUGIN_CACHE_DIR };
  }

  #inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    return kept(this.#turns, name, () => pLimit(1))(work);
  }
}

/** All that decides what `init` installs. Modules that differ in anything else share one. */
function fingerprint({ program, code, lock, variables }: Staged): string {
  const needs = modulesOf(code).map((module) => ({
    dir: relative(code.dir, module.dir),
    needs: module.files.flatMap(({ blocks, text, error }) => {
      const source = (exprs: readonly Expr[]): string[] => exprs.map(({ start, end }) => text.slice(start, end));
      if (error !== undefined) return [text];
      return blocks.flatMap(({ type, labels: [label = ""], body }) => {
        if (type === "terraform") return source(valuesAt(body, "required_providers", "required_version"));
        if (type === "module") return [label, ...source(valuesAt(body, "source", "version"))].join();
        if (type === "provider") return [label, ...source(valuesAt(body, "version"))].join();
        if (!["resource", "data", "ephemeral", "action", "check", "import"].includes(type)) return [];
        // A check or an import names its provider somewhere inside.
        const inside = type === "check" || type === "import" ? valuesOf(body) : valuesAt(body, "provider");
        return [label.split("_")[0] ?? "", ...source(inside)];
      });
    }),
  }));
  const summary = needs.map(({ dir, needs }) => [dir, [...new Set(needs)].sort()]);
  const computed = hasComputedSource(code) && [
    variables.text,
    modulesOf(code).map(({ files }) => files.map(({ text }) => text)),
  ];
  const text = JSON.stringify([program.path, program.flavour, lock?.toString(), summary, computed]);
  return sha256(text).slice(0, 32);
}

interface ModuleRecord {
  readonly Key: string;
  readonly Source: string;
  readonly Dir: string;
}

function moduleRecords(dir: string): ModuleRecord[] {
  const text = readIfThere(join(dir, MODULES_RECORD))?.toString();
  return text === undefined ? [{ Key: "", Source: "", Dir: "." }] : JSON.parse(text).Modules;
}

/** The folder of each module that `init` found or fetched, by its key. */
export function installedModules(dir: string): Map<string, string> {
  return new Map(moduleRecords(dir).map(({ Key, Dir }) => [Key, resolve(dir, Dir)]));
}

/** Records a local module as `tofu get` would. If the tool disagrees it asks for `init`, and gets it. */
export async function recordModule(dir: string, Key: string, Dir: string): Promise<void> {
  const others = moduleRecords(dir).filter((record) => record.Key !== Key);
  await mkdir(join(dir, DATA_DIR, "modules"), { recursive: true });
  await writeFile(
    join(dir, MODULES_RECORD),
    JSON.stringify({ Modules: [...others, { Key, Source: `./${Dir}`, Dir }] }),
  );
}

function placeLock(dir: string, lock: Buffer | undefined): void {
  rmSync(join(dir, LOCK_FILE), { force: true });
  if (lock !== undefined) writeFileSync(join(dir, LOCK_FILE), lock);
}

function copyTree(from: string, to: string): Promise<void> {
  return cp(from, to, { recursive: true, verbatimSymlinks: true });
}
