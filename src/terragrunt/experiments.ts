import { failure, type Position } from "../core/diagnostics.ts";
import type { Env } from "../host/runner.ts";
import type { Host } from "./host.ts";

/** Stands for every experiment, as `--experiment-mode` does. */
const ALL = "*";

/** The experiments of Terragrunt's that change which units there are, or what their files mean. */
type Experiment = "stack-dependencies" | "symlinks";

export function experimentsIn(env: Env): string[] {
  const named = (env.TG_EXPERIMENT ?? "").split(",").map((name) => name.trim());
  return /^(1|t|true)$/i.test(env.TG_EXPERIMENT_MODE ?? "") ? [ALL] : named.filter(Boolean);
}

export function isOn({ flags }: Pick<Host, "flags">, name: Experiment): boolean {
  return flags.experiments?.some((given) => given === name || given === ALL) ?? false;
}

/** Terragrunt 1.0 passes over these parts without the experiment, and 1.1 always uses them. A guess could be a wrong plan. */
export function needStackDependencies(host: Pick<Host, "flags">, part: string, at: Position): void {
  if (isOn(host, "stack-dependencies")) return;
  throw failure("unit-experiment", `${part} needs Terragrunt's experiment stack-dependencies`, {
    at,
    hint: "pass --experiment stack-dependencies, or set TG_EXPERIMENT to that. If it should have no effect, remove it.",
  });
}
