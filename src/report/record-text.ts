import type { DiagnosticJson, RunRecord, StackRecord } from "./schema.ts";
import { BACKEND_MISSING, countKinds, isFailure, KINDS, PENDING_NOTE, PHASE_NAMES, waitingNote } from "./tally.ts";

/** The wording that the Markdown and HTML reports share. It is all plain text, which each report escapes. */

export function headline({ command, exit_code }: RunRecord): string {
  const ending = exit_code === 130 || exit_code === 143 ? " interrupted" : " failed";
  return PHASE_NAMES[command].title + (isFailure(exit_code) ? ending : "");
}

export function backendNote({ command }: RunRecord): string {
  return command === "apply" ? "The state backend did not exist when the run began" : BACKEND_MISSING;
}

export function diagnosticText(diagnostic: DiagnosticJson): string {
  const { severity, code, message, hint, file, line, column, related = [] } = diagnostic;
  return [
    `${severity}[${code}]: ${message.trimEnd()}`,
    ...(file === undefined ? [] : [`  ${file}:${line}:${column}`]),
    ...related.map((other) => `  ${other.file}:${other.line}:${other.column}: ${other.note}`),
    ...(hint === undefined ? [] : [`  hint: ${hint}`]),
  ].join("\n");
}

export function remarksOn(stack: StackRecord): string[] {
  const waiting = waitingNote(stack.status, stack.waits_for);
  return [stack.reason, waiting, ...stack.notes, stack.pending && PENDING_NOTE].filter(
    (one) => typeof one === "string",
  );
}

/** "2 create, 1 replace" */
export function countsOf(stack: StackRecord): string {
  return [...countKinds(stack.changes)]
    .map(([kind, count]) => `${count} ${kind}${kind === "output" && count > 1 ? "s" : ""}`)
    .join(", ");
}

/** The tool's own plan, or else a line for each change. */
export function diffOf({ display, changes }: StackRecord): string {
  return display ?? changes.map(({ action, address }) => `${KINDS[action].sign} ${address}\n`).join("");
}

export function orphanText({ id, tool, location }: RunRecord["orphans"][number]): string {
  return `${id} (${tool}) at ${location}`;
}
