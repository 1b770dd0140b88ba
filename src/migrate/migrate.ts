import { basename, join, relative, resolve } from "node:path";
import { type Diagnostic, distinct, failure } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { Numeral } from "../core/values.ts";
import { Git, repositoryRoot } from "../host/git.ts";
import type { Env } from "../host/runner.ts";
import { discoverUnits } from "../terragrunt/discover.ts";
import { experimentsIn } from "../terragrunt/experiments.ts";
import type { Host } from "../terragrunt/host.ts";
import { checkProject } from "./check/check.ts";
import { type Entry, type EnvironmentPlan, factor } from "./layout/layers.ts";
import { idOf, link } from "./layout/link.ts";
import { identifier } from "./layout/names.ts";
import { type Placed, placeUnits } from "./layout/placement.ts";
import { layerText } from "./layout/yaml.ts";
import { symbolicReading } from "./terragrunt/functions.ts";
import { MigratedRepository } from "./terragrunt/repository.ts";
import type { Download } from "./terragrunt/source.ts";
import { translateUnits } from "./translate/units.ts";

export interface MigrationRequest {
  /** Absolute and free of symlinks, as is `out`, which need not exist. */
  readonly dir: string;
  readonly out: string;
  /** Values to take for `get_env`, by name. */
  readonly assumed: ReadonlyMap<string, string>;
  readonly experiments?: readonly string[];
  readonly env: Env;
  readonly download: Download;
}

export interface Migration {
  /** Their text, by their paths in `out`. */
  readonly files: ReadonlyMap<string, string>;
  /** `whole` is false for a stack that still has a marker, and `checked` true for one that was found equal to its unit. */
  readonly stacks: readonly {
    readonly id: string;
    readonly unit: string;
    readonly whole: boolean;
    readonly checked: boolean;
  }[];
  readonly diagnostics: readonly Diagnostic[];
}

/** Works out the project that does what a Terragrunt repository does. It runs nothing of the user's, and writes nothing. */
export async function planMigration(request: MigrationRequest): Promise<Migration> {
  const { dir, out, assumed, experiments = [], env, download } = request;
  const top = repositoryRoot(dir) ?? dir;
  const ignored = await ignoredPaths(top, env);
  const downloads = new Map<string, Promise<string>>();
  const unfetched = failure("unread-module", "the address of this module is only known during a run");
  let mayDownload = true;
  const host: Host = {
    root: out,
    tree: top,
    cwd: dir,
    env: Object.fromEntries(assumed),
    flags: { command: "apply", experiments: [...experimentsIn(env), ...experiments] },
    download: (address) =>
      cached(downloads, address, () => (mayDownload ? download(address) : Promise.reject(unfetched))),
    decrypt: never,
    awsCaller: never,
    onSecret: () => {},
  };
  const repository = new MigratedRepository(host, ignored);
  const found = await discoverUnits(repository, [dir], symbolicReading(repository));
  const drafts = await translateUnits(repository, found, host.download);
  if (drafts.length === 0) {
    throw failure("no-units", `there is no Terragrunt unit in ${dir}`, {
      hint: "name the folder that holds your terragrunt.hcl files",
    });
  }

  // The check would otherwise ask for addresses that it made of samples.
  mayDownload = false;
  const stacks = placeUnits(drafts, dir);
  const project = identifier(basename(top));
  let linked = link(stacks);
  const isWhole = (stack: Placed): boolean => linked.problems.get(idOf(stack))?.length === 0;
  const whole = stacks.filter(isWhole);
  const files = projectFiles(project, linked.environments);
  const check = await checkProject({ repository, files, stacks, whole, assumed });
  // What the check found needs its markers too.
  const differs = whole.some(({ unit }) => unit.gaps.length > 0);
  if (differs) linked = link(stacks);
  const { environments, problems } = linked;
  const all = [...stacks.flatMap(({ unit }) => unit.notes), ...[...problems.values()].flat(), ...check.problems];
  return {
    files: differs ? projectFiles(project, environments) : files,
    stacks: stacks.map((stack) => ({
      id: idOf(stack),
      unit: relative(dir, stack.unit.dir) || ".",
      whole: isWhole(stack),
      checked: check.equal.has(stack),
    })),
    diagnostics: distinct(all),
  };
}

function never(): never {
  throw new Error("a migration reads no secret, and asks no cloud");
}

export function projectFiles(project: string, environments: readonly EnvironmentPlan[]): Map<string, string> {
  const layers = factor(environments);
  const isProjectWide = ({ path }: Entry): boolean => ["state", "aws", "google", "azure"].includes(path[0] ?? "");
  const shared = layers.get("") ?? [];
  const root: Entry[] = [
    { path: ["version"], value: Numeral.of(1) },
    { path: ["project"], value: project },
    ...shared.filter(isProjectWide),
    { path: ["state", "must_exist"], value: true },
  ];
  layers.set(
    "",
    shared.filter((entry) => !isProjectWide(entry)),
  );

  const names = new Set(environments.map(({ name }) => name));
  const files = new Map([["stackctl.yaml", layerText(root)]]);
  for (const [folder, entries] of [...layers].sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (names.has(folder)) files.set(join("live", folder, "env.yaml"), layerText(entries));
    else if (entries.length > 0)
      files.set(join("live", folder, folder ? "layer.yaml" : "stacks.yaml"), layerText(entries));
  }
  return files;
}

async function ignoredPaths(top: string, env: Env): Promise<Set<string>> {
  const listing = await new Git(top, env).ask(
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    "--exclude-standard",
    "--directory",
  );
  return new Set(
    listing
      ?.split("\0")
      .filter(Boolean)
      .map((path) => resolve(top, path)),
  );
}
