import { resolve } from "node:path";
import { failure, suggest } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { PlanMode } from "../contract/index.ts";

export interface ToolArguments {
  readonly plan: readonly string[];
  readonly apply: readonly string[];
  /** Whether they leave part of the work undone. */
  readonly narrowed: boolean;
  readonly refreshOnly: boolean;
}

const NARROWING = ["target", "exclude", "target-file", "exclude-file"];
const FOR_PLAN = [...NARROWING, "replace", "refresh", "refresh-only"];
const FOR_BOTH = [
  "lock",
  "lock-timeout",
  "parallelism",
  "compact-warnings",
  "consolidate-warnings",
  "concise",
  "deprecation",
];
const TAKES_VALUE = [...NARROWING, "replace", "lock-timeout", "parallelism", "deprecation"];
const ALREADY_SET = ["no-color", "input"];

const REFUSED = new Map([
  ["var", "set it under the stack's inputs, so that receipts and approvals know of it"],
  ["var-file", "list it under tofu.var_files, so that receipts and approvals know of it"],
  ["out", "save an approval with --out-dir: a plan file holds secrets in clear"],
  ["destroy", "use `stackctl destroy`"],
  ["auto-approve", "use --yes, before the --"],
  ["json", "use --json, before the --"],
  ["detailed-exitcode", "use --detailed-exitcode, before the --"],
  ["show-sensitive", "use `stackctl output --reveal`"],
  ["state", "set tofu.state_key"],
  ["state-out", "set tofu.state_key"],
  ["upgrade", "run `stackctl exec ID -- tofu init -upgrade`"],
  ["generate-config-out", "run the plan through `stackctl exec ID -- tofu plan`"],
]);

const AMBIENT = /^TF_CLI_ARGS(_(plan|apply|destroy))?$/;
const DECIDING = new RegExp(`(?:^|[\\s"'])--?(var|var-file|${NARROWING.join("|")})(?=[=\\s"'])`);

/** We drop `TF_CLI_ARGS*`. Dropping one of these options would silently change what is applied, so it is refused. */
export function refuseAmbientArguments(env: Env): void {
  for (const [variable, words = ""] of Object.entries(env)) {
    const name = AMBIENT.test(variable) ? DECIDING.exec(words)?.[1] : undefined;
    if (name === undefined) continue;
    throw failure("bad-tool-argument", `${variable} holds -${name}, and stackctl passes no such variable to the tool`, {
      hint: `take it out of ${variable}, and ${REFUSED.get(name) ?? "give it after -- on the command line"}`,
    });
  }
}

/** Sorts what followed `--` by subcommand. It refuses any option that a receipt or an approval can't record. */
export function sortArguments(args: readonly string[], mode: PlanMode, projectRoot: string): ToolArguments {
  const plan: string[] = [];
  const apply: string[] = [];
  let narrowed = false;
  let refreshOnly = false;
  const rest = [...args];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    const [, name = "", inline] = /^--?([^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (ALREADY_SET.includes(name) || (name === "destroy" && mode === "destroy")) continue;
    if (!FOR_PLAN.includes(name) && !FOR_BOTH.includes(name)) {
      const shown = name === "" ? "an argument that is no option" : `-${name}`;
      const taken = [...FOR_PLAN, ...FOR_BOTH].map((option) => `-${option}`);
      throw failure("bad-tool-argument", `${shown} can't be passed to OpenTofu or Terraform`, {
        hint: REFUSED.get(name) ?? suggest(shown, taken),
      });
    }
    const given = inline ?? (TAKES_VALUE.includes(name) ? rest.shift() : undefined);
    if (given === undefined && TAKES_VALUE.includes(name)) {
      throw failure("bad-tool-argument", `-${name} needs a value`, { hint: `write -${name}=VALUE` });
    }
    const value = given !== undefined && name.endsWith("-file") ? resolve(projectRoot, given) : given;
    const option = value === undefined ? `-${name}` : `-${name}=${value}`;
    plan.push(option);
    if (FOR_BOTH.includes(name)) apply.push(option);
    if (name === "refresh-only") refreshOnly = !/^(0|f|false)$/i.test(value ?? "");
    narrowed ||= NARROWING.includes(name);
  }
  return { plan, apply, narrowed: narrowed || refreshOnly, refreshOnly };
}
