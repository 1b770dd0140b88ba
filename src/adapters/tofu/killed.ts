import { constants } from "node:os";
import { type Diagnostic, error } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { attempt } from "../../host/expected.ts";
import { toolErrors } from "./messages.ts";
import { parseState } from "./state.ts";

const SIGNALLED = 128;
const PROVIDER_DIED =
  /^(Plugin did not respond|Plugin error|Request cancelled) .*ApplyResourceChange|^rpc error: code = Unavailable/;

export interface Crash {
  readonly cause: string;
  /** Set if only a provider died. Just these resources are at risk then, because the tool saves the others. */
  readonly during?: ReadonlySet<string>;
}

/** The error that lists what an apply may have made outside the state. Undefined where the state has it all. */
export function atRisk(
  { cause, during }: Crash,
  changes: readonly Change[],
  recorded: ReadonlySet<string>,
  output: string,
): Diagnostic | undefined {
  const progress = progressOf(output);
  const lines = changes
    .filter(({ address }) => !address.startsWith("output.") && (during?.has(address) ?? true))
    // A tool that outlives its provider may record a resource that it knows nothing of.
    .filter(
      ({ address, action }) => action === "replace" || (action === "create" && (during || !recorded.has(address))),
    )
    .map(({ address }) => `  ${address} (${progress.get(address) ?? "not reported as begun"})`);
  if (lines.length === 0) return undefined;
  return error("tool-killed", [`${cause}. These may now exist outside the state:`, ...lines].join("\n"));
}

/** Undefined if the tool and its providers ended normally. `interrupted` says that stackctl sent SIGINT. */
export function crashOf(command: string, exitCode: number, output: string, interrupted: boolean): Crash | undefined {
  const signal = Object.entries(constants.signals).find(([, number]) => SIGNALLED + number === exitCode)?.[0];
  // SIGINT kills the tool only before it has set up its handler, when it has done no work yet.
  if (exitCode === 0 || (signal === "SIGINT" && interrupted)) return undefined;
  if (signal !== undefined) return { cause: `${command} was killed by ${signal}` };
  if (exitCode !== 1) return { cause: `${command} crashed with exit code ${exitCode}` };
  if (/^Two interrupts received/m.test(output)) return { cause: `${command} was ended by a second interrupt` };
  const addresses = toolErrors(output).flatMap(({ flat, address }) => (PROVIDER_DIED.test(flat) && address) || []);
  return addresses.length > 0 ? { cause: `a provider died during ${command}`, during: new Set(addresses) } : undefined;
}

/** The last progress that the tool reported for each resource, with the id that an import needs. */
function progressOf(output: string): Map<string, string> {
  const lines = output.matchAll(/^(\S.*?): (?:Creating\.\.\.|(Creation complete) after \S+(?: \[(.*)\])?)$/gm);
  return new Map(
    [...lines].map(([, address = "", done, id]) => [address, done ? `created${id ? `, ${id}` : ""}` : "begun"]),
  );
}

/** The managed resources in a state. One that can't be read has none, so the error lists too many and never too few. */
export function addressesIn(state: Buffer | undefined): ReadonlySet<string> {
  return new Set(attempt(() => parseState(String(state), "").content?.addresses));
}
