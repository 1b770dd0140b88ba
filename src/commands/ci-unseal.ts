import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class CiUnseal extends Base<typeof CiUnseal> {
  static override summary = "Decrypt the rescue files that a failed job kept, and say how to push them.";
  static override description = "It reads the keys from the state's bucket, and writes nothing there.";
  static override examples = ["stackctl ci unseal ~/Downloads/stackctl-rescue"];
  static override args = {
    path: Args.string({ description: "The unpacked artefact, or one file of it.", required: true, ignoreStdin: true }),
  };
  static override flags = jsonFlag;

  protected async execute({ args }: Parsed<typeof CiUnseal>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("read");
    const files = await engine.unsealRescues(context, args.path);
    const lines = files.map(({ id, file, next }) =>
      file === undefined
        ? `The state of ${id} already holds all that its rescue file holds.\n`
        : `The unsaved state of ${id} is now in ${file}\nNext, ${next}\n`,
    );
    return invocation.answer({ files }, () => lines.join(""));
  }
}
