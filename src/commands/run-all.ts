import { Args } from "@oclif/core";
import { failure, suggest } from "../core/diagnostics.ts";
import { RUN_COMMANDS } from "./argv.ts";
import { Base, type Parsed } from "./base.ts";

/** `normalise` turns each right use of this into `COMMAND --all`, so it is here for its help and its error. */
export class RunAll extends Base<typeof RunAll> {
  static override summary = "Run a command on every stack under the current folder.";
  static override description = "It takes that command's flags. `run --all plan` and `plan --all` mean the same.";
  static override examples = ["stackctl run-all plan", "stackctl run-all apply --yes --parallelism 4"];
  static override strict = false;
  static override args = {
    command: Args.string({ description: `One of ${RUN_COMMANDS.join(", ")}.`, ignoreStdin: true }),
  };
  protected override readonly passesArguments = true;

  protected async execute({ args: { command } }: Parsed<typeof RunAll>): Promise<number> {
    throw failure("usage", command ? `run-all can't run "${command}"` : "run-all needs a command", {
      hint: command === "init" ? "there is no need: plan and apply initialise" : suggest(command ?? "", RUN_COMMANDS),
    });
  }
}
