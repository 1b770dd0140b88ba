import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { createInterface } from "node:readline";
import { afterAll } from "vitest";
import type { S3Backend } from "../../src/core/backend.ts";
import { type Diagnostic, Failure } from "../../src/core/diagnostics.ts";
import { createIdentities } from "../../src/host/aws/identities.ts";
import type { Identity } from "../../src/host/aws/identity.ts";
import type { Env } from "../../src/host/runner.ts";
import { labEnv, tempDir } from "./lab.ts";

/** A backend with names of its own, which doesn't exist yet. */
export function newBackend(settings: Partial<S3Backend> = {}): S3Backend {
  const bucket = `state-${randomUUID()}`;
  return { kind: "s3", bucket, lock: "s3", lockTable: `${bucket}-locks`, ...settings };
}

/** The caller, with no `aws` settings. */
export function callerIn(env: Env): Identity {
  return createIdentities(env).get({}, "write");
}

/** The one diagnostic that some work fails with. */
export async function problemOf(work: Promise<unknown>): Promise<Diagnostic> {
  const thrown = await work.then(
    () => new Error("expected a failure"),
    (error) => error,
  );
  if (thrown instanceof Failure && thrown.diagnostics.length === 1) return thrown.diagnostics[0]!;
  throw thrown;
}

const stops: (() => Promise<unknown>)[] = [];
afterAll(() => Promise.all(stops.map((stop) => stop())));

/** A MinIO that stops with the test file. Its keys are those of `env`. */
export async function minio(): Promise<{ endpoint: string; env: Env }> {
  const keys = { AWS_ACCESS_KEY_ID: "testing", AWS_SECRET_ACCESS_KEY: "testing-secret" };
  const env = labEnv({
    MINIO_ROOT_USER: keys.AWS_ACCESS_KEY_ID,
    MINIO_ROOT_PASSWORD: keys.AWS_SECRET_ACCESS_KEY,
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
  });
  const server = spawn("minio", ["server", "--address", `127.0.0.1:${await freePort()}`, tempDir()], { env });
  const closed = once(server, "close");
  stops.push(() => {
    server.kill("SIGKILL");
    return closed;
  });
  const announced = new Promise<string>((resolve) => {
    for (const input of [server.stdout, server.stderr]) {
      createInterface({ input }).on("line", (line) => {
        const endpoint = /^API: (http:\S+)/.exec(line)?.[1];
        if (endpoint) resolve(endpoint);
      });
    }
  });
  const endpoint = await Promise.race([announced, closed.then(() => Promise.reject(new Error("minio ended")))]);
  return { endpoint, env: labEnv(keys) };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
