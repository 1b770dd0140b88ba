import type { ClientHttp2Session, IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from "node:http2";

/** The answer to one call. Messages stay encoded, so the relay needs no generated code. */
export interface Reply {
  /** Its messages, each in a frame. */
  readonly body: Buffer;
  /** The `grpc-` trailers. */
  readonly status: OutgoingHttpHeaders;
}

export const OK = "0";
export const UNIMPLEMENTED = "12";
export const UNAVAILABLE = "14";

/** One byte says whether the message is compressed, and four give its length. */
const FRAME_HEAD = 5;
const CONTENT_TYPE = "application/grpc";
const WINDOW_BYTES = 2 ** 24;

/** Node's defaults suit small web requests, and a message here can hold megabytes. The memory limit is in MB. */
export const SESSION_OPTIONS = { maxSessionMemory: 4096, settings: { initialWindowSize: WINDOW_BYTES } };

export function widenWindow(session: Pick<ClientHttp2Session, "setLocalWindowSize">): void {
  session.setLocalWindowSize(WINDOW_BYTES);
}

export function framed(message: Uint8Array = Buffer.of()): Buffer {
  const head = Buffer.alloc(FRAME_HEAD);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

export function messageOf({ body }: Reply): Buffer {
  return body.subarray(FRAME_HEAD);
}

export function replyOf(code: string, message?: Uint8Array): Reply {
  return { body: message ? framed(message) : Buffer.of(), status: { "grpc-status": code } };
}

export function codeOf({ status }: Reply): string {
  return String(status["grpc-status"]);
}

export function headersFor(method: string): IncomingHttpHeaders {
  return { ":method": "POST", ":path": method, "content-type": CONTENT_TYPE, te: "trailers" };
}

/** Makes a call. It is an error only if no status comes back. */
export function send(
  session: ClientHttp2Session,
  headers: IncomingHttpHeaders,
  body: Buffer,
  signal?: AbortSignal,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const status: OutgoingHttpHeaders = {};
    // An answer with no message has its status in the headers.
    const keepStatus = (found: IncomingHttpHeaders): void => {
      for (const [name, value] of Object.entries(found)) if (/^grpc-(status|message)/.test(name)) status[name] = value;
    };
    const end = (cause?: Error): void => {
      if ("grpc-status" in status) resolve({ body: Buffer.concat(chunks), status });
      else reject(cause ?? new Error("the provider did not answer"));
    };
    session
      .request(headers, { signal })
      .on("response", keepStatus)
      .on("trailers", keepStatus)
      .on("data", (chunk: Buffer) => chunks.push(chunk))
      .on("error", end)
      .on("close", end)
      .end(body);
  });
}

export function answer(stream: ServerHttp2Stream, { body, status }: Reply): void {
  if (stream.closed || stream.destroyed) return;
  stream.respond({ ":status": 200, "content-type": CONTENT_TYPE }, { waitForTrailers: true });
  stream.once("wantTrailers", () => stream.sendTrailers(status)).end(body);
}
