import { Args } from "@oclif/core";
import { Base, jsonFlag, needlessYesFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class StateMove extends Base<typeof StateMove> {
  static override summary = "Move state to where a stack's files now say.";
  static override description =
    "Give two ids after a rename, and one after a change of bucket or state key. If it is cut off, run it again.";
  static override examples = ["stackctl state move dev/db dev/orders-db", "stackctl state move dev/network"];
  static override args = {
    from: Args.string({ description: "The id that the state was applied under.", required: true, ignoreStdin: true }),
    to: Args.string({ description: "The stack's id now, if that is another.", ignoreStdin: true }),
  };
  static override flags = { ...jsonFlag, ...needlessYesFlag };

  protected async execute({ args }: Parsed<typeof StateMove>, invocation: Invocation): Promise<number> {
    const workspace = await invocation.open("write");
    const [{ selectOne }, { moveState }] = await Promise.all([
      import("../engine/select.ts"),
      import("../engine/state-upkeep.ts"),
    ]);
    const stack = await selectOne(workspace, args.to ?? args.from);
    invocation.interrupts.bePatient();
    const { from, to } = await moveState(args.to === undefined ? stack.id : args.from, stack, invocation.io);
    return invocation.answer({ id: stack.id, from, to }, () =>
      from === undefined ? `The state is already at ${to}\n` : `Moved ${from}\n   to ${to}\n`,
    );
  }
}
