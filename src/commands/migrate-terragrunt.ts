import { join, relative } from "node:path";
import * as Args from "@oclif/core/args";
import * as Flags from "@oclif/core/flags";
import type { Position } from "../core/diagnostics.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class MigrateTerragrunt extends Base<typeof MigrateTerragrunt> {
  static override summary = "Write a project that does what a Terragrunt repository does, on the same state.";
  static override description =
    "It overwrites no file and touches no state. What it can't translate is listed, leaves a todo() that fails validate, and makes the exit code 1.";
  static override examples = [
    "stackctl migrate terragrunt --dry-run",
    "stackctl migrate terragrunt live --out stackctl",
  ];
  static override args = { dir: Args.string({ description: "The folder with the units.", default: "." }) };
  static override flags = {
    out: Flags.string({ description: "Where to write stackctl.yaml and live/.", helpValue: "DIR", default: "." }),
    "dry-run": Flags.boolean({ description: "Print the files, and write nothing." }),
    assume: Flags.string({
      description: "Take this value for get_env(NAME). It is written into the files.",
      helpValue: "NAME=VALUE",
      multiple: true,
      multipleNonGreedy: true,
    }),
    ...jsonFlag,
  };

  protected async execute({ args, flags }: Parsed<typeof MigrateTerragrunt>, invocation: Invocation): Promise<number> {
    const [{ migrateTerragrunt }, { formatMigration }] = await Promise.all([
      import("../migrate/run.ts"),
      import("../report/views/migration.ts"),
    ]);
    const { out, assume = [], "dry-run": dryRun = false } = flags;
    const { root, files, stacks, diagnostics } = await migrateTerragrunt({
      ...args,
      out,
      assume,
      dryRun,
      experiments: flags.experiment,
      env: process.env,
    });

    const fromHere = (file: string): string => relative(process.cwd(), join(root, file));
    const moved = (at: Position | undefined): Position | undefined => at && { ...at, file: fromHere(at.file) };
    await invocation.warn(diagnostics.map((diagnostic) => ({ ...diagnostic, at: moved(diagnostic.at) })));
    const listed = [...files].map(([path, text]) => ({ path: fromHere(path), text }));
    return invocation.answer(
      { dry_run: dryRun, files: listed, stacks },
      () => formatMigration({ dryRun, files: listed, stacks }),
      diagnostics.some(({ severity }) => severity === "error") ? 1 : 0,
    );
  }
}
