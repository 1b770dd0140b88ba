import { type Diagnostic, diagnosticsOf, distinct } from "./diagnostics.ts";

/** One thing that `doctor` looked at. */
export interface Check {
  /** `project`, `tools`, or `environment NAME`. */
  readonly section: string;
  readonly name: string;
  readonly status: "ok" | "warning" | "failed" | "skipped";
  /** What was found, or why it was skipped. */
  readonly detail?: string;
  readonly problems: readonly Diagnostic[];
}

export interface Finding {
  readonly detail?: string;
  readonly problems?: readonly Diagnostic[];
}

export function judged(section: string, name: string, { detail, problems = [] }: Finding): Check {
  const failed = problems.some(({ severity }) => severity === "error");
  const status = failed ? "failed" : problems.length > 0 ? "warning" : "ok";
  return { section, name, status, detail, problems: distinct(problems) };
}

/** Runs one check. An error fails this check, and no other. */
export async function check(section: string, name: string, look: () => Promise<Finding>): Promise<Check> {
  return judged(section, name, await look().catch((thrown: unknown) => ({ problems: diagnosticsOf(thrown) })));
}

export function skipped(section: string, name: string, detail: string): Check {
  return { section, name, status: "skipped", detail, problems: [] };
}
