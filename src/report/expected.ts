import { readFile } from "node:fs/promises";
import * as z from "zod";
import { Failure, failure } from "../core/diagnostics.ts";
import { attempt } from "../host/expected.ts";
import { readRecords } from "./files.ts";
import { mergeRecords } from "./merge.ts";
import { type RunRecord, runRecord } from "./schema.ts";

const matrixDocument = z.object({
  version: z.literal(1),
  command: z.literal("matrix"),
  exit_code: z.number(),
  diagnostics: runRecord.shape.diagnostics,
  /** Absent where the command failed. */
  waves: z.array(z.array(z.object({ stacks: z.array(z.string()) }))).default([]),
});

/** Merges the records of a matrix's jobs. A stack whose job left no record is listed as skipped, and fails the run. */
export async function readAgainstMatrix(paths: readonly string[], file: string): Promise<RunRecord> {
  const { exit_code, diagnostics, waves } = await readMatrix(file);
  const found = await readRecords(paths).catch((thrown: unknown) => {
    if (thrown instanceof Failure && thrown.diagnostics[0]?.code === "no-records") return undefined;
    throw thrown;
  });
  const recorded = new Set(found?.stacks.map(({ id }) => id));
  const missing = waves.flat().flatMap(({ stacks }) => stacks.filter((id) => !recorded.has(id)));
  const reason = "its job left no record";
  const rest = runRecord.parse({
    version: 1,
    command: found?.command ?? "plan",
    exit_code: missing.length > 0 ? 1 : exit_code,
    diagnostics,
    stacks: missing.map((id) => ({ id, tool: "", status: "skipped", reason, duration_ms: 0, changes: [] })),
  });
  return found ? mergeRecords([found, rest]) : rest;
}

async function readMatrix(file: string): Promise<z.infer<typeof matrixDocument>> {
  const text = new TextDecoder().decode(await readFile(file));
  const matrix = attempt(() => matrixDocument.parse(JSON.parse(text)));
  if (matrix) return matrix;
  const hint = "save what `stackctl matrix --json` prints";
  throw failure("bad-matrix", `${file} is not a matrix that this stackctl can read`, { hint });
}
