import { parseArgs } from "node:util";
import { failure } from "../../core/diagnostics.ts";

/** Any other flag could change the cluster, the values or the output behind the plan's back. */
const OPTIONS = {
  "take-ownership": { type: "boolean" },
  "skip-schema-validation": { type: "boolean" },
  "no-hooks": { type: "boolean" },
  wait: { type: "boolean" },
  "history-max": { type: "string" },
  description: { type: "string" },
} as const;

type Name = keyof typeof OPTIONS;

/** What followed `--`, sorted by the command that it is for. */
export interface Flags {
  readonly render: readonly string[];
  readonly upgrade: readonly string[];
  readonly uninstall: readonly string[];
  /** Those that decide what an apply does, and show in no change. */
  readonly steering: readonly string[];
  readonly takesOwnership: boolean;
  readonly runsHooks: boolean;
}

export function parseFlags(args: readonly string[]): Flags {
  let values: Partial<Record<Name, string | boolean>>;
  try {
    ({ values } = parseArgs({ args: [...args], options: OPTIONS }));
  } catch (thrown) {
    throw failure("bad-arguments", `a helm stack can't take these arguments: ${(thrown as Error).message}`, {
      hint: `it takes --${Object.keys(OPTIONS).join(", --")}; values go under inputs or helm.values_files`,
    });
  }
  const flags = (...names: Name[]): string[] =>
    names.flatMap((name) =>
      values[name] === undefined ? [] : `--${name}${values[name] === true ? "" : `=${values[name]}`}`,
    );
  return {
    render: flags("take-ownership", "skip-schema-validation"),
    upgrade: flags(...(Object.keys(OPTIONS) as Name[])),
    uninstall: flags("no-hooks", "wait"),
    steering: flags("take-ownership", "no-hooks", "history-max"),
    takesOwnership: values["take-ownership"] === true,
    runsHooks: values["no-hooks"] !== true,
  };
}
