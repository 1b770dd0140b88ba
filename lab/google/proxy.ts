import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Server } from "node:http";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import path from "node:path";
import type { Environment } from "../environment.ts";

const NAMES = "DNS:*.googleapis.com,DNS:*.europe-west1.rep.googleapis.com";

/**
 * Makes `server` an HTTPS proxy as well, which answers for Google's own host names by itself and forwards nothing.
 * Some clients take no other endpoint. Returns the variables with which a new process trusts the certificate in `dir`.
 */
export function answerAsProxy(
  server: Server,
  dir: string,
  env: Environment,
  handle: (request: Http2ServerRequest, response: Http2ServerResponse) => void,
): Environment {
  const [key, cert] = [path.join(dir, "google-key.pem"), path.join(dir, "google-certificate.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=lab".split(" ");
  execFileSync("openssl", [...request, "-addext", `subjectAltName=${NAMES}`, "-keyout", key, "-out", cert], {
    env,
    stdio: "pipe",
  });
  const secure = createSecureServer({ key: readFileSync(key), cert: readFileSync(cert), allowHTTP1: true }, handle);
  server.on("connect", ({ url }, socket) => {
    socket.on("error", () => {});
    if (!url?.endsWith(".googleapis.com:443")) socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    else socket.write("HTTP/1.1 200 Connection established\r\n\r\n", () => secure.emit("connection", socket));
  });
  return { SSL_CERT_FILE: cert, NODE_EXTRA_CA_CERTS: cert };
}
