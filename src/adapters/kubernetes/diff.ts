import { type StructuredPatchHunk, structuredPatch } from "diff";
import { stringify } from "yaml";
import { stringifyJson } from "../../core/json.ts";
import type { Change } from "../../core/results.ts";
import { Numeral, redact, SECRET_TEXT, Secret, type Value } from "../../core/values.ts";
import { mapPlaces } from "./masking.ts";

/** The time of a diff grows with the square of the edited lines. Past this many, both sides are shown whole. */
const MAX_EDITED_LINES = 2000;

const SIGNS = {
  create: "+",
  update: "~",
  replace: "-/+",
  delete: "-",
  move: ">",
  import: "<=",
  forget: ".",
  invoke: "!",
};

export function heading({ action, address }: Change, remark: string = action): string {
  return `${SIGNS[action]} ${address} (${remark})`;
}

/** The lines that tell two values apart, as YAML. Secrets stay hidden, but one that changes says so. */
export function diffLines(before: Value | undefined, after: Value | undefined): string[] {
  const held = new Map<string, Set<string>>();
  mapPlaces(before ?? null, (part, place) => {
    if (part instanceof Secret) held.set(place, (held.get(place) ?? new Set()).add(stringifyJson(part.reveal())));
    return undefined;
  });
  const shown = mapPlaces(after ?? null, (part, place) => {
    if (!(part instanceof Secret)) return undefined;
    return held.get(place)?.has(stringifyJson(part.reveal())) === false ? "(changed secret)" : SECRET_TEXT;
  });

  const [old, now] = [before === undefined ? "" : toYaml(before), after === undefined ? "" : toYaml(shown)];
  const whole = (sign: string, text: string): string[] => [...text.matchAll(/([^\n]*)\n/g)].map(([, it]) => sign + it);
  const rows = now.split("\n");
  const patch =
    old && now && structuredPatch("", "", old, now, "", "", { context: 3, maxEditLength: MAX_EDITED_LINES });
  const lines = patch
    ? patch.hunks.flatMap((hunk) => [...keysAbove(rows, hunk), ...hunk.lines])
    : [...whole("-", old), ...whole("+", now)];
  // With no gutter, the dash of an unchanged list item would read as a removal.
  return lines.map((line) => `    ${line[0] === " " ? "|" : line[0]} ${line.slice(1)}`);
}

/** Names the YAML keys that lead to a hunk but are not in it, as `@ spec.template.spec`. */
function keysAbove(rows: readonly string[], { lines, newStart }: StructuredPatchHunk): string[] {
  const indentOf = (row: string): number => row.search(/[^ -]|$/);
  const lead = lines.slice(0, lines.findIndex((line) => line[0] !== " ") + 1);
  const keys: string[] = [];
  let indent = Math.min(...lead.map((line) => indentOf(line.slice(1))));
  for (let index = newStart - 2; index >= 0 && indent > 0; index--) {
    const row = rows[index] ?? "";
    if (row === "" || indentOf(row) >= indent) continue;
    indent = indentOf(row);
    keys.unshift(row.slice(indent).replace(/:( .*)?$/, ""));
  }
  return keys.length > 0 ? [`@${keys.join(".")}`] : [];
}

function toYaml(value: Value): string {
  const exact = (_key: unknown, item: unknown): unknown => {
    if (!(item instanceof Numeral)) return item;
    return /^-?\d+$/.test(item.json) ? BigInt(item.json) : Number(item.json);
  };
  return stringify(redact(value), exact, {
    sortMapEntries: true,
    lineWidth: 0,
    version: "1.1",
    aliasDuplicateObjects: false,
  });
}
