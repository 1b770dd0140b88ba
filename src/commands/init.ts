import { resolve } from "node:path";
import * as Args from "@oclif/core/args";
import * as Flags from "@oclif/core/flags";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Init extends Base<typeof Init> {
  static override summary = "Start a project: dev and prod, on local state or in a cloud.";
  static override description =
    "On local state it plans and applies at once, with nothing but tofu. No file is overwritten. Stacks need no init: plan and apply do that.";
  static override examples = ["stackctl init", "stackctl init shop", "stackctl init shop --cloud google"];
  static override args = {
    dir: Args.string({ description: "Its folder, which also names it.", default: ".", ignoreStdin: true }),
  };
  static override flags = {
    ...jsonFlag,
    cloud: Flags.string({ description: "Keep state in this cloud: aws, google or azure.", helpValue: "NAME" }),
  };

  protected async execute({ args, flags }: Parsed<typeof Init>, invocation: Invocation): Promise<number> {
    const { formatNewProject } = await import("../report/views/init.ts");
    const created = await engine.init(resolve(args.dir), flags.cloud);
    return invocation.answer(created, () => formatNewProject(created, invocation.screen));
  }
}
