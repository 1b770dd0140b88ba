import { dirname } from "node:path";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Schema extends Base<typeof Schema> {
  static override summary = "Write the JSON Schemas that editors check the files against.";
  static override description = "They go in stackctl.schemas/, to be committed. Run it again after an upgrade.";
  static override examples = ["stackctl schema"];
  static override flags = jsonFlag;

  protected async execute(_: Parsed<typeof Schema>, invocation: Invocation): Promise<number> {
    const { findRoot } = await import("../config/load.ts");
    const { formatSchemas } = await import("../report/views/init.ts");
    // The files are not loaded, since a schema is most wanted while they are wrong.
    const files = await engine.writeSchemas(await findRoot(process.cwd()));
    return invocation.answer({ files }, () => formatSchemas(dirname(files[0] ?? "")));
  }
}
