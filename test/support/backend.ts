import { randomUUID } from "node:crypto";
import { afterAll } from "vitest";
import { freePort, type Server, startServer } from "../../lab/server.ts";
import { aws } from "../../src/clouds/aws/index.ts";
import type { Identities } from "../../src/clouds/cloud.ts";
import { connectClouds } from "../../src/clouds/identities.ts";
import type { BackendConfig, BackendPart } from "../../src/core/backend.ts";
import { type Diagnostic, Failure } from "../../src/core/diagnostics.ts";
import type { Env } from "../../src/host/runner.ts";
import { openStore } from "../../src/state/registry.ts";
import type { S3Config } from "../../src/state/s3/services.ts";
import { labEnv, tempDir } from "./lab.ts";

/** A backend with names of its own, which doesn't exist yet. */
export function newBackend(settings: Partial<S3Config> = {}): S3Config {
  const bucket = `state-${randomUUID()}`;
  return { kind: "s3", bucket, lock: "s3", lockTable: `${bucket}-locks`, ...settings };
}

/** The caller, with no settings for any cloud. */
export function callerIn(env: Env): Identities {
  return connectClouds(env)({}, "write");
}

export const awsCaller = (env: Env) => callerIn(env).in(aws);
export const storeAt = (config: BackendConfig, env: Env) => openStore(config, callerIn(env), env);

export async function createParts(config: BackendConfig, env: Env, created = (_: BackendPart) => {}): Promise<void> {
  await storeAt(config, env).provisioner?.create(created);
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
