import { parseArgs } from "node:util";
import { failure } from "../../core/diagnostics.ts";
import { field, type Value } from "../../core/values.ts";
import { mapAt } from "../value-at.ts";

/** Any other flag could change the cluster, the objects or the output behind the plan's back. */
const OPTIONS = {
  selector: { type: "string", short: "l" },
  as: { type: "string" },
  "as-group": { type: "string", multiple: true },
  "request-timeout": { type: "string" },
  "force-conflicts": { type: "string" },
  cascade: { type: "string" },
  "grace-period": { type: "string" },
} as const;

const TERM = /^(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w\s.,-]*)\))?$/;

/** What followed `--`, sorted by the command that it is for. */
export interface Arguments {
  readonly always: readonly string[];
  readonly apply: readonly string[];
  readonly delete: readonly string[];
  /** Those that decide what an apply does, and show in no change. */
  readonly steering: readonly string[];
  /** Present where a label selector narrows the work. */
  readonly selects?: (object: Value) => boolean;
}

export function parseArguments(args: readonly string[]): Arguments {
  const values = parse(args);
  const flags = (...names: (keyof typeof OPTIONS)[]): string[] =>
    names.flatMap((name) => [values[name] ?? []].flat().map((value) => `--${name}=${value}`));
  // A comma inside brackets belongs to its term.
  const terms = values.selector?.split(/,(?![^(]*\))/).map(parseTerm);
  return {
    always: flags("as", "as-group", "request-timeout"),
    apply: flags("force-conflicts"),
    delete: flags("cascade", "grace-period"),
    steering: flags("as", "as-group", "force-conflicts", "cascade", "grace-period"),
    selects: terms && ((object) => terms.every((matches) => matches(object))),
  };
}

function parse(args: readonly string[]): ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>["values"] {
  try {
    const explicit = args.map((arg) => (arg === "--force-conflicts" ? `${arg}=true` : arg));
    return parseArgs({ args: explicit, options: OPTIONS }).values;
  } catch (thrown) {
    throw failure("bad-arguments", `a kubectl stack can't take these arguments: ${(thrown as Error).message}`, {
      hint: `it takes --${Object.keys(OPTIONS).join(", --")}; for anything else, use stackctl exec`,
    });
  }
}

function parseTerm(term: string): (object: Value) => boolean {
  const [, not, key, comparison, value, membership, set] = TERM.exec(term.trim()) ?? [];
  if (key === undefined || (not && (comparison || membership))) {
    throw failure("bad-arguments", `"${term}" is not a label selector`, { hint: "write one such as app=web,tier!=db" });
  }
  const wanted = value === undefined ? set?.split(",").map((item) => item.trim()) : [value];
  const negated = not === "!" || comparison === "!=" || membership === "notin";
  return (object) => {
    const label = field(mapAt(object, "metadata", "labels"), key);
    return (label !== undefined && (wanted?.some((item) => item === label) ?? true)) !== negated;
  };
}
