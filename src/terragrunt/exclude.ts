import type { Exclusion } from "../config/module-settings.ts";
import type { Config } from "./config.ts";
import { knownField } from "./layer.ts";
import { isProtected } from "./settings.ts";

/** Why the command leaves a unit out, if it does. */
export async function exclusionOf(config: Config): Promise<Exclusion | undefined> {
  const { merged, reading } = config;
  const block = merged.last("exclude");
  const actions = ((await knownField(block, "actions")) ?? []) as string[];
  const listed = actions.some(
    (action) =>
      action === "all" ||
      (action === "all_except_output" && reading.command !== "output") ||
      action.toLowerCase() === reading.command,
  );
  const excluded = block !== undefined && listed && (await knownField(block, "if")) === true;
  const evenAlone = excluded && (await knownField(block, "no_run")) === true;
  if (await isProtected(config)) {
    return { at: (await merged.scalar("prevent_destroy"))?.at ?? config.own.file.at, dependencies: "all", evenAlone };
  }
  if (!excluded) return undefined;
  return {
    at: block.at,
    dependencies: (await knownField(block, "exclude_dependencies")) ? "direct" : undefined,
    evenAlone,
  };
}
