import { basename, resolve } from "node:path";
import { Cancelled, Failure, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { askVersion, type ProgramVersion } from "../../host/programs.ts";
import { type Env, type Finished, type Runner, type RunOptions, withoutVariables } from "../../host/runner.ts";
import type { DriverHost, Workplace } from "../contract/index.ts";
import type { Flavour } from "./code/configuration.ts";
import { diagnose, type Origins } from "./messages.ts";
import { OPENTOFU, type Settings, TERRAFORM } from "./spec.ts";

/** The tool, ready to run for one stack. */
export interface Program {
  readonly path: string;
  readonly flavour: Flavour;
  readonly env: Env;
  readonly runner: Runner;
  /** Starts a process, once for a run. */
  version(): Promise<string>;
}

/** Variables that would send the tool to another workspace or folder, or add arguments. */
const STRIPPED = /^TF_(WORKSPACE|DATA_DIR|CLI_ARGS(_.*)?)$/;

export class Programs {
  readonly #versions = new Map<string, Promise<ProgramVersion>>();

  constructor(private readonly host: Pick<DriverHost, "projectRoot" | "env">) {}

  async open({ binary, encryption }: Pick<Settings, "binary" | "encryption">, place: Workplace): Promise<Program> {
    const { projectRoot: cwd, env } = this.host;
    const path = programPath(binary, cwd);
    const ask = (): Promise<ProgramVersion> =>
      cached(this.#versions, path, () => askVersion(path, [OPENTOFU, TERRAFORM], place.runner, { cwd, env }));
    const name = basename(path);
    // With encryption the name is not enough to go by, because Terraform would silently write plain state.
    const named = (name === "tofu" || name === "terraform") && encryption === undefined;
    const flavour = (named ? name : (await ask()).program) as Flavour;
    if (flavour === "terraform" && encryption !== undefined) {
      throw failure("encryption-unsupported", "tofu.encryption is set, but Terraform would write plain state", {
        hint: "run this stack with OpenTofu, or remove tofu.encryption",
      });
    }
    const cleaned = withoutVariables(place.env, STRIPPED);
    return { path, flavour, env: cleaned, runner: place.runner, version: async () => (await ask()).version };
  }
}

export function programPath(binary: string | undefined, projectRoot: string): string {
  return binary?.includes("/") ? resolve(projectRoot, binary) : (binary ?? OPENTOFU.name);
}

/** Runs a subcommand, with no colour and no questions. */
export function invoke(
  { path, env, runner }: Program,
  [subcommand, ...args]: readonly [string, ...string[]],
  options: Omit<RunOptions, "env">,
): Promise<Finished> {
  const quiet = { ...env, TF_IN_AUTOMATION: "1", TF_INPUT: "0" };
  return runner.run(path, [...subcommand.split(" "), "-no-color", ...args], { ...options, env: quiet });
}

/** The error for a failed subcommand that changes nothing. */
export function failed(program: Program, subcommand: string, { exitCode, tail }: Finished, origins?: Origins): Error {
  if (program.runner.signal.aborted) return new Cancelled();
  return new Failure(diagnose(`${program.flavour} ${subcommand}`, exitCode, tail, origins));
}

/** Goes by the program's name. Asking it would cost a process, and `status` must work without it. */
export function flavourByName(binary: string | undefined): Flavour {
  return basename(binary ?? "").includes("terraform") ? "terraform" : "tofu";
}
