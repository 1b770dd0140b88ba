import type { Interfaces } from "@oclif/core";
import { Command } from "@oclif/core/command";
import * as Flags from "@oclif/core/flags";
import { splitAtDashes } from "./argv.ts";
import type { Invocation } from "./invocation.ts";

export const jsonFlag = { json: Flags.boolean({ description: "Print one JSON document, also on error." }) };

/** For commands that ask nothing: scripts that pass `--yes` to apply pass it to these too. */
export const needlessYesFlag = { yes: Flags.boolean({ char: "y", hidden: true }) };

/** A command's parsed command line. `words` are all its arguments, for a command that takes any number. */
export interface Parsed<C extends typeof Command> {
  readonly flags: Interfaces.InferredFlags<C["flags"] & typeof Base.baseFlags>;
  readonly args: Interfaces.InferredArgs<C["args"]>;
  readonly words: readonly string[];
}

/** A command reads its flags, calls one operation and hands the result to a view. It imports the view on use. */
export abstract class Base<C extends typeof Command> extends Command {
  static override baseFlags = {
    "working-dir": Flags.string({
      description: "Act as if run in this folder.",
      helpValue: "DIR",
      helpGroup: "GLOBAL",
    }),
    "no-color": Flags.boolean({ description: "Print no colours, as with NO_COLOR.", helpGroup: "GLOBAL" }),
    "non-interactive": Flags.boolean({ description: "Never ask. This does not mean yes.", helpGroup: "GLOBAL" }),
    // For Terragrunt units. The help of run-all names them.
    feature: Flags.string({ hidden: true, multiple: true, multipleNonGreedy: true }),
    "source-map": Flags.string({ hidden: true, multiple: true, multipleNonGreedy: true }),
    "tf-path": Flags.string({ hidden: true }),
    experiment: Flags.string({ hidden: true, multiple: true, multipleNonGreedy: true }),
  };

  /** Whether it takes arguments after `--`. */
  protected readonly passesArguments: boolean = false;

  /** Resolves to the exit code. */
  protected abstract execute(parsed: Parsed<C>, invocation: Invocation): Promise<number>;

  async run(): Promise<number> {
    const [{ Invocation }, { usageFailure }, { flagsFromVariables }] = await Promise.all([
      import("./invocation.ts"),
      import("./usage.ts"),
      import("./unit-flags.ts"),
    ]);
    const [own, toolArgs] = splitAtDashes(this.argv);
    const command = (this.id ?? "").replaceAll(":", " ");
    const color = own.includes("--no-color") ? false : undefined;
    const invocation = new Invocation({ command, json: own.includes("--json"), color, toolArgs });
    const { flags, args, strict } = this.ctor;
    return invocation.complete(async () => {
      const known = Object.keys({ ...flags, ...Base.baseFlags });
      const words = [...own, ...(await flagsFromVariables(own, known, process.env))];
      const parsed = await this.parse({ flags, args, strict, baseFlags: Base.baseFlags }, words).catch(
        (thrown: Error) => {
          throw usageFailure(thrown, command, known);
        },
      );
      if (toolArgs.length > 0 && !this.passesArguments) {
        throw usageFailure(new Error(`${command} takes no arguments after --`), command, []);
      }
      if (parsed.flags["working-dir"] !== undefined) await invocation.enter(parsed.flags["working-dir"]);
      invocation.flags = parsed.flags;
      return this.execute({ ...parsed, words: parsed.argv } as unknown as Parsed<C>, invocation);
    });
  }
}
