import * as Args from "@oclif/core/args";
import { Cancelled } from "../core/diagnostics.ts";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";
import { selectionFlags } from "./selection.ts";

export class Doctor extends Base<typeof Doctor> {
  static override summary = "Check tools, credentials, backends and locks, with each fix.";
  static override description =
    "It changes nothing, and exits 1 if a check fails. Outside a project it shows which tools are installed.";
  static override examples = ["stackctl doctor", "stackctl doctor prod --json"];
  static override strict = false;
  static override args = {
    environment: Args.string({ description: "Check only these. By default, the whole project.", ignoreStdin: true }),
  };
  static override flags = { ...jsonFlag, env: selectionFlags.env };

  protected async execute({ flags, words }: Parsed<typeof Doctor>, invocation: Invocation): Promise<number> {
    const view = await import("../report/views/doctor.ts");
    const { signals } = invocation.interrupts;
    const checks = await engine.doctor({
      open: () => invocation.open("read"),
      environments: [...words, ...(flags.env ?? [])],
      version: this.config.version,
      cwd: process.cwd(),
      env: process.env,
      signals,
    });
    if (signals.interrupt.aborted) throw new Cancelled();
    const exitCode = checks.some(({ status }) => status === "failed") ? 1 : 0;
    return invocation.answer(view.checksJson(checks), () => view.formatChecks(checks, invocation.screen), exitCode);
  }
}
