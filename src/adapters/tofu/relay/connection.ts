import type { IncomingHttpHeaders } from "node:http2";
import { isDeepStrictEqual } from "node:util";
import type { CommandPlace } from "../../contract/index.ts";
import { OK, type Reply, replyOf } from "./grpc.ts";
import type { ProviderProcess } from "./provider-process.ts";

/** The tool never says that it has done with a connection. */
const IDLE_MS = 1000;
const CONFIGURE = /\/Configure(Provider)?$/;
const VALIDATE_BLOCK = /\/Validate(Resource|Data|Ephemeral)\w+$/;
const STOP = /\/Stop(Provider)?$/;

/**
 * The tool opens a connection wherever it would have started a process, so each has a process of its own. In a shared
 * one the last configuration would win, and the plan would be for the wrong region.
 *
 * A provider that was never configured holds nothing. So an idle connection can lose such a process, and get another
 * if it calls again.
 */
export class Connection {
  #provider?: ProviderProcess;
  #configured = false;
  /** A connection that plans is configured before it validates any block. */
  #onlyValidates = false;
  #calls = 0;
  #idle?: NodeJS.Timeout;

  constructor(private readonly provide: () => ProviderProcess) {}

  async call(headers: IncomingHttpHeaders, body: Buffer, signal: AbortSignal): Promise<Reply> {
    const method = headers[":path"] ?? "";
    if (this.#provider === undefined && STOP.test(method)) return replyOf(OK, Buffer.of());
    clearTimeout(this.#idle);
    this.#provider ??= this.provide();
    this.#configured ||= CONFIGURE.test(method);
    this.#onlyValidates = !this.#configured && (this.#onlyValidates || VALIDATE_BLOCK.test(method));
    this.#calls++;
    return this.#provider.call(headers, body, signal).finally(() => {
      if (--this.#calls > 0 || this.#configured) return;
      this.#idle = setTimeout(() => void this.#letGo()?.stop(), IDLE_MS).unref();
    });
  }

  /** Its process, if that has only validated, is idle, and was started in this place. */
  giveUp(place: CommandPlace): ProviderProcess | undefined {
    const isSpare = this.#onlyValidates && this.#calls === 0 && isDeepStrictEqual(this.#provider?.place, place);
    return isSpare ? this.#letGo() : undefined;
  }

  #letGo(): ProviderProcess | undefined {
    const provider = this.#provider;
    this.#provider = undefined;
    return provider;
  }
}
