import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { StackSettings } from "../../config/model.ts";
import type { ErrorRule } from "../../config/module-settings.ts";
import { asWarning, diagnosticsOf, Failure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { TOOL_KILLED } from "../records/killed-tool.ts";

/** A retry would plan against state that lacks the resources that the failed attempt created. */
const NEVER_RETRIED = ["state-not-saved", TOOL_KILLED];
/** The rules under `errors` are about what programs print. They lift no guard, and no approval. */
const FROM_PROGRAMS = ["tool-failed", "hook-failed"];

/** An error that an `ignore` rule matches. The stack's work is not done, so it ends as deferred. */
export class IgnoredError extends Failure {
  constructor(
    cause: Failure,
    readonly reason: string,
  ) {
    super(cause.diagnostics.map(asWarning));
  }
}

/** An error as the tool printed it, which is what users write their patterns for. */
export function asPrinted(thrown: unknown): string {
  return diagnosticsOf(thrown)
    .map(({ code, message }) => (code === "tool-failed" ? `Error: ${message}` : message))
    .join("\n");
}

/** The rule of a stack that applies to an error, with `retry` as one rule for each of its patterns. */
export function ruleFor(thrown: Failure, { retry, errors = [] }: StackSettings): ErrorRule | undefined {
  const codes = thrown.diagnostics.map(({ code }) => code);
  if (codes.some((code) => NEVER_RETRIED.includes(code))) return undefined;
  const pattern = retry?.errors.find((candidate) => thrown.message.search(candidate) !== -1);
  if (retry && pattern) return { ...retry, action: "retry", name: String(pattern), matches: () => true };
  return codes.every((code) => FROM_PROGRAMS.includes(code))
    ? errors.find((rule) => rule.matches(asPrinted(thrown)))
    : undefined;
}

export function ignore(thrown: Failure, { name, message, signals }: ErrorRule & { action: "ignore" }): IgnoredError {
  if (signals) {
    mkdirSync(dirname(signals.file), { recursive: true });
    writeFileSync(signals.file, stringifyJson(signals.content, "  "));
  }
  return new IgnoredError(thrown, `it failed with an error that "${name}" ignores${message ? `: ${message}` : ""}`);
}
