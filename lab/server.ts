import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "./environment.ts";

const START_TIMEOUT_MS = 180_000;
const KEPT_LOG_CHARACTERS = 8_000;

export interface ServerOptions {
  command: string;
  args: string[];
  env: Environment;
  cwd?: string;
  uid?: number;
  gid?: number;
  /** Polled until it gives true. Throwing means "not yet". */
  ready: () => Promise<boolean>;
}

export interface Server {
  pid: number;
  stop: () => Promise<void>;
}

export async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/** A `ready` check: whether something accepts connections on a loopback port. */
export function listening(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Starts a server and waits until it is ready. It never outlives this process, however that ends. */
export async function startServer({ command, args, ready, ...options }: ServerOptions): Promise<Server> {
  // In a process group of its own, so that Ctrl-C at a terminal leaves it up while its clients finish.
  const child = spawn(command, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      log = (log + chunk).slice(-KEPT_LOG_CHARACTERS);
    });
  }
  await once(child, "spawn").catch((cause) => {
    throw new Error(`Could not start ${command}. Run \`node lab/start.js setup\` to install the tools.`, { cause });
  });
  const exited = once(child, "exit");
  killWithParent(child);
  const running = (): boolean => child.exitCode === null && child.signalCode === null;
  // A lab server holds nothing worth a graceful shutdown, and some take a minute over one.
  const stop = async (): Promise<void> => {
    child.kill("SIGKILL");
    await exited;
  };

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (running() && Date.now() < deadline) {
    if (await ready().catch(() => false)) return { pid: child.pid as number, stop };
    await sleep(100);
  }
  const problem = running() ? "did not become ready" : "exited before it was ready";
  await stop();
  throw new Error(`${command} ${problem}:\n${log}`);
}

/** The watchdog's input closes when this process ends, even by SIGKILL, which no exit handler would see. */
function killWithParent(child: ChildProcess): void {
  const watchdog = spawn("/bin/sh", ["-c", 'read -r _; kill -9 "$1"', "watchdog", String(child.pid)], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  child.once("exit", () => watchdog.kill("SIGKILL"));
}
