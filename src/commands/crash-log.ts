import { appendFileSync, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { inspect } from "node:util";
import { Masker } from "../core/masker.ts";
import type { Context } from "../engine/index.ts";

/** Only the stack and the causes: an error's other fields may hold a whole request, with its credentials. */
function traceOf(thrown: unknown, depth = 0): string {
  if (!(thrown instanceof Error)) return typeof thrown === "string" ? thrown : inspect(thrown, { depth: 0 });
  const causes = thrown instanceof AggregateError ? thrown.errors : thrown.cause === undefined ? [] : [thrown.cause];
  const inner = depth < 5 ? causes.map((cause) => `Caused by: ${traceOf(cause, depth + 1)}`) : [];
  return [thrown.stack ?? thrown.message, ...inner].join("\n");
}

/** Writes a masked stack trace beside the run's other logs, or else in a temporary folder, and returns the file. */
export function logCrash(thrown: unknown, context?: Pick<Context, "data" | "masker">): string | undefined {
  const text = `${(context?.masker ?? new Masker(process.env)).mask(traceOf(thrown))}\n\n`;
  const places = [
    () => context?.data.logFile("internal-error"),
    () => join(mkdtempSync(join(tmpdir(), "stackctl-")), "internal-error.log"),
  ];
  for (const place of places) {
    try {
      const file = place();
      if (file === undefined) continue;
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      appendFileSync(file, text, { mode: 0o600 });
      return file;
    } catch {
      // A full or read-only disk must not hide the error itself.
    }
  }
  return undefined;
}
