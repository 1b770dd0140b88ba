import type { ValueMap } from "../../core/values.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Screen } from "../screen.ts";
import { oneLine } from "../text.ts";
import { commitCell, compactTable, releaseCell, timeCell } from "./cells.ts";

type Entry = Pick<
  Receipt,
  "id" | "operation" | "outcome" | "complete" | "started" | "caller" | "commit" | "dirty" | "skip_gate" | "moved_from"
> & { readonly release: ValueMap };

export function formatHistory(entries: readonly Entry[], screen: Screen): string {
  if (entries.length === 0) return "Nothing has run yet.\n";
  const rows = entries.map((entry) => [
    oneLine(entry.id),
    timeCell(entry.started),
    oneLine(outcome(entry)),
    oneLine(entry.caller),
    commitCell(entry),
    releaseCell(entry.release),
  ]);
  return compactTable(["STACK", "TIME (UTC)", "OUTCOME", "BY", "COMMIT", "RELEASE"], rows, screen);
}

function outcome({ id, operation, outcome, complete, skip_gate, moved_from }: Entry): string {
  if (outcome === "moved" && moved_from === id) return "state moved here";
  if (outcome === "moved") return moved_from ? `moved from ${moved_from}` : "moved away";
  if (outcome === "forgotten") return outcome;
  const gate = skip_gate === undefined ? "" : ` (gate skipped: ${skip_gate})`;
  if (outcome === "started") return `${operation} not ended${gate}`;
  if (outcome === "failed" || outcome === "cancelled") return `${operation} ${outcome}${gate}`;
  return `${outcome}${complete ? "" : " in part"}${gate}`;
}
