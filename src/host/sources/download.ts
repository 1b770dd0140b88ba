import { get as getHttp, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { get as getHttps } from "node:https";
import { Failure, failure } from "../../core/diagnostics.ts";
import { errorName } from "../expected.ts";
import { proxyAgent } from "../proxy.ts";
import { shownAddress } from "./address.ts";

/** For a download, and for what it unpacks to. */
export const MAX_BYTES = 512 * 2 ** 20;
const SILENCE_MS = 30_000;
const MAX_REDIRECTS = 10;

export interface HttpResponse {
  /** After redirects. */
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export function isLoopback({ hostname }: URL): boolean {
  return /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/.test(hostname);
}

/**
 * The token is sent only to the origin of `start`. Plain http is allowed only on loopback, because modules are code.
 */
export async function download(start: URL, token?: string): Promise<HttpResponse> {
  let url = start;
  for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
    if (url.protocol !== "https:" && !(url.protocol === "http:" && isLoopback(url))) {
      throw failure("invalid-source", `${shownAddress(url.href)} is not an https address`);
    }
    const { status, headers, body } = await request(url, url.origin === start.origin ? token : undefined);
    if (status < 300) return { url, headers, body };
    if (status >= 400 || headers.location === undefined) throw refused(url, status);
    url = new URL(headers.location, url);
  }
  throw failure("source-unavailable", `${shownAddress(start.href)} redirects without end`);
}

export function tooLarge(what: string): Failure {
  return failure("source-too-large", `${what} is larger than ${MAX_BYTES / 2 ** 20} MB`);
}

async function request(url: URL, token: string | undefined): Promise<Omit<HttpResponse, "url"> & { status: number }> {
  const headers = { "user-agent": "stackctl", ...(token && { authorization: `Bearer ${token}` }) };
  const options = { headers, agent: proxyAgent(url.href), timeout: SILENCE_MS };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = (url.protocol === "https:" ? getHttps : getHttp)(url, options, resolve);
      sent.on("error", reject).on("timeout", () => sent.destroy(Object.assign(new Error(), { code: "ETIMEDOUT" })));
    });
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_BYTES) throw tooLarge(shownAddress(url.href));
      chunks.push(chunk);
    }
    return { status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks) };
  } catch (thrown) {
    if (thrown instanceof Failure) throw thrown;
    throw failure("source-unavailable", `no answer from ${shownAddress(url.href)} (${errorName(thrown)})`, {
      hint: "check the address and the network; a private certificate authority goes in NODE_EXTRA_CA_CERTS",
    });
  }
}

function refused(url: URL, status: number): Failure {
  const message = `${shownAddress(url.href)} answered with HTTP ${status}`;
  const variable = `TF_TOKEN_${url.hostname.replaceAll(".", "_").replaceAll("-", "__")}`;
  const token = `a private registry needs a valid token in ${variable}`;
  if (status === 401 || status === 403) return failure("source-denied", message, { hint: token });
  if (status === 404) return failure("source-not-found", message, { hint: `check the address; ${token}` });
  return failure("source-unavailable", message, { hint: "try again in a moment" });
}
