import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, needlessYesFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class StateMove extends Base<typeof StateMove> {
  static override summary = "Move state to where a stack's files now say.";
  static override description =
    "After a rename, give the old id and the new, or two bare names for every environment. After a change of bucket or state key, give one id or selector. If it is cut off, run it again.";
  static override examples = [
    "stackctl state move dev/db dev/orders-db",
    "stackctl state move db orders-db",
    "stackctl state move dev/network",
    "stackctl state move dev",
  ];
  static override args = {
    from: Args.string({
      description: "The id or name that the state was applied under. Alone, it may be any selector.",
      required: true,
      ignoreStdin: true,
    }),
    to: Args.string({ description: "The stack's id or name now, if that is another.", ignoreStdin: true }),
  };
  static override flags = { ...jsonFlag, ...needlessYesFlag };

  protected async execute({ args }: Parsed<typeof StateMove>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("write");
    invocation.interrupts.bePatient();
    const moves = await engine.moveStates(context, args.from, args.to, invocation.io);
    return invocation.answer({ moves }, () => moves.map(describe).join(""));
  }
}

function describe({ from, to }: engine.Move): string {
  return from === undefined ? `The state is already at ${to}\n` : `Moved ${from}\n   to ${to}\n`;
}
