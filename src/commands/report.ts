import * as Args from "@oclif/core/args";
import * as Flags from "@oclif/core/flags";
import { failure } from "../core/diagnostics.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";

export class Report extends Base<typeof Report> {
  static override summary = "Merge the records of several jobs into one report.";
  static override description = "Each job writes its record with --report FILE.json. A report of a failed run exits 0.";
  static override examples = [
    "stackctl report records",
    "stackctl report records --matrix matrix.json --out plan.html",
  ];
  static override strict = false;
  static override args = {
    path: Args.string({ description: "A record, or a folder to search.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    ...jsonFlag,
    format: Flags.option({
      description: "By default, what the name in --out tells, or markdown.",
      options: ["markdown", "html", "json"] as const,
      exclusive: ["json"],
    })(),
    out: Flags.string({ description: "Write it here, and not to standard output.", helpValue: "FILE" }),
    matrix: Flags.string({
      description: "What matrix --json printed. Adds its problems, and the stacks whose job left no record.",
      helpValue: "FILE",
    }),
    footer: Flags.string({ description: "Markdown to end with, inside a comment's size.", helpValue: "TEXT" }),
  };

  protected async execute({ flags, words }: Parsed<typeof Report>, invocation: Invocation): Promise<number> {
    const [{ readRecords, renderReport, reportFormatOf, saveReport }, { withoutCommands }] = await Promise.all([
      import("../report/files.ts"),
      import("../report/text.ts"),
    ]);
    const { out, matrix, footer } = flags;
    const format = flags.format ?? (out !== undefined ? reportFormatOf(out) : flags.json ? "json" : "markdown");
    if (footer !== undefined && format !== "markdown") throw failure("usage", "--footer is for Markdown");
    const record =
      matrix === undefined
        ? await readRecords(words)
        : await (await import("../report/expected.ts")).readAgainstMatrix(words, matrix);
    if (out !== undefined) {
      await saveReport(out, record, format, footer);
      return invocation.answer({ file: out }, () => "");
    }
    if (format === "json") await invocation.printJson(record);
    else await invocation.print(withoutCommands(await renderReport(record, format, footer), invocation.screen.env));
    return 0;
  }
}
