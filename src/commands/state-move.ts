import * as Args from "@oclif/core/args";
import type { Move } from "../engine/move-all.ts";
import { Base, jsonFlag, needlessYesFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class StateMove extends Base<typeof StateMove> {
  static override summary = "Move state to where a stack's files now say.";
  static override description =
    "Give two ids after a rename, and one id or selector after a change of bucket or state key. If it is cut off, run it again.";
  static override examples = [
    "stackctl state move dev/db dev/orders-db",
    "stackctl state move dev/network",
    "stackctl state move dev",
  ];
  static override args = {
    from: Args.string({
      description: "The id that the state was applied under. Alone, it may be any selector.",
      required: true,
      ignoreStdin: true,
    }),
    to: Args.string({ description: "The stack's id now, if that is another.", ignoreStdin: true }),
  };
  static override flags = { ...jsonFlag, ...needlessYesFlag };

  protected async execute({ args }: Parsed<typeof StateMove>, invocation: Invocation): Promise<number> {
    const workspace = await invocation.open("write");
    const [{ select, selectOne }, { moveState }, { moveAll }] = await Promise.all([
      import("../engine/select.ts"),
      import("../engine/state-upkeep.ts"),
      import("../engine/move-all.ts"),
    ]);
    const { interrupts, io } = invocation;
    const renamed = args.to === undefined ? undefined : await selectOne(workspace, args.to);
    const stacks = renamed ? [] : (await select(workspace, { selectors: [args.from] })).stacks;
    interrupts.bePatient();
    const moves = renamed
      ? [{ id: renamed.id, ...(await moveState(args.from, renamed, io)) }]
      : await moveAll(stacks, io, interrupts.signals.interrupt);
    return invocation.answer({ moves }, () => moves.map(describe).join(""));
  }
}

function describe({ from, to }: Move): string {
  return from === undefined ? `The state is already at ${to}\n` : `Moved ${from}\n   to ${to}\n`;
}
