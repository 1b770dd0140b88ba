import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, extname, resolve } from "node:path";
import { failure } from "../core/diagnostics.ts";
import type { RunResult } from "../core/results.ts";
import { COMMENT_LIMIT, formatMarkdown } from "./markdown.ts";
import { mergeRecords } from "./merge.ts";
import { type ReportContext, recordOf } from "./record.ts";
import type { RunRecord } from "./schema.ts";

export type ReportFormat = "markdown" | "html" | "json";

const FORMATS: Readonly<Record<string, ReportFormat>> = { ".html": "html", ".md": "markdown", ".json": "json" };

/** Fails if the name has no known ending. Commands call it before a run, so that a typo doesn't lose the report. */
export function reportFormatOf(file: string): ReportFormat {
  const format = FORMATS[extname(file).toLowerCase()];
  if (format) return format;
  throw failure("unknown-report-format", `the name of the report ${file} doesn't tell its format`, {
    hint: "end it in .html, .md or .json",
  });
}

/** Only Markdown has a footer. */
export async function renderReport(record: RunRecord, format: ReportFormat, footer?: string): Promise<string> {
  const end = footer === undefined ? "" : `\n${footer}\n`;
  if (format === "markdown") return formatMarkdown(record, COMMENT_LIMIT - Buffer.byteLength(end)) + end;
  if (format === "html") return (await import("./html/page.ts")).runPage(record);
  return `${JSON.stringify(record, null, 2)}\n`;
}

export async function saveReport(
  file: string,
  record: RunRecord,
  format: ReportFormat,
  footer?: string,
): Promise<void> {
  const text = await renderReport(record, format, footer);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, text);
}

export async function writeReport(file: string, result: RunResult, context: ReportContext): Promise<void> {
  const format = reportFormatOf(file);
  await saveReport(file, await recordOf(result, context), format);
}

const HOW_TO_RECORD = "a run writes its record with --report FILE.json";

async function filesAt(path: string): Promise<string[]> {
  const found = await stat(path).catch((thrown: NodeJS.ErrnoException) => {
    throw thrown.code === "ENOENT" ? failure("no-records", `${path} does not exist`, { hint: HOW_TO_RECORD }) : thrown;
  });
  if (!found.isDirectory()) return [resolve(path)];
  const { glob } = await import("tinyglobby");
  const ignore = ["**/.git", "**/.stackctl", "**/node_modules"];
  return (await glob("**/*.json", { cwd: path, absolute: true, dot: true, ignore })).sort();
}

/** Returns undefined for other JSON. A damaged record is an error, or the report would lack a job and look fine. */
async function readRecord(file: string): Promise<RunRecord | undefined> {
  const text = new TextDecoder().decode(await readFile(file));
  const damaged = (why: string): Error =>
    failure("bad-record", `${file} is a damaged run record: ${why}`, { hint: "run the job that wrote it again" });
  if (text.trim() === "") throw damaged("it is empty");
  let data: { version?: unknown; command?: unknown; exit_code?: unknown } | null;
  try {
    data = JSON.parse(text);
  } catch (thrown) {
    if (text.includes('"exit_code"')) throw damaged((thrown as Error).message);
    return undefined;
  }
  if (data?.exit_code === undefined) return undefined;
  if (typeof data.version === "number" && data.version > 1) {
    throw failure("newer-format", `${file} is a record of version ${data.version}, and this stackctl reads version 1`, {
      hint: "upgrade stackctl",
    });
  }
  const { runRecord } = await import("./schema.ts");
  if (!runRecord.shape.command.safeParse(data.command).success) return undefined;
  const parsed = runRecord.safeParse(data);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw damaged(`${issue?.path.join(".")}: ${issue?.message}`);
}

/** The records and `--json` documents among these files and under these folders, as one run. */
export async function readRecords(paths: readonly string[]): Promise<RunRecord> {
  const records: RunRecord[] = [];
  for (const file of new Set((await Promise.all(paths.map(filesAt))).flat())) {
    const record = await readRecord(file);
    if (record) records.push(record);
  }
  const [first, ...others] = records;
  if (!first) throw failure("no-records", `there is no run record in ${paths.join(", ")}`, { hint: HOW_TO_RECORD });
  return mergeRecords([first, ...others]);
}
