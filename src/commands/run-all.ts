import * as Args from "@oclif/core/args";
import { failure, suggest } from "../core/diagnostics.ts";
import { RUN_COMMANDS } from "./argv.ts";
import { Base, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

/** `normalise` turns each right use of this into `COMMAND --all`, so it is here for its help and its error. */
export class RunAll extends Base<typeof RunAll> {
  static override summary = "Run a command on every stack under the current folder.";
  static override description =
    "It takes that command's flags. `run --all plan` and `plan --all` mean the same. Terragrunt units also take --feature, --experiment, --source-map, --tf-path, --queue-include-dir and --queue-exclude-dir.";
  static override examples = ["stackctl run-all plan", "stackctl run-all apply --yes --parallelism 4"];
  static override strict = false;
  static override args = {
    command: Args.string({ description: `One of ${RUN_COMMANDS.join(", ")}.`, ignoreStdin: true }),
  };
  protected override readonly passesArguments = true;

  protected async execute({ words }: Parsed<typeof RunAll>, { toolArgs }: Invocation): Promise<number> {
    const [command, next = ""] = [...words, ...toolArgs];
    if (command === undefined) throw failure("usage", "run-all needs a command", { hint: suggest("", RUN_COMMANDS) });
    const { insteadOfCommand } = await import("./terragrunt-habits.ts");
    const hint = command === "init" ? "there is no need: plan and apply initialise" : insteadOfCommand(command, next);
    throw failure("usage", `run-all can't run "${command}"`, { hint: hint ?? suggest(command, RUN_COMMANDS) });
  }
}
