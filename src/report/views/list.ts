import type { ListedStack } from "../../core/answers.ts";
import type { Screen } from "../screen.ts";
import { formatTable } from "../table.ts";
import { oneLine } from "../text.ts";

/** A line for each stack, its id first. In a pipe there is no header, and nothing at all for no stacks. */
export function formatList(stacks: readonly ListedStack[], screen: Screen): string {
  if (stacks.length === 0) return screen.stdout.isTTY ? "No stacks.\n" : "";
  const explained = stacks.some(({ reason }) => reason !== undefined);
  const rows = stacks.map(({ id, environment, tool, source, dependencies, reason }) => {
    const needs = dependencies.map((one) =>
      one.id.startsWith(`${environment}/`) ? one.id.slice(environment.length + 1) : one.id,
    );
    return [id, tool, oneLine(source), explained ? oneLine(reason ?? "") : needs.join(", ")];
  });
  const header = ["STACK", "TOOL", "SOURCE", explained ? "WHY" : "DEPENDS ON"];
  return formatTable(screen.stdout.isTTY ? header : [], rows, screen);
}
