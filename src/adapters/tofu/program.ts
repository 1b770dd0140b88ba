import { basename, resolve } from "node:path";
import { Cancelled, Failure, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import type { Env, Finished, Runner, RunOptions } from "../../host/runner.ts";
import type { DriverHost, Workplace } from "../adapter.ts";
import type { Flavour } from "./code/configuration.ts";
import { diagnose, type Places } from "./messages.ts";
import type { Settings } from "./settings.ts";

/** The tool, ready to run for one stack. */
export interface Program {
  readonly path: string;
  readonly flavour: Flavour;
  readonly env: Env;
  readonly runner: Runner;
  /** Starts a process, once for a run. */
  version(): Promise<string>;
}

interface Version {
  readonly program: Flavour;
  readonly version: string;
}

/** What would send the tool to another workspace or folder, or slip it arguments. */
const STRIPPED = /^TF_(WORKSPACE|DATA_DIR|CLI_ARGS(_.*)?)$/;

export class Programs {
  readonly #versions = new Map<string, Promise<Version>>();

  constructor(private readonly host: Pick<DriverHost, "projectRoot" | "env">) {}

  /** Asks each binary once. */
  version(binary: string | undefined, runner: Runner): Promise<Version> {
    const path = this.#path(binary);
    return cached(this.#versions, path, async (): Promise<Version> => {
      const env = { ...cleaned(this.host.env), CHECKPOINT_DISABLE: "1" };
      const { stdout } = await runner.run(path, ["version"], { cwd: this.host.projectRoot, env, capture: true });
      const [, name, version] = /^(OpenTofu|Terraform) v(\S+)/m.exec(stdout) ?? [];
      if (version !== undefined) return { program: name === "OpenTofu" ? "tofu" : "terraform", version };
      throw failure("unknown-tool", `${path} does not say that it is OpenTofu or Terraform`, {
        hint: `check tofu.binary, and what \`${path} version\` prints`,
      });
    });
  }

  async open({ binary, encryption }: Pick<Settings, "binary" | "encryption">, place: Workplace): Promise<Program> {
    const path = this.#path(binary);
    const name = basename(path);
    // A name is not trusted with encryption, because Terraform would write plain state without a word.
    const named = (name === "tofu" || name === "terraform") && encryption === undefined;
    const flavour = named ? name : (await this.version(binary, place.runner)).program;
    if (flavour === "terraform" && encryption !== undefined) {
      throw failure("encryption-unsupported", "tofu.encryption is set, but Terraform would write plain state", {
        hint: "run this stack with OpenTofu, or remove tofu.encryption",
      });
    }
    const version = async (): Promise<string> => (await this.version(binary, place.runner)).version;
    return { path, flavour, env: cleaned(place.env), runner: place.runner, version };
  }

  #path(binary = "tofu"): string {
    return binary.includes("/") ? resolve(this.host.projectRoot, binary) : binary;
  }
}

function cleaned(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !STRIPPED.test(name)));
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

/** What to throw for a subcommand that changes nothing, and that failed. */
export function failed(program: Program, subcommand: string, { exitCode, tail }: Finished, places?: Places): Error {
  if (program.runner.signal.aborted) return new Cancelled();
  return new Failure(diagnose(`${program.flavour} ${subcommand}`, exitCode, tail, places));
}
