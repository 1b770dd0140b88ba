import type { StatusRow } from "../../core/answers.ts";
import { groupBy } from "../../core/group-by.ts";
import { colorsFor, type Screen } from "../screen.ts";
import { oneLine } from "../text.ts";
import { commitCell, compactTable, releaseCell, timeCell } from "./cells.ts";

const COLOURS = { applied: "green", pending: "yellow", failed: "red", orphaned: "magenta", unknown: "red" } as const;

/** A table for each environment, and below it why stacks are pending and who holds locks. */
export function formatStatus(stacks: readonly StatusRow[], screen: Screen): string {
  const colors = colorsFor(screen, screen.stdout);
  const sections = [...groupBy(stacks, ({ environment }) => environment).values()].map((group) => {
    const rows = group.map(({ id, status, locked_by, time, caller, commit, dirty, release }) => [
      oneLine(id),
      colors[COLOURS[status]](status) + (locked_by ? colors.red(", locked") : ""),
      timeCell(time),
      oneLine(caller ?? ""),
      commitCell({ commit, dirty }),
      releaseCell(release),
    ]);
    const header = ["STACK", "STATUS", "LAST RUN (UTC)", "BY", "COMMIT", "RELEASE"];
    const byRemark = groupBy(group.flatMap(remarksOn), ({ text }) => text);
    const remarks = [...byRemark].map(([text, about]) => {
      const ids = about.length > 1 && about.length === group.length ? "each" : about.map(({ id }) => id).join(", ");
      return `${colors.dim(oneLine(`  ${ids}: ${text}`))}\n`;
    });
    return compactTable(header, rows, screen) + remarks.join("");
  });
  return sections.join("\n") || "No stacks.\n";
}

function remarksOn({ id, reason, locked_by }: StatusRow): { id: string; text: string }[] {
  return [reason, locked_by && `locked by ${locked_by}`].flatMap((text) => (text ? { id, text } : []));
}
