import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import { buffer } from "node:stream/consumers";
import type { CommandPlace } from "../../contract/index.ts";
import { Connection } from "./connection.ts";
import { answer, type Reply, replyOf, SESSION_OPTIONS, UNAVAILABLE, UNIMPLEMENTED, widenWindow } from "./grpc.ts";
import type { ProviderProcess } from "./provider-process.ts";
import type { CachedSchema } from "./schema-cache.ts";

export interface Relayed {
  readonly schema: CachedSchema;
  /** The types to leave in the schema. */
  readonly types: ReadonlySet<string>;
  /** Where the tool that is calling would start a provider. */
  place(): CommandPlace;
  startProvider(place: CommandPlace): ProviderProcess;
  /** Called when a call fails for a reason of the relay's. */
  onFailure(cause: unknown): void;
}

/** Stands in for one provider during one run of the tool. It answers for the schema, and passes on all other calls. */
export class RelayServer {
  readonly #server = createServer(SESSION_OPTIONS);
  readonly #connections = new Map<ServerHttp2Session, Connection>();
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
    for (const session of this.#connections.keys()) session.destroy();
    await Promise.all([...this.#providers].map((provider) => provider.stop()));
  }

  /** The tool validates before it plans. Starting a provider is most of what is left of a small plan. */
  #provide(): ProviderProcess {
    const place = this.relayed.place();
    for (const connection of this.#connections.values()) {
      const spare = connection.giveUp(place);
      if (spare) return spare;
    }
    const provider = this.relayed.startProvider(place);
    this.#providers.add(provider);
    return provider;
  }

  #serve(session: ServerHttp2Session): void {
    const connection = new Connection(() => this.#provide());
    this.#connections.set(session, connection);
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
