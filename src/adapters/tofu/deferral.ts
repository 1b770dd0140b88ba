import { field, type ValueMap, waitsFor } from "../../core/values.ts";
import type { Deferral } from "../contract/index.ts";
import { type Scope, unknownOrigins } from "./code/flow.ts";
import { type Block, type Expr, lineAt, valuesAt, valuesOf } from "./code/syntax.ts";
import { isAbout, type ToolError } from "./messages.ts";

/** The arguments that the tool needs as it loads the code. An unknown input in one defers the stack. */
export const LOADED_FIRST: readonly MustBeKnown[] = [
  ["the source of a module", ({ type, body }) => (type === "module" ? valuesAt(body, "source", "version") : [])],
  ["the state's encryption", ({ type, body }) => (type === "terraform" ? valuesAt(body, "encryption") : [])],
];

/** With an unknown value here, the tool falls back to the caller's region or account, and plans the wrong place. */
export const PROVIDERS: readonly MustBeKnown[] = [
  ["a provider's settings", ({ type, body }) => (type === "provider" ? valuesOf(body) : [])],
  ["the choice of a provider", ({ type, body }) => (type === "locals" ? [] : valuesAt(body, "provider", "providers"))],
];

type MustBeKnown = readonly [what: string, arguments: (block: Block) => readonly Expr[]];

/** Defers if an unknown input can reach one of these arguments, by any route. */
export function deferralInCode(root: Scope, unknown: ValueMap, wanted: readonly MustBeKnown[]): Deferral | undefined {
  for (const [what, argumentsOf] of wanted) {
    const reaching = root.all().flatMap((scope) => {
      const exprs = scope.code.files.flatMap(({ blocks }) => blocks.flatMap(argumentsOf));
      return [...unknownOrigins(scope, exprs)].filter((name) => Object.hasOwn(unknown, name));
    });
    if (reaching.length > 0) return deferral(what, reaching, unknown);
  }
  return undefined;
}

const REPETITION = /^Invalid (count|for_each|enabled|import id(?:entity)?) (?:argument|set argument)/;
const NOT_YET_KNOWN = /cannot be determined until apply|known only after apply|unknown value|not yet known/;
const DATA_SOURCE = /^(module\.[^.[]+(\[.*?\])?\.)*data\./;
const ABSENT =
  /not ?found|no ?such|no matching|does ?n[o']t exist|(could|can) ?n[o']t find|unable to find|no results|empty result|no stored state|connection refused|\b404\b/i;
const REFUSED = /access ?denied|unauthori[sz]ed|not authori[sz]ed|forbidden|expired ?token|permission denied/i;

/** Defers if every error of a plan would go away once the dependencies are applied. */
export function deferralInErrors(
  errors: readonly ToolError[],
  root: Scope,
  unknown: ValueMap,
  pendingDependencies: readonly string[],
): Deferral | undefined {
  const deferrals = errors.map((error): Deferral | undefined => {
    const [, argument] = REPETITION.exec(error.summary) ?? [];
    if (argument !== undefined && NOT_YET_KNOWN.test(error.flat)) {
      const reaching = originsAt(error, root).filter((name) => Object.hasOwn(unknown, name));
      const what = `the ${argument} argument at ${error.place?.file} line ${error.place?.line}`;
      return reaching.length > 0 ? deferral(what, reaching, unknown) : undefined;
    }
    const address = error.address?.match(DATA_SOURCE)?.input;
    // The quoted code is no part of what the provider said.
    const said = error.text.replace(/^ {2}.*$/gm, "").replace(/\s+/g, " ");
    if (address === undefined || pendingDependencies.length === 0 || !ABSENT.test(said) || REFUSED.test(said)) {
      return undefined;
    }
    return { kind: "deferred", reason: `${address} finds nothing yet`, waitsFor: pendingDependencies };
  });
  const [first] = deferrals;
  if (first === undefined || deferrals.includes(undefined)) return undefined;
  return { ...first, waitsFor: [...new Set(deferrals.flatMap((found) => found?.waitsFor ?? []))].sort() };
}

/** The inputs behind the argument that an error points at. */
function originsAt(error: ToolError, root: Scope): string[] {
  const line = error.place?.line ?? 0;
  return root.all().flatMap((scope) =>
    scope.code.files
      .filter(({ name }) => isAbout(error, root.code.dir, scope.code.dir, name))
      .flatMap(({ blocks, text }) => {
        const exprs = blocks
          .filter(({ start, end }) => lineAt(text, start) <= line && line <= lineAt(text, end))
          .flatMap(({ type, body }) =>
            type === "import" ? valuesOf(body) : valuesAt(body, "count", "for_each", "lifecycle"),
          );
        return [...unknownOrigins(scope, exprs)];
      }),
  );
}

function deferral(what: string, inputs: readonly string[], unknown: ValueMap): Deferral {
  const names = [...new Set(inputs)].sort();
  return {
    kind: "deferred",
    reason: `${what} can't be known without the input${names.length > 1 ? "s" : ""} ${names.join(", ")}`,
    waitsFor: waitsFor(names.map((name) => field(unknown, name) ?? null)),
  };
}
