import * as Args from "@oclif/core/args";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Diff extends Base<typeof Diff> {
  static override summary = "Show how two environments differ: stacks, settings and applied releases.";
  static override examples = ["stackctl diff dev prod"];
  static override args = {
    left: Args.string({ description: "An environment.", required: true, ignoreStdin: true }),
    right: Args.string({ description: "Another.", required: true, ignoreStdin: true }),
  };
  static override flags = jsonFlag;

  protected async execute({ args }: Parsed<typeof Diff>, invocation: Invocation): Promise<number> {
    const workspace = await invocation.open("offline");
    const [{ diffEnvironments }, { formatDiff }] = await Promise.all([
      import("../engine/diff.ts"),
      import("../report/views/diff.ts"),
    ]);
    const { warnings, ...diff } = await diffEnvironments(workspace, args.left, args.right);
    await invocation.warn(warnings);
    return invocation.answer(diff, () => formatDiff(diff, invocation.screen));
  }
}
