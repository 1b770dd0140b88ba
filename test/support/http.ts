import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export interface Call {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface Reply {
  status?: number;
  headers?: IncomingHttpHeaders;
  body?: string | Buffer;
}

/** `cut` closes the connection, `hang` never answers, and `stall` stops in the middle of a body. */
export type Answer = Reply | "cut" | "hang" | "stall";

/** A server on loopback that lasts as long as the test. It records each call, and counts connections. */
export async function serve(answer: (call: Call) => Answer | Promise<Answer>) {
  const seen = { calls: [] as Call[], connections: 0 };
  const server = createServer(async (incoming, response) => {
    const call = {
      method: incoming.method!,
      url: incoming.url!,
      headers: incoming.headers,
      body: await buffer(incoming),
    };
    seen.calls.push(call);
    const reply = await answer(call);
    if (reply === "cut") response.destroy();
    else if (reply === "stall") response.writeHead(200, { "content-length": 100 }).write("half");
    else if (reply !== "hang") response.writeHead(reply.status ?? 200, reply.headers).end(reply.body);
  });
  server.on("connection", () => seen.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(seen, { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
}

/** Passes a call on to another server, which makes `serve` a proxy. */
export async function forward({ method, url, headers, body }: Call, target: string): Promise<Reply & { body: Buffer }> {
  const [response] = await once(request(target + url, { method, headers, agent: false }).end(body), "response");
  const { connection, "content-length": length, "transfer-encoding": encoding, ...kept } = response.headers;
  return { status: response.statusCode, headers: kept, body: await buffer(response) };
}

/** An error as S3 sends it. */
export function s3Error(status: number, code: string, headers: IncomingHttpHeaders = {}): Reply {
  return { status, headers, body: `<Error><Code>${code}</Code><Message>${code}</Message></Error>` };
}
