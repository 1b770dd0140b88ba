import { basename, dirname, join, relative, resolve } from "node:path";
import { type Diagnostic, error, type Position } from "../../core/diagnostics.ts";
import { contains, readIfThere } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import type { Job, WorkCopy } from "../contract/index.ts";
import { DATA_DIR } from "./module-records.ts";
import { OURS } from "./override.ts";
import { PREVIEW_DIR, PREVIEW_MODULE } from "./preview.ts";

/** One error that the tool printed. */
export interface ToolError {
  readonly summary: string;
  /** All of it but the leading `Error: `. */
  readonly text: string;
  /** The same on one line, because the tool wraps its sentences. */
  readonly flat: string;
  /** The resource that it is about. */
  readonly address?: string;
  /** The file's path is relative to the root module. */
  readonly place?: { readonly file: string; readonly line: number };
}

const PLACE = /^( +on )(.+?) line (\d+)/gm;
const MOVED_FILE = new RegExp(`${PREVIEW_DIR}/\\d+_`, "g");
const PREVIEW_CALL = new RegExp(`^ +on ${PREVIEW_MODULE}\\.tf line .*\n( *\\d+: .*\n)*`, "gm");

const LONGEST_LINE = 500;
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/^No value for required variable/, "set it under the stack's inputs"],
  [
    /^Error acquiring the state lock/,
    "if nothing else is running on this stack, clear the lock with `stackctl unlock ID`",
  ],
  [
    /state data in S3 does not have the expected content/,
    "a write was cut off, or the state was replaced by hand: if it is the right one, run `stackctl unlock ID`",
  ],
  [/locked provider .* does not match/, "update the lock file with `stackctl exec ID -- TOOL init -upgrade`"],
  [
    /^Failed to install provider.*checksums/,
    "if the lock file was made on another platform, add this one with `stackctl exec ID -- TOOL providers lock`",
  ],
  [/^Saved plan is stale/, "the state changed after the plan was made: run the command again"],
  [
    /^Invalid for_each argument.*[Ss]ensitive/,
    "a variable that receives a secret is sensitive as a whole: pass the secret in a variable of its own",
  ],
];

export function toolErrors(output: string): ToolError[] {
  const errors = output
    .replace(MOVED_FILE, "")
    .replace(PREVIEW_CALL, "")
    .replaceAll(`module.${PREVIEW_MODULE}.`, "var.")
    .split(/^(?=Error: |Warning: )/m)
    .filter((part) => part.startsWith("Error: "))
    .map((part) => {
      const text = part.slice("Error: ".length).trimEnd();
      const [, , file, line] = [...text.matchAll(PLACE)][0] ?? [];
      const address = /^ {2}with (.+),$/m.exec(text)?.[1];
      const place = file === undefined ? undefined : { file, line: Number(line) };
      return { summary: text.split("\n", 1)[0] ?? "", text, flat: text.replace(/\s+/g, " "), address, place };
    });
  // OpenTofu reports some errors twice, once with the address in front and no detail.
  const addresses = errors.flatMap(({ address }) => address ?? []);
  return errors.filter(({ text }) => !addresses.some((address) => text.startsWith(`${address}: `)));
}

export interface Origins {
  /** The stack's id. */
  readonly id: string;
  /** The user's path for one that the tool printed. Undefined for a file that the user doesn't have. */
  file(path: string): string | undefined;
  /** Where the user wrote the input that an error is about. */
  input(error: ToolError): Position | undefined;
}

/** Turns the tool's errors into diagnostics that point at the user's own files. */
export function diagnose(command: string, exitCode: number, output: string, origins?: Origins): Diagnostic[] {
  const errors = toolErrors(output);
  if (errors.length === 0) {
    const last = clip(output.trimEnd().split("\n").slice(-20).join("\n"));
    return [error("tool-failed", `${command} ended with exit code ${exitCode}\n${last}`.trimEnd())];
  }
  return errors.map((found) => {
    const text = found.text.replace(PLACE, (_, on, path, line) => `${on}${origins?.file(path) ?? path} line ${line}`);
    const file = found.place && origins?.file(found.place.file);
    const inCode = found.place && file !== undefined ? { file, line: found.place.line, column: 1 } : undefined;
    return error("tool-failed", clip(text), {
      at: origins?.input(found) ?? inCode,
      hint: HINTS.find(([pattern]) => pattern.test(found.flat))?.[1]
        .replace("TOOL", command.replace(/ .*/, ""))
        .replace("ID", origins?.id ?? "ID"),
    });
  });
}

function clip(text: string): string {
  return text.replace(new RegExp(`^(.{${LONGEST_LINE}}).+$`, "gm"), "$1…");
}

/** Whether an error is about a file, given the root module's folder. */
export function isAbout({ place }: ToolError, rootDir: string, dir: string, name: string): boolean {
  return place !== undefined && basename(place.file) === name && dirname(resolve(rootDir, place.file)) === dir;
}

const PROGRESS =
  /^(\S.*: (Refreshing state|Preparing import|Reading|Still \w+|Opening|Closing|Renewing)\.\.\.|\S.*: \w+ complete after |(Acquiring|Releasing) state lock|─+$).*\n?/gm;

// These warnings are about stackctl's own files. Each is matched in full, since the plan may follow directly.
const LOCK_TABLE_WARNING =
  /^Warning: Deprecated Parameter\n\n(?: .*\n)*\n?The parameter "dynamodb_table".*\n?instead\.\n/gm;
const MOVED_VARIABLE_WARNING =
  /^Warning: Values? for undeclared variables?\n(?:\n(?:The root module|To silence|In addition|\(and ).*\n(?:.+\n)*)+/gm;

/** A plan as the tool printed it, without its progress. */
export function readablePlan(output: string, rewritten: boolean): string {
  const plan = output.replace(PROGRESS, "").replace(LOCK_TABLE_WARNING, "");
  return (rewritten ? plan.replace(MOVED_VARIABLE_WARNING, "") : plan).replace(/^\n+/, "").trimEnd();
}

/** All that a command wrote to the log. Its `tail` has only the end. */
export function loggedOutput({ output: { file, start, end } }: Finished): string {
  return readIfThere(file)?.toString("utf8", start, end) ?? "";
}

/** Maps the tool's messages to the user's files. `inputs` are in the order of their lines in our var file. */
export function originsOf(
  { stack, work }: Job,
  copy: WorkCopy,
  projectRoot: string,
  inputs: readonly string[],
): Origins {
  const { dir } = copy;
  return {
    id: stack.id,
    file: (path) => {
      const full = resolve(dir, path);
      const ours = [work.privateDir, join(dir, DATA_DIR)].some((folder) => contains(folder, full));
      if (ours || path.startsWith(OURS) || path.startsWith(PREVIEW_MODULE)) return undefined;
      if (Object.hasOwn(stack.module.generated, path)) return undefined;
      if (contains(copy.projectDir, full)) return relative(copy.projectDir, full);
      return relative(projectRoot, copy.original(full));
    },
    input: ({ flat }) => {
      const line = /inputs\.tfvars\.json(?: line |:)(\d+)/.exec(flat)?.[1];
      const name =
        /^Invalid value for (?:input )?variable.*?\bvar\.([\w-]+)/.exec(flat)?.[1] ?? inputs[Number(line) - 2];
      return name !== undefined && Object.hasOwn(stack.inputs, name) ? stack.positionOf(["inputs", name]) : undefined;
    },
  };
}
