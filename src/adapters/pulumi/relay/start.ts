import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { execa } from "execa";
import { failure } from "../../../core/diagnostics.ts";
import { packageFile } from "../../../host/package.ts";
import { loadLoopback } from "../../../state/registry.ts";
import type { CommandPlace } from "../../contract/index.ts";
import type { Sealing } from "./sealing-backend.ts";

/** What the relay's process is told, as JSON. */
export interface RelayRequest extends Omit<Sealing, "keys"> {
  /** The real backend. */
  readonly url: string;
  readonly token: string;
  readonly reads: "sealed" | "unsealed";
  readonly keys: readonly (readonly [name: string, base64: string])[];
}

/**
 * Lets `use` run Pulumi through a relay: a process on loopback that looks like a bucket, and seals each object on
 * its way to the real backend. Sealing afterwards would leave secrets in a bucket's old versions. The relay answers a
 * write only once the backend has it, so a crash loses no state.
 */
export async function throughRelay<T>(
  { cwd, env }: CommandPlace,
  { keys, ...terms }: Sealing & Pick<RelayRequest, "reads">,
  privateDir: string,
  use: (place: CommandPlace) => Promise<T>,
): Promise<T> {
  const token = randomBytes(20).toString("hex");
  const request: RelayRequest = {
    ...terms,
    url: String(env.PULUMI_BACKEND_URL),
    token,
    keys: [...keys].map(([name, key]) => [name, key.toString("base64")]),
  };
  const relay = execa(process.execPath, [packageFile("dist/lib/pulumi-relay.js")], {
    cwd,
    // It reaches the backend as Pulumi would. The options for Node are meant for the program.
    env: { ...env, NODE_OPTIONS: undefined },
    extendEnv: false,
    detached: true,
    reject: false,
  });
  try {
    relay.stdin.write(`${JSON.stringify(request)}\n`);
    const [port] = await Promise.race([once(relay.stdout, "data"), relay.then(() => [])]);
    if (port === undefined) {
      const { stderr, shortMessage } = await relay;
      throw failure("cannot-run", `cannot start the relay that encrypts Pulumi's state\n${stderr || shortMessage}`);
    }
    const relayed = await (await loadLoopback()).loopbackEnv(Number(String(port)), token, env, privateDir);
    return await use({ cwd, env: { ...env, ...relayed } });
  } finally {
    relay.kill();
    await relay;
  }
}
