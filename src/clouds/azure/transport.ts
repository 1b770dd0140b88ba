// This file loads the SDKs' HTTP stack, so it is imported on first use.
import type { Agent, IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import {
  createDefaultHttpClient,
  createHttpHeaders,
  createPipelineRequest,
  type HttpClient,
  type HttpMethods,
  RestError,
} from "@azure/core-rest-pipeline";
import { cached } from "../../core/once.ts";
import { proxyAgent } from "../../host/proxy.ts";
import type { Env } from "../../host/runner.ts";

const DEFAULT_TIMEOUT_SECONDS = 30;
/** The slowest upload that is waited for, in bytes per millisecond. */
const SLOWEST_UPLOAD = 50;

const ANY_STATUS = new Set([Number.POSITIVE_INFINITY]);

const client = createDefaultHttpClient();
const agents = new Map<string, Agent | undefined>();
/** By origin, the status with which the proxy last answered a request to connect. */
const tunnels = new Map<string, number>();

function agentFor(origin: string): Agent | undefined {
  const note = ({ statusCode }: { statusCode: number }): unknown => tunnels.set(origin, statusCode);
  return cached(agents, origin, () => proxyAgent(origin)?.on("proxyConnect", note));
}

/** What every client sends through. It gives up on silence, and takes the same proxy as the tools. */
export function httpClient(env: Env): HttpClient {
  const seconds = Number(env.STACKCTL_AZURE_TIMEOUT);
  const silence = (seconds > 0 ? seconds : DEFAULT_TIMEOUT_SECONDS) * 1000;
  return {
    async sendRequest(request) {
      const { origin } = new URL(request.url);
      request.agent = agentFor(origin);
      request.timeout = silence + Number(request.headers.get("content-length") ?? 0) / SLOWEST_UPLOAD;
      // That timeout ends with the headers. So every body is taken as a stream, which can have a timeout of its own.
      const streamed = request.streamResponseStatusCodes;
      request.headers.delete("accept-encoding");
      const response = await client.sendRequest({ ...request, streamResponseStatusCodes: ANY_STATUS });
      const body = response.readableStreamBody as IncomingMessage | undefined;
      body?.setTimeout(silence, () => body.destroy(new RestError("timed out", { code: "ETIMEDOUT" })));
      if (body && !streamed?.has(response.status)) {
        Object.assign(response, { bodyAsText: await text(body), readableStreamBody: undefined });
      }
      // The agent passes on the proxy's refusal to connect as if it were the server's answer, but it has no request id.
      const fromAzure = [...response.headers].some(([name]) => name.toLowerCase().startsWith("x-ms-"));
      if (response.status >= 400 && response.status === tunnels.get(origin) && !fromAzure) {
        throw new RestError(`HTTP ${response.status}`, { code: "ERR_PROXY_TUNNEL" });
      }
      return { ...response, request };
    },
  };
}

export interface JsonRequest {
  readonly method?: HttpMethods;
  readonly url: string;
  readonly body?: object;
}

export interface JsonAnswer<T> {
  /** Undefined while the operation is still going on. */
  readonly body?: T;
  /** Where to ask about such an operation. */
  readonly progress?: string;
}

/** One request to Resource Manager or Key Vault, whose errors have the same form. */
export async function sendJson<T>(
  { method, url, body }: JsonRequest,
  env: Env,
  token?: string,
): Promise<JsonAnswer<T>> {
  const headers = createHttpHeaders({ accept: "application/json", "user-agent": "stackctl" });
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (body) headers.set("content-type", "application/json");
  const request = createPipelineRequest({ method, url, headers, body: body && JSON.stringify(body) });
  const response = await httpClient(env).sendRequest(request);
  const { status: statusCode } = response;
  if (statusCode === 202) return { progress: response.headers.get("location") };
  const answer = parse(response.bodyAsText);
  if (statusCode < 300 && answer) return { body: answer as T };
  const { code, message = "", innererror } = answer?.error ?? {};
  throw new RestError(message, { code: innererror?.code ?? code, statusCode, response });
}

/** The parser's own message could quote a secret. */
function parse(
  text?: string | null,
): { error?: Partial<Error> & { code?: string; innererror?: { code?: string } } } | undefined {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}
