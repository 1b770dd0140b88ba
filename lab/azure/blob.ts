// Blob Storage is azurite. It checks keys and signatures but has no roles, so those are checked here on the way to it.
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { type Environment, REPOSITORY } from "../environment.ts";
import { freePort, listening, type Server, startServer } from "../server.ts";
import type { Certificate } from "./certificate.ts";
import { type Directory, may } from "./directory.ts";
import { blobRefusal, type Call, type Reply } from "./exchange.ts";
import type { StorageAccount } from "./management.ts";

export interface Azurite extends Server {
  answer(call: Call): Promise<Reply>;
}

export async function startAzurite(env: Environment, certificate: Certificate): Promise<Azurite> {
  const port = await freePort();
  const server = await startServer({
    command: process.execPath,
    args: [
      ...["--require", path.join(REPOSITORY, "lab/azure/azurite/preload.cjs")],
      path.join(REPOSITORY, ".lab/azurite/node_modules/azurite/dist/src/blob/main.js"),
      ...["--blobHost", "127.0.0.1", "--blobPort", String(port), "--inMemoryPersistence", "--silent"],
      ...["--disableTelemetry", "--skipApiVersionCheck", "--oauth", "basic"],
      ...["--cert", certificate.file, "--key", certificate.keyFile],
    ],
    cwd: path.join(REPOSITORY, ".lab/azurite"),
    env,
    ready: () => listening(port),
  });
  const agent = new Agent({ keepAlive: true, ca: certificate.cert, timeout: 2000 });
  return {
    ...server,
    async answer({ method, url, headers, body }) {
      const sent = request({ host: "127.0.0.1", port, path: url.pathname + url.search, method, headers, agent });
      const [response] = (await once(sent.end(body), "response")) as [IncomingMessage];
      const { connection, "keep-alive": _, "transfer-encoding": encoding, ...kept } = response.headers;
      return { status: response.statusCode ?? 0, headers: kept, body: await buffer(response) };
    },
  };
}

/** Undefined where the request may go on to azurite. */
export function refuseBlobCall(call: Call, account: StorageAccount, directory: Directory): Reply | undefined {
  if (!call.headers.authorization?.startsWith("Bearer ")) {
    if (account.properties.allowSharedKeyAccess !== false) return undefined;
    const text = "Key based authentication is not permitted on this storage account.";
    return blobRefusal(403, "KeyBasedAuthenticationNotPermitted", text);
  }
  const caller = directory.bearerOf(call, "https://storage.azure.com");
  if (!caller) return blobRefusal(401, "InvalidAuthenticationInfo", "Server failed to authenticate the request.");
  const reads = call.method === "GET" || call.method === "HEAD";
  const { restype, comp } = Object.fromEntries(call.url.searchParams);
  // What concerns a container, and not its blobs, is also open to the roles that manage the account.
  const aboutContainers = (restype === "container") !== (comp === "list");
  const allowed =
    may(caller, reads ? "read-blobs" : "write-blobs", account.id) ||
    (aboutContainers && may(caller, reads ? "see" : "manage", account.id));
  const text = "This request is not authorized to perform this operation using this permission.";
  return allowed ? undefined : blobRefusal(403, "AuthorizationPermissionMismatch", text);
}
