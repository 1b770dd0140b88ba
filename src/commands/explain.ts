import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Explain extends Base<typeof Explain> {
  static override summary = "Show a value, and the file and line of each layer behind it.";
  static override description =
    "It follows the value through the vars and outputs that it reads. Outputs are the applied ones. Secrets are never shown.";
  static override examples = [
    "stackctl explain prod/app inputs.replicas",
    "stackctl explain prod/app state.bucket",
    "stackctl explain dev/network vars.cidr --json",
  ];
  static override args = {
    id: Args.string({ description: "The stack.", required: true, ignoreStdin: true }),
    path: Args.string({
      description: "A setting, such as inputs.tags.env, inputs.ports[0], vars.cidr or aws.role.",
      required: true,
      ignoreStdin: true,
    }),
  };
  static override flags = jsonFlag;

  protected async execute({ args }: Parsed<typeof Explain>, invocation: Invocation): Promise<number> {
    const explained = await engine.explain(await invocation.open("read"), args.id, args.path);
    const view = await import("../report/views/explain.ts");
    await invocation.warn(explained.problems);
    return invocation.answer(
      view.explainedJson(explained),
      () => view.formatExplained(explained, invocation.screen),
      explained.problems.length > 0 ? 1 : 0,
    );
  }
}
