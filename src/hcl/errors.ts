import { type Details, error, Failure, type Position } from "../core/diagnostics.ts";

/**
 * An expression that OpenTofu or Terragrunt would fail on too. `try`, `can` and the other branch of a conditional
 * swallow these alone: any other `Failure`, such as "stackctl can't do this", always reaches the user.
 */
export class HclError extends Failure {}

/** With no `at`, the evaluator gives it the position of the expression that was being evaluated. */
export function invalid(message: string, details: Details = {}): HclError {
  return new HclError([error("hcl-error", message, details)]);
}

/** What was thrown, with a position for each of its problems that has none. */
export function placed(thrown: unknown, at: Position): unknown {
  if (!(thrown instanceof Failure) || thrown.diagnostics.every((problem) => problem.at)) return thrown;
  const diagnostics = thrown.diagnostics.map((problem) => ({ ...problem, at: problem.at ?? at }));
  // Callers throw subclasses of their own, and may share one between places.
  return Object.assign(Object.create(thrown) as Failure, { diagnostics });
}
