import { readdirSync } from "node:fs";
import type { Env } from "../../host/runner.ts";
import { shellWord } from "../../host/shell.ts";
import { blocksOf, type Configuration, type Flavour } from "./code/configuration.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { AUTO_VARIABLES } from "./code/variables.ts";
import { encryptionBlocks } from "./encryption.ts";
import type { PreparedModule } from "./initialise.ts";

/** The var files for a command that only loads the code. Terraform accepts them only if it knows `const`. */
export function variablesForLoading(flavour: Flavour, code: Configuration, args: readonly string[]): readonly string[] {
  return flavour === "tofu" || declares(code, "const") ? args : [];
}

/**
 * The var files to repeat when a saved plan is applied. `ephemeral` and `const` variables need them, and tools too old
 * for those refuse them. OpenTofu 1.11 also rereads auto var files and `TF_VAR_*`, and fails if a value differs.
 */
export async function variablesAtApply({ program, dir, code, variables }: PreparedModule): Promise<readonly string[]> {
  if (declares(code, "ephemeral") || declares(code, "const")) return variables.args;
  if (program.flavour === "terraform") return [];
  const readsAgain =
    Object.keys(program.env).some((name) => name.startsWith("TF_VAR_")) ||
    readdirSync(dir).some((name) => AUTO_VARIABLES.test(name)) ||
    encryptionBlocks(code).length > 0;
  if (!readsAgain) return [];
  const [major = 0, minor = 0] = (await program.version()).split(".").map(Number);
  return major > 1 || minor >= 11 ? variables.args : [];
}

function declares(code: Configuration, quality: "ephemeral" | "const"): boolean {
  return [...blocksOf(code, "variable").values()].some(({ body }) => isTrue(attribute(body, quality)));
}

const COMMANDS = ["plan", "apply", "destroy", "refresh", "import", "console", "test"];
const LOADING_COMMANDS = [
  "init",
  "get",
  "validate",
  "show",
  "graph",
  "providers",
  "providers_lock",
  "providers_schema",
];
const STATE_COMMANDS = ["list", "show", "pull", "push", "mv", "rm", "replace_provider"].map((name) => `state_${name}`);
const TOFU_COMMANDS = [...STATE_COMMANDS, "output", "taint", "untaint", "force_unlock"];

/** Passes the var files to a command under `exec`, without adding a file to the module's folder. */
export function variablesInEnvironment({ program, variables }: PreparedModule): Env {
  const commands = [
    ...COMMANDS,
    ...(variables.forLoading.length > 0 ? LOADING_COMMANDS : []),
    ...(program.flavour === "tofu" ? TOFU_COMMANDS : []),
  ];
  const words = variables.args.map(shellWord).join(" ");
  return Object.fromEntries(commands.map((command) => [`TF_CLI_ARGS_${command}`, words]));
}
