import { failure } from "../core/diagnostics.ts";
import { pairsOf } from "../core/pairs.ts";
import type { ContextOptions } from "../engine/index.ts";
import type { Env } from "../host/runner.ts";
import { insteadOfFlag } from "./terragrunt-habits.ts";

/** The parsed flags that Terragrunt units may depend on. */
export interface UnitFlags {
  readonly feature?: readonly string[];
  readonly experiment?: readonly string[];
  readonly "source-map"?: readonly string[];
  readonly "tf-path"?: string;
  readonly "queue-include-dir"?: readonly string[];
  readonly "queue-exclude-dir"?: readonly string[];
  readonly destroy?: boolean;
}

const ONLY_FOR_UNITS = [
  "feature",
  "experiment",
  "source-map",
  "tf-path",
  "queue-include-dir",
  "queue-exclude-dir",
] as const;

/** The flags that a `TG_*` variable of the same name can give. A list is separated by commas. */
const IN_VARIABLES = {
  "working-dir": "text",
  parallelism: "text",
  filter: "list",
  "queue-include-dir": "list",
  "queue-exclude-dir": "list",
  "non-interactive": "switch",
  "fail-fast": "switch",
  all: "switch",
} as const;

/** What our commands are to Terragrunt. Any other reads units as a plan would. */
const AS_TERRAGRUNT: Readonly<Record<string, string>> = {
  apply: "apply",
  status: "apply",
  destroy: "destroy",
  output: "output",
};

/** The flags that `TG_*` variables add to a command line. They are Terragrunt's, so a project of ours ignores them. */
export async function flagsFromVariables(
  given: readonly string[],
  known: readonly string[],
  env: Env,
): Promise<string[]> {
  const words = Object.entries(IN_VARIABLES).flatMap(([name, kind]) => {
    const value = env[`TG_${name.toUpperCase().replaceAll("-", "_")}`];
    if (!value || !known.includes(name) || given.some((word) => word.split("=")[0] === `--${name}`)) return [];
    if (kind === "switch") return /^(1|t|true)$/i.test(value) ? [`--${name}`] : [];
    return (kind === "list" ? value.split(",") : [value]).map((one) => `--${name}=${one}`);
  });
  if (words.length === 0) return [];
  const at = given.indexOf("--working-dir");
  const dir = at === -1 ? given.find((word) => word.startsWith("--working-dir="))?.replace(/.*?=/, "") : given[at + 1];
  const { findRoot } = await import("../config/load.ts");
  return findRoot(dir ?? ".").then(
    () => [],
    () => words,
  );
}

export function flagsForUnits(command: string, flags: UnitFlags, toolArgs: readonly string[]): ContextOptions["flags"] {
  const isExec = command === "exec";
  return {
    command: isExec ? (toolArgs[1] ?? "exec") : (AS_TERRAGRUNT[command] ?? "plan"),
    args: [...(flags.destroy ? ["-destroy"] : []), ...toolArgs.slice(isExec ? 2 : 0)],
    features: pairsOf("--feature", flags.feature),
    sourceMap: pairsOf("--source-map", flags["source-map"]),
    tfPath: flags["tf-path"],
    experiments: flags.experiment,
  };
}

/** For a project with no units, where these flags would do nothing. */
export function refuseUnitFlags(command: string, flags: UnitFlags): void {
  const name = ONLY_FOR_UNITS.find((one) => flags[one] !== undefined);
  if (name) throw failure("unknown-flag", `${command} has no flag --${name}`, { hint: insteadOfFlag(name) });
}
