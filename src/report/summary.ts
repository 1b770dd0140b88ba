import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import type { Phase, StackResult, StackStatus } from "../core/results.ts";
import { type Colors, colorsFor, type Output, type Screen, widthOf } from "./screen.ts";
import { formatTable } from "./table.ts";
import {
  type ChangeKind,
  countKinds,
  destructiveChanges,
  destructiveTitle,
  KINDS,
  PHASE_NAMES,
  resultWords,
  succeeded,
  totals,
} from "./tally.ts";
import { duration, oneLine } from "./text.ts";

export function paintStatus(colors: Colors, status: StackStatus, text: string): string {
  if (status === "failed") return colors.bold(colors.red(text));
  if (status === "unchanged") return colors.dim(text);
  if (status === "planned") return colors.cyan(text);
  return status === "applied" || status === "destroyed" ? colors.green(text) : colors.yellow(text);
}

export function paintKind(colors: Colors, kind: ChangeKind, text: string): string {
  if (kind === "create") return colors.green(text);
  if (kind === "update") return colors.yellow(text);
  if (kind === "replace") return colors.bold(colors.magenta(text));
  return kind === "delete" ? colors.bold(colors.red(text)) : colors.cyan(text);
}

function destructiveList(results: readonly StackResult[], phase: Phase, colors: Colors): string {
  const found = destructiveChanges(results);
  if (found.length === 0) return "";
  const idWidth = found.reduce((widest, { stack }) => Math.max(widest, stack.id.length), 0);
  const lines = found.map(({ stack, change: { action, address } }) => {
    const label = paintKind(colors, action, `${KINDS[action].sign.padStart(3)} ${action.padEnd(7)}`);
    const caveat = succeeded(stack) ? "" : colors.dim(` (stack ${stack.status})`);
    return `  ${label}  ${stack.id.padEnd(idWidth)}  ${oneLine(address)}${caveat}\n`;
  });
  return `\n${colors.bold(colors.red(`${destructiveTitle(found.length, phase)}:`))}\n${lines.join("")}`;
}

/** A phase at a glance: a row for each stack, what it replaces or deletes, and the totals. */
export function formatSummary(results: readonly StackResult[], phase: Phase, screen: Screen, stream: Output): string {
  const colors = colorsFor(screen, stream);
  const title = colors.bold(`${PHASE_NAMES[phase].title}:`);
  if (results.length === 0) return `${title} no stacks.\n`;

  const kinds = [...countKinds(results.flatMap((result) => result.changes)).keys()];
  const header = [
    "STACK",
    "RESULT",
    ...kinds.map((kind) => (kind === "output" ? "OUTPUTS" : kind.toUpperCase())),
    "TIME",
  ];
  const rows = results.map((result) => {
    const counts = countKinds(result.changes);
    const cell = (kind: ChangeKind): string => {
      const count = counts.get(kind);
      return count && succeeded(result)
        ? paintKind(colors, kind, String(count))
        : colors.dim(count ? `(${count})` : "·");
    };
    const time = result.durationMs > 0 ? colors.dim(duration(result.durationMs)) : "";
    return [
      result.id,
      paintStatus(colors, result.status, resultWords(result, result.waitsFor, phase)),
      ...kinds.map(cell),
      time,
    ];
  });

  const line = totals(results, phase, {
    status: (status, text) => paintStatus(colors, status, text),
    kind: (kind, text) => paintKind(colors, kind, text),
  });
  const width = widthOf(screen, stream);
  // When it is too long, it breaks best between the stacks and their changes.
  const whole = `${title} ${line}`;
  const ending = stringWidth(whole) <= width ? whole : wrapAnsi(whole.replace("). ", ").\n"), width);
  return `${formatTable(header, rows, screen, stream)}${destructiveList(results, phase, colors)}\n${ending}\n`;
}
