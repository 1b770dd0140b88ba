import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from "node:http2";
import { createConnection } from "node:net";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import type { CommandPlace } from "../../contract/index.ts";
import { framed, headersFor, type Reply, SESSION_OPTIONS, send, widenWindow } from "./grpc.ts";
import type { Protocol } from "./schema.ts";

export const COOKIE = "TF_PLUGIN_MAGIC_COOKIE";
const HANDSHAKE = {
  [COOKIE]: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
  PLUGIN_PROTOCOL_VERSIONS: "5,6",
};
/** The tool's own limits. */
const START_MS = 60_000;
const SHUTDOWN_MS = 2000;

/** Reads a process group's id, and kills that group when its input ends. That happens however we end. */
const WATCHDOG = 'read group && read _; kill -KILL "-$group"';

interface Link {
  readonly protocol: Protocol;
  readonly session: ClientHttp2Session;
}

/** A provider that we have started as the tool would. Its socket has no TLS, so `socketDir` must be private. */
export class ProviderProcess {
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;
  readonly #ready: Promise<Link>;
  #link?: Link;

  constructor(
    executable: string,
    readonly place: CommandPlace,
    socketDir: string,
  ) {
    const { cwd, env } = place;
    const watchdog = spawn("/bin/sh", ["-c", WATCHDOG], {
      env: {},
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    for (const part of [watchdog, watchdog.stdin]) part.on("error", () => this.kill());
    // The provider's log is dropped, as the tool drops it unless `TF_LOG` is set.
    this.#child = spawn(executable, {
      cwd,
      env: { ...env, ...HANDSHAKE, PLUGIN_UNIX_SOCKET_DIR: socketDir },
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    if (this.#child.pid !== undefined) watchdog.stdin.write(`${this.#child.pid}\n`);
    this.#ended = once(this.#child, "exit")
      .catch(() => {})
      .finally(() => watchdog.stdin.end());
    this.#ready = this.#connect();
    this.#ready.catch(() => {});
  }

  async protocol(): Promise<Protocol> {
    return (await this.#ready).protocol;
  }

  async call(headers: IncomingHttpHeaders, body: Buffer = framed(), signal?: AbortSignal): Promise<Reply> {
    return send((await this.#ready).session, headers, body, signal);
  }

  /** Asks it to end, and kills it if it doesn't. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.kill(), this.#link ? SHUTDOWN_MS : 0);
    this.call(headersFor("/plugin.GRPCController/Shutdown")).catch(() => {});
    await this.#ended;
    clearTimeout(timer);
    this.#link?.session.destroy();
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }

  async #connect(): Promise<Link> {
    const lines = createInterface({ input: this.#child.stdout as Readable });
    const timer = setTimeout(() => this.kill(), START_MS);
    const [line = ""] = await Promise.race([once(lines, "line"), this.#ended.then(() => [])]);
    clearTimeout(timer);
    const [, protocol, path] = /^1\|([56])\|unix\|([^|]+)\|grpc\b/.exec(line) ?? [];
    if (path === undefined) throw new Error("the provider did not start");

    const session = connect("http://provider", { ...SESSION_OPTIONS, createConnection: () => createConnection(path) });
    // Each call reports a lost connection itself.
    session.on("error", () => {}).once("connect", () => widenWindow(session));
    // A provider's prints go into this stream, and block once its pipe is full.
    const printed = session.request(headersFor("/plugin.GRPCStdio/StreamStdio"));
    printed.on("error", () => {}).resume();
    printed.end(framed());
    this.#link = { protocol: Number(protocol) as Protocol, session };
    return this.#link;
  }
}
