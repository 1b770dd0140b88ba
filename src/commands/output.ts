import * as Flags from "@oclif/core/flags";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";
import { queryOf, selectionFlags, selectorArgs } from "./selection.ts";

export class Output extends Base<typeof Output> {
  static override summary = "Print the outputs that stacks have applied.";
  static override description = "With --json it prints {id: {key: value}}.";
  static override examples = [
    "stackctl output dev",
    "stackctl run-all output --json",
    "stackctl output prod/db --key password --reveal",
  ];
  static override strict = false;
  static override args = selectorArgs;
  static override flags = {
    ...selectionFlags,
    ...jsonFlag,
    parallelism: Flags.integer({ description: "How many states are read at once.", helpValue: "N", min: 1 }),
    reveal: Flags.boolean({ description: "Print secret values." }),
    key: Flags.string({ description: "Print this output of one stack, bare, for a script.", helpValue: "NAME" }),
  };

  protected async execute({ flags, words }: Parsed<typeof Output>, invocation: Invocation): Promise<number> {
    const view = await import("../report/views/values.ts");
    const selection = await invocation.select("read", queryOf(flags, words));
    if (flags.key !== undefined) {
      await invocation.print(
        view.formatBare(await engine.readOneOutput(selection, flags.key, flags.reveal), flags.json),
      );
      return 0;
    }
    const { outputs, warnings } = await engine.readOutputs(selection, flags);
    await invocation.warn(warnings);
    await (flags.json
      ? invocation.printJson(outputs)
      : invocation.print(view.formatValues(outputs, invocation.screen)));
    return 0;
  }
}
