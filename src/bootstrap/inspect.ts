import type { BackendPart } from "../core/backend.ts";
import { type Diagnostic, diagnosticsOf, Failure, failure, warning } from "../core/diagnostics.ts";

const hint = "run `stackctl bootstrap`";

/** The error for a write to a backend that lacks a part, such as "the bucket NAME". */
export function notCreated(part: string): Failure {
  return failure("backend-missing", `${part} does not exist`, { hint });
}

export function missingWarning({ kind, name }: BackendPart, unfinished = false): Diagnostic {
  const state = unfinished ? "is only half set up" : "does not exist yet";
  return warning("backend-missing", `the ${kind.replaceAll("-", " ")} ${name} ${state}`, { hint });
}

/** Warns where a setting that protects state is lacking, or can't be read. */
export async function checkSafeguard(
  holds: Promise<boolean>,
  code: Diagnostic["code"],
  lack: string,
  fix: string,
): Promise<Diagnostic[]> {
  try {
    return (await holds) ? [] : [warning(code, lack, { hint: fix })];
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    return diagnosticsOf(thrown).map(({ message, hint }) =>
      warning("bucket-unchecked", `a setting of the bucket could not be checked: ${message}`, { hint }),
    );
  }
}
