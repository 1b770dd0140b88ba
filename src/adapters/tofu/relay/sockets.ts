import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type PreparedModule, withVariables } from "../initialise.ts";
import { ProviderProcess } from "./provider-process.ts";
import type { CachedSchema } from "./schema-cache.ts";
import { RelayServer } from "./server.ts";
import { placeOfTool, REATTACH } from "./tool-process.ts";

/** The longest path of a Unix socket on macOS, less the longest name that a provider gives to its own. */
const LONGEST_SOCKET_DIR = 103 - "/plugin4294967295".length;

export interface Provider {
  readonly address: string;
  readonly executable: string;
  readonly schema: CachedSchema;
}

/** The sockets of one command of the tool, in a private folder: one for each provider, and the providers' own. */
export class Sockets {
  /** The first thing that went wrong. The command's result can't be trusted then. */
  failure?: string;
  readonly #servers: RelayServer[] = [];
  #dir?: string;

  /** It is made on first use. */
  dir(): string {
    this.#dir ??= mkdtempSync(join(tmpdir(), "stackctl-"));
    if (Buffer.byteLength(this.#dir) > LONGEST_SOCKET_DIR)
      throw new Error("the path of TMPDIR is too long for a socket");
    return this.#dir;
  }

  /** Listens for these providers, and points the tool at the sockets. */
  async serve(
    prepared: PreparedModule,
    providers: readonly Provider[],
    types: ReadonlySet<string>,
  ): Promise<PreparedModule> {
    const socketOf = (index: number): string => join(this.dir(), String(index));
    const relayed = withVariables(prepared, { [REATTACH]: reattachment(providers, socketOf) });
    const given = { cwd: relayed.dir, env: relayed.program.env };
    for (const [index, { executable, schema }] of providers.entries()) {
      const server = new RelayServer({
        schema,
        types,
        place: () => placeOfTool(given),
        startProvider: (place) => new ProviderProcess(executable, place, this.dir()),
        onFailure: (cause) => this.fail(cause),
      });
      this.#servers.push(server);
      await server.listen(socketOf(index));
    }
    return relayed;
  }

  fail(cause: unknown): void {
    this.failure ??= (cause as Error).message;
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close()));
    if (this.#dir !== undefined) rmSync(this.#dir, { recursive: true, force: true });
  }
}

/** With `Test`, the tool takes the protocol's version from here, and never kills the process that `Pid` names. */
function reattachment(providers: readonly Provider[], socketOf: (index: number) => string): string {
  const entries = providers.map(({ address, schema }, index) => {
    const Addr = { Network: "unix", String: socketOf(index) };
    return [address, { Protocol: "grpc", ProtocolVersion: schema.protocol, Pid: process.pid, Test: true, Addr }];
  });
  return JSON.stringify(Object.fromEntries(entries));
}
