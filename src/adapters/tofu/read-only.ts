import { join } from "node:path";
import { readIfThere } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import type { StateContents } from "../contract/index.ts";
import { LOCK_FILE, type PreparedModule } from "./initialise.ts";
import { lockedProviders } from "./packages.ts";
import type { Command, Relay } from "./relay/index.ts";

/** A command of the tool that changes nothing, so it may be run twice. */
export interface ReadOnlyCommand {
  readonly run: Command;
  /** Whether a result stands, though the exit code is not 0. */
  readonly accepts?: (result: Finished) => boolean;
}

/**
 * Runs one stack's read-only commands through the relay. If one fails there for any reason, it and all later ones run
 * without the relay. So every error that a user sees is the bare tool's.
 */
export class ReadOnlyRunner {
  constructor(
    /** Undefined if the relay is turned off. */
    private relay: (() => Promise<Relay>) | undefined,
    private readonly state: StateContents,
  ) {}

  async run(
    prepared: PreparedModule,
    modules: readonly string[],
    { run, accepts }: ReadOnlyCommand,
  ): Promise<Finished> {
    const { runner } = prepared.program;
    const typesInState = this.state.exists ? this.state.types : [];
    if (this.relay === undefined || typesInState === undefined) return run(prepared);
    const providers = lockedProviders(readIfThere(join(prepared.dir, LOCK_FILE))?.toString() ?? "");
    if (providers.length === 0) return run(prepared);

    const outcome = await (await this.relay()).run(prepared, { providers, modules, typesInState }, run);
    if (outcome === undefined) return run(prepared);
    if ("result" in outcome) {
      const { result } = outcome;
      if (result.exitCode === 0 || runner.signal.aborted || accepts?.(result)) return result;
    }
    this.relay = undefined;
    const cause = "failure" in outcome ? `the relay failed: ${outcome.failure}` : "the command failed";
    runner.write(`Going on without the schema cache, because ${cause}.`);
    return run(prepared);
  }
}
