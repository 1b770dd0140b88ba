import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import path from "node:path";
import type { Environment } from "../environment.ts";

export interface Certificate {
  readonly file: string;
  readonly keyFile: string;
  readonly cert: Buffer;
  readonly key: Buffer;
}

/** Makes a self-signed certificate for loopback and for these names. */
export function makeCertificate(env: Environment, names: readonly string[]): Certificate {
  const dir = mkdtempSync(path.join(env.TMPDIR as string, "azure-"));
  const [file, keyFile] = [path.join(dir, "cert.pem"), path.join(dir, "key.pem")];
  const subjects = ["IP:127.0.0.1", ...names.map((name) => `DNS:${name}`)].join(",");
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 7 -subj /CN=lab".split(" ");
  const args = [...request, "-addext", `subjectAltName=${subjects}`, "-out", file, "-keyout", keyFile];
  execFileSync("openssl", args, { env, stdio: "pipe" });
  return { file, keyFile, cert: readFileSync(file), key: readFileSync(keyFile) };
}
