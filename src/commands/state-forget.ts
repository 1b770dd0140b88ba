import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, needlessYesFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class StateForget extends Base<typeof StateForget> {
  static override summary = "Stop reporting an orphan.";
  static override description = "Its resources, its state and its history stay as they are.";
  static override examples = ["stackctl state forget dev/old-cache"];
  static override args = { id: Args.string({ description: "The orphan.", required: true, ignoreStdin: true }) };
  static override flags = { ...jsonFlag, ...needlessYesFlag };

  protected async execute({ args: { id } }: Parsed<typeof StateForget>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("write");
    invocation.interrupts.bePatient();
    const location = await engine.forgetOrphan(context, id, invocation.io);
    return invocation.answer(
      { id, location },
      () => `Forgot ${id}. Nothing was destroyed, and its state stays at ${location}\n`,
    );
  }
}
