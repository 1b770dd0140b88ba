import { createReadStream } from "node:fs";
import type { LogSpan } from "../core/results.ts";
import { plain } from "./text.ts";

/** A longer line is broken, so that a tool that prints no newline can't fill our memory. */
const LONGEST_LINE = 1 << 20;

/** Streams parts of logs as plain text. Each piece consists of whole lines. */
export async function* readSpans(spans: readonly LogSpan[]): AsyncGenerator<string> {
  for (const { file, start, end } of spans) {
    if (end <= start) continue;
    let rest = "";
    try {
      for await (const chunk of createReadStream(file, { start, end: end - 1, encoding: "utf8" })) {
        const cut = (chunk as string).lastIndexOf("\n") + 1;
        if (cut === 0 && rest.length < LONGEST_LINE) {
          rest += chunk;
          continue;
        }
        yield plain(cut === 0 ? `${rest}\n` : rest + chunk.slice(0, cut));
        rest = chunk.slice(cut);
      }
    } catch (thrown) {
      rest += `[the log can't be read: ${(thrown as Error).message}]`;
    }
    if (rest !== "") yield plain(`${rest}\n`);
  }
}

const MARKED_LINE = /^[ \t]*(-\/\+|\+\/-|\+-|-\+|[-+~])(?![-+]).*/gm;

/** Colours the lines of a plan or a diff by their leading sign. */
export function paintDiff(
  text: string,
  paint: (action: "create" | "update" | "replace" | "delete", line: string) => string,
): string {
  return text.replace(MARKED_LINE, (line, sign: string) => {
    if (sign.length > 1) return paint("replace", line);
    return paint(sign === "+" ? "create" : sign === "-" ? "delete" : "update", line);
  });
}
