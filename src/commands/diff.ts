import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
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
    const context = await invocation.open("offline");
    const { formatDiff } = await import("../report/views/diff.ts");
    const { warnings, ...diff } = await engine.diff(context, args.left, args.right);
    await invocation.warn(warnings);
    return invocation.answer(diff, () => formatDiff(diff, invocation.screen));
  }
}
