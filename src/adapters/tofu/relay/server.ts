import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import { buffer } from "node:stream/consumers";
import { answer, OK, type Reply, replyOf, SESSION_OPTIONS, UNAVAILABLE, UNIMPLEMENTED, widenWindow } from "./grpc.ts";
import type { ProviderProcess } from "./provider-process.ts";
import type { CachedSchema } from "./schema-cache.ts";

/** The tool never says that it has done with a connection, such as one that it only validated through. */
const IDLE_MS = 1000;
const CONFIGURE = /\/Configure(Provider)?$/;
const STOP = /\/Stop(Provider)?$/;

export interface Relayed {
  readonly schema: CachedSchema;
  /** The types to leave in the schema. */
  readonly types: ReadonlySet<string>;
  startProvider(): ProviderProcess;
  /** Called when a call fails for a reason of the relay's. */
  onFailure(cause: unknown): void;
}

/** Stands in for one provider during one run of the tool. It answers for the schema, and passes on all other calls. */
export class RelayServer {
  readonly #server = createServer(SESSION_OPTIONS);
  readonly #sessions = new Set<ServerHttp2Session>();
  readonly #providers = new Set<ProviderProcess>();
  #closed = false;

  constructor(private readonly relayed: Relayed) {
    this.#server.on("session", (session) => this.#serve(session));
  }

  async listen(socket: string): Promise<void> {
    await once(this.#server.listen(socket), "listening");
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#server.close();
    for (const session of this.#sessions) session.destroy();
    await Promise.all([...this.#providers].map((provider) => provider.stop()));
  }

  #serve(session: ServerHttp2Session): void {
    const connection = new Connection(() => {
      const provider = this.relayed.startProvider();
      this.#providers.add(provider);
      return provider;
    });
    this.#sessions.add(session);
    widenWindow(session);
    // The tool just drops its connections when it ends.
    session.on("error", () => {});
    session.on("stream", async (stream, headers) => {
      stream.on("error", () => {});
      const unavailable = (cause: unknown): Reply => {
        if (!stream.closed) this.relayed.onFailure(cause);
        return replyOf(UNAVAILABLE);
      };
      answer(stream, await this.#reply(connection, stream, headers).catch(unavailable));
    });
  }

  async #reply(connection: Connection, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): Promise<Reply> {
    const method = headers[":path"] ?? "";
    // These concern the process, which the tool leaves to us.
    if (method.startsWith("/plugin.")) return replyOf(UNIMPLEMENTED);
    const body = await buffer(stream);
    if (this.#closed) return replyOf(UNAVAILABLE);
    const cached = this.relayed.schema.replies.get(method);
    if (cached) return cached(this.relayed.types);
    const cancel = new AbortController();
    stream.once("close", () => cancel.abort());
    return connection.call(headers, body, cancel.signal);
  }
}

/**
 * The tool opens a connection wherever it would have started a process, so each gets a process of its own. In a shared
 * one the last configuration would win, and the plan would be for the wrong region.
 */
class Connection {
  #provider?: ProviderProcess;
  #configured = false;
  #calls = 0;
  #idle?: NodeJS.Timeout;

  constructor(private readonly start: () => ProviderProcess) {}

  async call(headers: IncomingHttpHeaders, body: Buffer, signal: AbortSignal): Promise<Reply> {
    const method = headers[":path"] ?? "";
    if (this.#provider === undefined && STOP.test(method)) return replyOf(OK, Buffer.of());
    clearTimeout(this.#idle);
    this.#provider ??= this.start();
    this.#configured ||= CONFIGURE.test(method);
    this.#calls++;
    return this.#provider.call(headers, body, signal).finally(() => {
      if (--this.#calls === 0 && !this.#configured) this.#idle = setTimeout(() => this.#release(), IDLE_MS).unref();
    });
  }

  /** A provider that was never configured holds nothing, so a later call can have a new one. */
  #release(): void {
    void this.#provider?.stop();
    this.#provider = undefined;
  }
}
