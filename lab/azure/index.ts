import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { type Environment, REPOSITORY } from "../environment.ts";
import { type Azurite, refuseBlobCall, startAzurite } from "./blob.ts";
import { makeCertificate } from "./certificate.ts";
import { Directory, type Principal, SUBSCRIPTION, TENANT, TENANT_ID } from "./directory.ts";
import { blobRefusal, type Call, type Reply } from "./exchange.ts";
import { KeyVaults } from "./key-vault.ts";
import { Management, STORAGE_SUFFIX, VAULT_SUFFIX } from "./management.ts";
import { idToken, signIn } from "./sign-in.ts";

export { SUBSCRIPTION, TENANT };

/** Every answer of Azure's has one. */
const REQUEST_ID = { "x-ms-request-id": "lab" };

/** `cut` closes the connection, `hang` never answers, and `stall` stops in the middle of a body. */
export type Answer = Reply | "cut" | "hang" | "stall";

export interface Azure {
  /** To lay over the lab's environment. It leads every client here, signed in as `deployer` through OIDC. */
  readonly env: Environment;
  /** An owner of the subscription. Like a real one, it has no role on any blobs. */
  readonly deployer: Principal;
  /** May read the subscription and its blobs. */
  readonly planner: Principal;
  readonly directory: Directory;
  readonly management: Management;
  readonly vaults: KeyVaults;
  /** Every request so far. */
  readonly calls: Call[];
  /** The hosts outside the lab that a client asked the proxy for. It refuses them. */
  readonly strays: string[];
  /** Stands between the clients and the stand-ins, to bring in faults. */
  intercept?: (call: Call, answer: () => Promise<Reply>) => Answer | Promise<Answer>;
  /** Variables that replace the OIDC token by a login of the Azure CLI, with the lab's `az` on PATH. */
  cliLogin(principal: Principal): Environment;
  /** Variables that replace it by what GitHub Actions gives a job. */
  githubLogin(): Environment;
  stop(): Promise<void>;
}

/** Starts the stand-ins for sign-in, Resource Manager and Key Vault in this process, and azurite once it is needed. */
export async function startAzure(env: Environment): Promise<Azure> {
  const certificate = makeCertificate(env, [`*.blob.${STORAGE_SUFFIX}`, `*.${VAULT_SUFFIX}`]);
  let azurite: Promise<Azurite> | undefined;
  const directory = new Directory();
  const management = new Management(directory);
  const vaults = new KeyVaults(directory);
  const accountAt = (host: string) => management.accounts.get(host.replace(`.blob.${STORAGE_SUFFIX}`, ""));

  async function answer(call: Call): Promise<Reply> {
    const { hostname } = call.url;
    if (hostname === "127.0.0.1") return signIn(call, directory) ?? management.answer(call);
    if (hostname.endsWith(VAULT_SUFFIX)) return vaults.answer(call, origin);
    const account = accountAt(hostname);
    if (!account) return blobRefusal(400, "InvalidUri", "The account has been deleted.");
    azurite ??= startAzurite(env, certificate);
    return refuseBlobCall(call, account, directory) ?? (await azurite).answer(call);
  }

  const serve: RequestListener = async (request, response) => {
    try {
      const { method = "", headers } = request;
      const url = new URL(`https://${headers.host}${request.url}`);
      const call = { method, url, headers, body: await buffer(request), caller: directory.bearerOf(request)?.name };
      azure.calls.push(call);
      const reply = await (azure.intercept ? azure.intercept(call, () => answer(call)) : answer(call));
      if (reply === "cut") response.destroy();
      else if (reply === "stall") response.writeHead(200, { "content-length": 100, etag: '"0"' }).write("half");
      else if (reply !== "hang") response.writeHead(reply.status, { ...REQUEST_ID, ...reply.headers }).end(reply.body);
    } catch (thrown) {
      response.writeHead(500).end(String(thrown));
    }
  };
  const front = createHttpsServer({ cert: certificate.cert, key: certificate.key }, serve);

  // The tools build an account's address from its name, so this proxy does the work of DNS. What runs on the machine
  // itself, such as the source of a managed identity's tokens, is plain HTTP and is served here too.
  const tunnels = new Set<Socket>();
  const proxy = createHttpServer(serve).on("connect", ({ url = "" }, socket: Socket) => {
    const host = url.replace(/:443$/, "");
    tunnels.add(socket.on("error", () => {}).on("close", () => tunnels.delete(socket)));
    if (!host.endsWith(`.${STORAGE_SUFFIX}`)) azure.strays.push(host);
    if (!accountAt(host) && !vaults.has(host)) return void socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    front.emit("connection", socket);
  });
  const [host, local] = [await listen(front), `http://${await listen(proxy)}`];
  const origin = `https://${host}`;

  const deployer = directory.add("deployer", "Owner", "Key Vault Secrets User", "Key Vault Crypto User");
  const planner = directory.add(
    "planner",
    ...(["Reader", "Storage Blob Data Reader", "Key Vault Secrets User", "Key Vault Crypto User"] as const),
  );
  const azure: Azure = {
    env: {
      HTTPS_PROXY: local,
      SSL_CERT_FILE: certificate.file,
      NODE_EXTRA_CA_CERTS: certificate.file,
      ARM_METADATA_HOST: host,
      ARM_METADATA_HOSTNAME: host,
      AZURE_AUTHORITY_HOST: origin,
      // OpenTofu warns of any value here, and ARM_USE_MSI already keeps the tools from looking for a managed identity.
      ARM_MSI_ENDPOINT: "",
      ARM_SUBSCRIPTION_ID: SUBSCRIPTION,
      ARM_TENANT_ID: TENANT,
      ARM_CLIENT_ID: deployer.clientId,
      ARM_USE_OIDC: "true",
      ARM_OIDC_TOKEN: idToken(7 * 24 * 3600),
    },
    deployer,
    planner,
    directory,
    management,
    vaults,
    calls: [],
    strays: [],
    cliLogin: ({ name, clientId }) => ({
      PATH: [path.join(REPOSITORY, "lab/azure/bin"), env.PATH].join(path.delimiter),
      LAB_AZ: JSON.stringify({ url: `${local}/machine/token`, name, clientId, id: SUBSCRIPTION, tenantId: TENANT_ID }),
      ARM_USE_CLI: "true",
      ARM_USE_OIDC: "",
      ARM_OIDC_TOKEN: "",
      ARM_CLIENT_ID: "",
      ARM_TENANT_ID: "",
    }),
    githubLogin: () => ({
      ACTIONS_ID_TOKEN_REQUEST_URL: `${local}/ci/id-token?api-version=2.0`,
      ACTIONS_ID_TOKEN_REQUEST_TOKEN: "github-request-token",
      ARM_USE_OIDC: "",
      ARM_OIDC_TOKEN: "",
      ARM_CLIENT_ID: "",
    }),
    async stop() {
      for (const socket of tunnels) socket.destroy();
      for (const server of [front, proxy]) server.close().closeAllConnections();
      await (await azurite)?.stop();
    },
  };
  return azure;
}

async function listen(server: Server): Promise<string> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
