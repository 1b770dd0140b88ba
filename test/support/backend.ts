import { randomUUID } from "node:crypto";
import { afterAll } from "vitest";
import { freePort, type Server, startServer } from "../../lab/server.ts";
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

const servers: Server[] = [];
afterAll(() => Promise.all(servers.map((server) => server.stop())));

/** A MinIO that stops with the test file. Its keys are those of `env`. */
export async function minio(): Promise<{ endpoint: string; env: Env }> {
  const [user, password] = ["testing", "testing-secret"];
  const address = `127.0.0.1:${await freePort()}`;
  const endpoint = `http://${address}`;
  const server = await startServer({
    command: "minio",
    args: ["server", "--address", address, tempDir()],
    env: labEnv({ MINIO_ROOT_USER: user, MINIO_ROOT_PASSWORD: password, MINIO_BROWSER: "off", MINIO_UPDATE: "off" }),
    ready: () =>
      fetch(`${endpoint}/minio/health/cluster`).then(
        ({ ok }) => ok,
        () => false,
      ),
  });
  servers.push(server);
  return { endpoint, env: labEnv({ AWS_ACCESS_KEY_ID: user, AWS_SECRET_ACCESS_KEY: password }) };
}
