import { constants } from "node:os";
import { type Diagnostic, error } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { toolErrors } from "./messages.ts";

/** An apply that has ended. */
export interface Ending {
  /** As `tofu apply`. */
  readonly command: string;
  readonly exitCode: number;
  /** All that it printed. */
  readonly output: string;
  /** Whether stackctl had sent it an interrupt. */
  readonly interrupted: boolean;
}

const SIGNALLED = 128;
const PROVIDER_DIED =
  /^(Plugin did not respond|Plugin error|Request cancelled) .*ApplyResourceChange|^rpc error: code = Unavailable/;

export interface Death {
  readonly cause: string;
  /** The resources at stake where only a provider died, as the tool then saves all the others. */
  readonly during?: ReadonlySet<string>;
}

/** The error that lists what an apply may have made outside the state. Undefined where the state has it all. */
export function atRisk(
  { cause, during }: Death,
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

/** Undefined where the tool and its providers ended in good order, with or without an error. */
export function deathOf(ending: Ending): Death | undefined {
  const { command, exitCode, output, interrupted } = ending;
  const signal = Object.entries(constants.signals).find(([, number]) => SIGNALLED + number === exitCode)?.[0];
  // An interrupt ends the tool only before it has set up its handler, and so before any work.
  if (exitCode === 0 || (signal === "SIGINT" && interrupted)) return undefined;
  if (signal !== undefined) return { cause: `${command} was killed by ${signal}` };
  if (exitCode !== 1) return { cause: `${command} crashed with exit code ${exitCode}` };
  if (/^Two interrupts received/m.test(output)) return { cause: `${command} was ended by a second interrupt` };
  const addresses = toolErrors(output).flatMap(({ flat, address }) => (PROVIDER_DIED.test(flat) && address) || []);
  return addresses.length > 0 ? { cause: `a provider died during ${command}`, during: new Set(addresses) } : undefined;
}

/** How far the tool said that it got with each resource. The id is what an import needs. */
function progressOf(output: string): Map<string, string> {
  const lines = output.matchAll(/^(\S.*?): (?:Creating\.\.\.|(Creation complete) after \S+(?: \[(.*)\])?)$/gm);
  return new Map(
    [...lines].map(([, address = "", done, id]) => [address, done ? `created${id ? `, ${id}` : ""}` : "begun"]),
  );
}

interface RawState {
  readonly resources?: readonly {
    readonly module?: string;
    readonly mode: string;
    readonly type: string;
    readonly name: string;
    readonly instances: readonly { readonly index_key?: string | number }[];
  }[];
}

/** The managed resources in a state. One that is encrypted or cut off shows none, so more is listed and never less. */
export function addressesIn(state: Buffer | undefined): Set<string> {
  try {
    const { resources = [] }: RawState = JSON.parse(String(state));
    const managed = resources.filter(({ mode }) => mode === "managed");
    return new Set(
      managed.flatMap(({ module, type, name, instances }) =>
        instances.map(({ index_key }) => {
          const key = index_key === undefined ? "" : `[${JSON.stringify(index_key)}]`;
          return `${module ? `${module}.` : ""}${type}.${name}${key}`;
        }),
      ),
    );
  } catch {
    return new Set();
  }
}
