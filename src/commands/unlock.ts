import * as Args from "@oclif/core/args";
import * as Flags from "@oclif/core/flags";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, needlessYesFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Unlock extends Base<typeof Unlock> {
  static override summary = "Clear the locks that an ended run left on a stack: stackctl's and the tool's.";
  static override description = "Make sure that the run is over. stackctl can tell only for runs on this machine.";
  static override examples = ["stackctl unlock prod/orders-db"];
  static override strict = false;
  static override args = {
    id: Args.string({ description: "A stack or an orphan.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    ...jsonFlag,
    ...needlessYesFlag,
    force: Flags.boolean({ description: "Clear them even though their process is alive." }),
  };

  protected async execute({ flags, words }: Parsed<typeof Unlock>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("write");
    const { oneLine } = await import("../report/text.ts");
    const stacks: engine.Unlocked[] = [];
    for (const word of words) stacks.push(await engine.unlock(context, word, flags.force));
    const lines = stacks.flatMap(({ id, cleared, mended, untracked }) => [
      ...cleared.map((who) => `Cleared the lock of ${id} held by ${oneLine(who)}\n`),
      ...mended.map((what) => `Cleared ${oneLine(what)}\n`),
      ...(untracked
        ? [`${untracked}\nImport or delete those that exist, and then apply with --acknowledge ${id}\n`]
        : []),
      ...(cleared.length + mended.length === 0 ? [`${id} is not locked.\n`] : []),
    ]);
    return invocation.answer({ stacks }, () => lines.join(""));
  }
}
