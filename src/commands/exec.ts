import * as Args from "@oclif/core/args";
import { failure } from "../core/diagnostics.ts";
import * as engine from "../engine/index.ts";
import { write } from "../report/screen.ts";
import { Base, type Parsed } from "./base.ts";
import { guardFlags, permissionsOf } from "./changing.ts";
import type { Invocation } from "./invocation.ts";

export class Exec extends Base<typeof Exec> {
  static override summary = "Run any command in a stack's prepared folder and environment.";
  static override description =
    "The command has the terminal, so its output is not masked, and its exit code is passed on. It takes no lock of stackctl's.";
  static override usage = "exec ID -- COMMAND...";
  static override examples = [
    "stackctl exec dev/network -- tofu state list",
    "stackctl exec dev/network -- tofu import aws_vpc.this vpc-0a1b2c",
    "stackctl exec prod/app -- kubectl get pods",
  ];
  static override args = {
    id: Args.string({
      description: "The stack. In a Terragrunt unit's folder, that unit by default.",
      ignoreStdin: true,
    }),
  };
  static override flags = { "allow-new": guardFlags["allow-new"] };
  protected override readonly passesArguments = true;

  protected async execute({ args, flags }: Parsed<typeof Exec>, invocation: Invocation): Promise<number> {
    if (invocation.toolArgs.length === 0) {
      throw failure("usage", "exec needs a command", {
        hint: `put it after --, as \`stackctl exec ${args.id ?? "ID"} -- tofu state list\``,
      });
    }
    const stack = await engine.selectOne(await invocation.open("write"), args.id ?? ".");
    invocation.interrupts.standBy();
    return engine.exec(stack, invocation.toolArgs, {
      permissions: permissionsOf(flags),
      async tell(id, { notes, warnings }) {
        for (const note of notes) await write(invocation.screen.stderr, `${id}: ${note}\n`);
        await invocation.warn(warnings);
      },
    });
  }
}
