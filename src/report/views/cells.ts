import { stringifyJson } from "../../core/json.ts";
import { textOf, type Value, type ValueMap } from "../../core/values.ts";
import type { Screen } from "../screen.ts";
import { formatTable } from "../table.ts";
import { oneLine } from "../text.ts";
import { truncate } from "../truncate.ts";

const WIDEST_VALUE = 200;

/** A value for a table: a plain word as it is, and anything else as JSON. Absent is a dash. */
export function valueCell(value: Value | undefined): string {
  if (value === undefined) return "-";
  const bare = typeof value !== "string" || /^(?!(true|false|null|-|[\d.]+)$)\S(.*\S)?$/.test(value);
  return truncate(oneLine((bare ? textOf(value) : undefined) ?? stringifyJson(value)), WIDEST_VALUE);
}

export function releaseCell(release: ValueMap = {}): string {
  return Object.entries(release)
    .map(([key, value]) => `${oneLine(key)}=${valueCell(value)}`)
    .join("\n");
}

/** To the minute, in UTC. */
export function timeCell(iso: string | undefined): string {
  return iso?.slice(0, 16).replace("T", " ") ?? "";
}

export function commitCell({ commit = "", dirty }: { readonly commit?: string; readonly dirty?: boolean }): string {
  return oneLine(commit.slice(0, 7)) + (dirty ? "+edits" : "");
}

/** A table without the columns that hold nothing. */
export function compactTable(header: readonly string[], rows: readonly string[][], screen: Screen): string {
  const filled = header.map((_, column) => rows.some((row) => row[column]));
  const keep = (row: readonly string[]): string[] => row.filter((_, column) => filled[column]);
  return formatTable(keep(header), rows.map(keep), screen);
}
