import * as Flags from "@oclif/core/flags";
import * as engine from "../engine/index.ts";
import { Base, jsonFlag, type Parsed } from "./base.ts";
import type { Invocation } from "./invocation.ts";
import { queryOf, selectionFlags, selectorArgs } from "./selection.ts";

export class History extends Base<typeof History> {
  static override summary = "Show what ran when, newest first.";
  static override description = "The id of a stack that has left the files works too.";
  static override examples = ["stackctl history prod", "stackctl history prod/app --limit 100 --json"];
  static override strict = false;
  static override args = selectorArgs;
  static override flags = {
    ...selectionFlags,
    ...jsonFlag,
    limit: Flags.integer({ description: "How many entries to show.", helpValue: "N", min: 1, default: 20 }),
  };

  protected async execute({ flags, words }: Parsed<typeof History>, invocation: Invocation): Promise<number> {
    const context = await invocation.open("read");
    const { formatHistory } = await import("../report/views/history.ts");
    const entries = await engine.history(context, queryOf(flags, words), flags.limit);
    return invocation.answer({ history: entries }, () => formatHistory(entries, invocation.screen));
  }
}
