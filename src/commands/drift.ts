import * as engine from "../engine/index.ts";
import { Base, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";
import { detailedExitcodeFlag, runFlags, showRun } from "./running.ts";
import { queryOf, selectorArgs } from "./selection.ts";

export class Drift extends Base<typeof Drift> {
  static override summary = "Find what was changed outside stackctl, and write nothing.";
  static override description =
    "A change in the files that is not applied yet is no drift, and is noted as pending. A stack that can't be compared in full ends as unknown, with exit code 1.";
  static override examples = ["stackctl drift prod --detailed-exitcode"];
  static override strict = false;
  static override args = selectorArgs;
  static override flags = { ...runFlags, ...detailedExitcodeFlag };
  protected override readonly passesArguments = true;

  protected async execute({ flags, words }: Parsed<typeof Drift>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("read");
    const selection = await engine.select(context, { ...queryOf(flags, words), runs: true });
    return showRun(invocation, flags, (io, options) => engine.drift(selection, io, options));
  }
}
