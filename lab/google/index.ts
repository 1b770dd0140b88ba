import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import type { Environment } from "../environment.ts";
import { type Call, Refusal, type Reply, type Route } from "./api.ts";
import { Buckets } from "./buckets.ts";
import { answerGrpc } from "./grpc.ts";
import { Kms } from "./kms.ts";
import { Objects } from "./objects.ts";
import { answerAsProxy } from "./proxy.ts";
import { SecretManager } from "./secret-manager.ts";
import { SignIn } from "./sign-in.ts";

/** Who the credentials in `env` belong to. */
export const CALLER = "lab-user";

const PROVIDER = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/lab/providers/lab";

export interface Google {
  /** Every service answers here, over plain HTTP. */
  readonly endpoint: string;
  /** To lay over the lab's environment: credentials, and each service's endpoint. */
  readonly env: Environment;
  /**
   * To lay over the lab's environment in place of `env`. Clients then use Google's own addresses, and HTTPS_PROXY
   * leads them here. The tools reach Cloud KMS in no other way. Only a new process trusts the certificate.
   */
  behindProxy(labEnv: Environment): Environment;
  readonly signIn: SignIn;
  readonly buckets: Buckets;
  readonly objects: Objects;
  readonly secrets: SecretManager;
  readonly kms: Kms;
  stop(): Promise<void>;
}

/** The variables that point stackctl and the tools at the stand-ins, or at a proxy in front of them. */
export function googleEndpoints(endpoint: string): Environment {
  const services = ["IAM_CREDENTIALS", "RESOURCE_MANAGER", "SECRET_MANAGER", "KMS"];
  return {
    GOOGLE_STORAGE_CUSTOM_ENDPOINT: `${endpoint}/storage/v1/`,
    ...Object.fromEntries(services.map((name) => [`GOOGLE_${name}_CUSTOM_ENDPOINT`, `${endpoint}/v1/`])),
  };
}

/** Starts the stand-ins for Google Cloud inside this process, on a free loopback port. They keep all in memory. */
export async function startGoogle(): Promise<Google> {
  const [signIn, secrets, kms] = [new SignIn(), new SecretManager(), new Kms()];
  const buckets = new Buckets(kms);
  const objects = new Objects(buckets);
  const routes = [signIn, secrets, kms, buckets, objects].flatMap((service) => service.routes);

  async function handle(
    request: IncomingMessage | Http2ServerRequest,
    response: ServerResponse | Http2ServerResponse,
  ): Promise<void> {
    const { method, headers } = request;
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://localhost");
    const body = await buffer(request).catch(() => undefined);
    if (body === undefined) return;
    const call: Call = { query, headers, body, authorise: (...use) => signIn.authorise(headers.authorization, ...use) };
    if (headers["content-type"]?.startsWith("application/grpc")) {
      const answer = answerGrpc(kms, pathname, call);
      response.setHeader("content-type", "application/grpc");
      response.addTrailers(answer.trailers);
      response.end(answer.body);
      return;
    }
    const reply = replyTo(`${method} ${pathname}`, call, routes);
    const bytes = Buffer.isBuffer(reply.body) ? reply.body : Buffer.from(JSON.stringify(reply.body) ?? "");
    const usual = { "content-type": "application/json; charset=UTF-8", "content-length": bytes.length };
    (response as ServerResponse).writeHead(reply.status ?? 200, { ...usual, ...reply.headers }).end(bytes);
  }

  const server = createServer({ keepAliveTimeout: 0 }, handle);
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const credentials = { GOOGLE_CREDENTIALS: JSON.stringify(federatedCredentials(endpoint)) };
  let trust: Environment | undefined;
  return {
    endpoint,
    env: { ...credentials, ...googleEndpoints(endpoint) },
    behindProxy(labEnv) {
      trust ??= answerAsProxy(server, String(labEnv.TMPDIR), labEnv, handle);
      return { ...credentials, ...trust, HTTPS_PROXY: endpoint };
    },
    signIn,
    buckets,
    objects,
    secrets,
    kms,
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), "close");
    },
  };
}

function replyTo(request: string, call: Call, routes: readonly Route[]): Reply {
  try {
    for (const [pattern, answer] of routes) {
      const groups = pattern.exec(request)?.slice(1);
      if (groups) return answer(call, ...groups.map(decodeURIComponent));
    }
    throw new Refusal(501, "notImplemented", `The lab does not answer ${request}.`);
  } catch (thrown) {
    if (thrown instanceof Refusal) return thrown.reply;
    throw thrown;
  }
}

/** This is the one kind of credentials in which every client lets the file say where to sign in. */
function federatedCredentials(endpoint: string): object {
  return {
    type: "external_account",
    audience: PROVIDER,
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: `${endpoint}/v1/token`,
    credential_source: {
      url: `${endpoint}/-/id-token?${new URLSearchParams({ sub: CALLER, audience: `https:${PROVIDER}` })}`,
      headers: { Authorization: "Bearer testing" },
      format: { type: "json", subject_token_field_name: "value" },
    },
  };
}
