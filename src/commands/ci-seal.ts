import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class CiSeal extends Base<typeof CiSeal> {
  static override summary = "Encrypt this checkout's rescue files, for a failed job to keep as an artefact.";
  static override description =
    "The apply must have run with STACKCTL_SEAL_RESCUE=1, which fetches the keys from the state's bucket.";
  static override examples = ["stackctl ci seal rescue"];
  static override args = {
    dir: Args.string({
      description: "Where to write them. It is made if there are any.",
      required: true,
      ignoreStdin: true,
    }),
  };
  static override flags = jsonFlag;

  protected async execute({ args }: Parsed<typeof CiSeal>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("offline");
    const files = await engine.sealRescues(context, args.dir);
    const lines = files.map(({ id, file }) => `The unsaved state of ${id} is sealed in ${file}\n`);
    const next = "Download this job's artefact, and run `stackctl ci unseal FOLDER` before any other apply.\n";
    return invocation.answer({ files }, () =>
      files.length > 0 ? lines.join("") + next : "There is no rescue file.\n",
    );
  }
}
