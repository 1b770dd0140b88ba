import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import { type Colors, colorsFor, type Output, type Screen, widthOf } from "./screen.ts";
import { plainButColours, withoutCommands } from "./text.ts";

const GAP = "  ";
/** Wrapping a column any tighter makes it unreadable. */
const NARROWEST = 16;

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

function pad(text: string, width: number): string {
  return text + " ".repeat(Math.max(0, width - stringWidth(text)));
}

function linesOf(cell: string, width: number): string[] {
  const fits = !cell.includes("\n") && stringWidth(cell) <= width;
  return fits ? [cell] : wrapAnsi(cell, width, { hard: true }).split("\n");
}

/** Narrows the widest columns until all fit. The first holds names that people copy, so it stays whole. */
function fit([first = 0, ...others]: readonly number[], room: number): number[] | undefined {
  const capped = (cap: number): number[] => [first, ...others.map((width) => Math.min(width, cap))];
  for (let cap = Math.min(room, Math.max(NARROWEST, ...others)); cap >= NARROWEST; cap -= 1) {
    if (sum(capped(cap)) + GAP.length * others.length <= room) return capped(cap);
  }
  return undefined;
}

function asColumns(row: readonly string[], widths: readonly number[]): string {
  const cells = widths.map((width, column) => linesOf(row[column] ?? "", width));
  const height = Math.max(...cells.map((lines) => lines.length));
  const line = (index: number): string => widths.map((width, at) => pad(cells[at]?.[index] ?? "", width)).join(GAP);
  return Array.from({ length: height }, (_, index) => `${line(index).trimEnd()}\n`).join("");
}

/** For a table too wide for any wrapping: a row becomes its first cell, with a line for each of the others. */
function asList(header: readonly string[], row: readonly string[], room: number, colors: Colors): string {
  const labelWidth = Math.max(0, ...header.slice(1).map((title) => stringWidth(title)));
  const widths = [0, labelWidth, Math.max(NARROWEST, room - labelWidth - GAP.length * 2)];
  const fields = row.map((cell, column) =>
    column === 0 || cell === "" ? "" : asColumns(["", colors.dim(header[column] ?? ""), cell], widths),
  );
  return `${colors.bold(row[0] ?? "")}\n${fields.join("")}`;
}

/** Cells may hold colours and newlines. An empty header prints no line. The text ends in a newline. */
export function formatTable(
  header: readonly string[],
  rows: readonly (readonly string[])[],
  screen: Screen,
  stream: Output = screen.stdout,
): string {
  const colors = colorsFor(screen, stream);
  const room = widthOf(screen, stream);
  const clean = (cell: string): string => plainButColours(cell).replaceAll("\t", " ");
  const titles = header.map(clean);
  const body = rows.map((row) => row.map(clean));
  const all = titles.length > 0 ? [titles.map((title) => colors.bold(title)), ...body] : body;
  const natural: number[] = [];
  for (const row of all) {
    for (const [column, cell] of row.entries()) {
      for (const line of cell.split("\n")) natural[column] = Math.max(natural[column] ?? 0, stringWidth(line));
    }
  }
  const widths = fit(natural, room);
  const text = widths ? all.map((row) => asColumns(row, widths)) : body.map((row) => asList(titles, row, room, colors));
  return withoutCommands(text.join(""), screen.env);
}
