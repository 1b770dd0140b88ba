import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { globSync } from "tinyglobby";
import { failure } from "../core/diagnostics.ts";
import { pairsOf } from "../core/pairs.ts";
import { readIfThere } from "../host/files.ts";
import { repositoryRoot } from "../host/git.ts";
import type { Env } from "../host/runner.ts";
import { SKIPPED_FOLDERS } from "./discover.ts";
import { experimentsIn } from "./experiments.ts";
import type { Flags } from "./host.ts";
import { JSON_UNIT_FILE, STACK_FILE, UNIT_FILE } from "./repository.ts";

const UNIT_FILES = [UNIT_FILE, JSON_UNIT_FILE, STACK_FILE];

/** These would change which units run, or as whom, so they must not be ignored. */
const UNSUPPORTED_VARIABLES = {
  TG_CONFIG: "name each unit's file terragrunt.hcl",
  TG_AUTH_PROVIDER_CMD: "export the credentials before you run stackctl",
  TG_FILTER_AFFECTED: "pass --affected",
  TG_FILTERS_FILE: "name the file .terragrunt-filters",
  TG_QUEUE_EXCLUDES_FILE: "name the file .terragrunt-excludes",
  TG_QUEUE_INCLUDE_UNITS_READING: "pass --filter reading=FILE",
  TG_QUEUE_INCLUDE_EXTERNAL: "pass --filter './**...'",
  TG_GRAPH: "pass --filter '...{.}'",
};

/**
 * The root of the Terragrunt repository around a folder, if it has any unit. Without git, that is the highest folder
 * above with a file of Terragrunt's, so that a unit has the same id wherever a command starts.
 */
export function findUnitsRoot(cwd: string): string | undefined {
  const isMarked = (dir: string): boolean => ["root.hcl", ...UNIT_FILES].some((name) => existsSync(join(dir, name)));
  let root = cwd;
  for (let dir = cwd; dir !== dirname(dir); dir = dirname(dir)) {
    if (isMarked(dir)) root = dir;
  }
  const top = repositoryRoot(cwd);
  // Outside a repository the folder may be a whole disk, so only a few levels are searched.
  const found =
    [cwd, root].some(isMarked) ||
    globSync(`**/{${UNIT_FILES}}`, {
      cwd: top ?? root,
      deep: top ? undefined : 4,
      dot: true,
      followSymbolicLinks: false,
      ignore: SKIPPED_FOLDERS.map((name) => `**/${name}`),
    }).length > 0;
  return found ? (top ?? root) : undefined;
}

/** The flags, over what the `TG_*` variables say. */
export function withVariables(flags: Flags, env: Env): Flags {
  for (const [name, hint] of Object.entries(UNSUPPORTED_VARIABLES)) {
    if (env[name] && env[name] !== "false") throw failure("usage", `stackctl has nothing like ${name}`, { hint });
  }
  return {
    ...flags,
    features: { ...pairsOf("TG_FEATURE", env.TG_FEATURE?.split(",")), ...flags.features },
    sourceMap: { ...pairsOf("TG_SOURCE_MAP", env.TG_SOURCE_MAP?.split(",")), ...flags.sourceMap },
    tfPath: flags.tfPath ?? (env.TG_TF_PATH || undefined),
    source: env.TG_SOURCE || undefined,
    iam: {
      iam_role: env.TG_IAM_ASSUME_ROLE || undefined,
      iam_web_identity_token: env.TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN || undefined,
      iam_assume_role_session_name: env.TG_IAM_ASSUME_ROLE_SESSION_NAME || undefined,
      iam_assume_role_duration: env.TG_IAM_ASSUME_ROLE_DURATION || undefined,
    },
    experiments: [...experimentsIn(env), ...(flags.experiments ?? [])],
  };
}

/** The queries that Terragrunt reads by itself from files in the current folder. */
export function filtersInFiles(cwd: string, env: Env): string[] {
  const lines = (name: string): string[] =>
    new TextDecoder()
      .decode(readIfThere(join(cwd, name)))
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => line !== "" && !line.startsWith("#"));
  const filters = env.TG_NO_FILTERS_FILE === "true" ? [] : lines(".terragrunt-filters");
  return [...filters, ...lines(".terragrunt-excludes").map((path) => `!{${path}}`)];
}
