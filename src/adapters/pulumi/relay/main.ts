// The relay's process. It reads its request from one line of standard input, and prints the port that it listens on.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { connectClouds } from "../../../clouds/identities.ts";
import { isRunning } from "../../../host/machine.ts";
import { loadLoopback } from "../../../state/registry.ts";
import { backendAt } from "../backend.ts";
import { sealingBackend } from "./sealing-backend.ts";
import type { RelayRequest } from "./start.ts";

/** How long a Pulumi that has just started, or that holds no lock, may take to ask for something. */
const GRACE_MS = 10_000;

async function main(): Promise<void> {
  // Pulumi saves its state after an interrupt, and needs the relay for that.
  for (const signal of ["SIGINT", "SIGHUP"]) process.on(signal, () => {});
  const input = createInterface({ input: process.stdin });
  const orphaned = once(input, "close");
  const [line] = await once(input, "line");
  const { url, token, reads, name, secrets, keys }: RelayRequest = JSON.parse(line);

  const { env } = process;
  const backend = backendAt(url, connectClouds(env)({}, "write"), { env, projectRoot: process.cwd() });
  const dataKeys = new Map(keys.map(([keyName, key]) => [keyName, Buffer.from(key, "base64")]));
  const objects = sealingBackend(backend, { name, secrets, keys: dataKeys }, reads);
  const lockers = new Set<number>();
  const write: typeof objects.write = (key, body) => {
    if (key.startsWith("locks/")) lockers.add(JSON.parse(body.toString()).pid);
    return objects.write(key, body);
  };
  const server = (await loadLoopback()).createLoopback({ ...objects, write }, token);
  await once(server.listen(0, "127.0.0.1"), "listening");
  process.stdout.write(`${(server.address() as AddressInfo).port}\n`);

  // stackctl ends the relay itself. If stackctl is killed, Pulumi goes on, and so must the relay.
  await orphaned;
  const timer = setTimeout(() => ([...lockers].some(isRunning) ? timer.refresh() : process.exit()), GRACE_MS);
  server.on("request", () => timer.refresh());
}

void main();
