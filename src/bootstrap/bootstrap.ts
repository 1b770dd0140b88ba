import type { BackendPart, S3Backend } from "../core/backend.ts";
import { gather } from "../core/diagnostics.ts";
import { type BackendServices, backendServices } from "../host/aws/backend-services.ts";
import type { Identity } from "../host/aws/identity.ts";
import type { Env } from "../host/runner.ts";
import { type BucketStatus, bucketStatus, createBucket, hardenBucket } from "./bucket.ts";
import { inOrder } from "./in-order.ts";
import { createKey, existingKey } from "./key.ts";
import { createTable, tableReady } from "./table.ts";

export interface Survey {
  readonly bucket: BucketStatus;
  readonly keyArn?: string;
  readonly missing: BackendPart[];
}

/** Only reads. A bucket whose bootstrap was cut off counts as missing. */
export async function missingParts(backend: S3Backend, identity: Identity, env: Env): Promise<BackendPart[]> {
  return (await survey(backendServices(backend, identity, env))).missing;
}

/** Creates what is missing, and leaves the rest as it is. Safe beside other runs, and after one that was cut off. */
export async function createParts(
  backend: S3Backend,
  identity: Identity,
  env: Env,
  created: (part: BackendPart) => void,
  repository?: string,
): Promise<void> {
  const services = backendServices(backend, identity, env);
  const found = await survey(services);
  const [bucket, table, key] = ["bucket", "lock-table", "kms-key"].map((kind) =>
    found.missing.find((part) => part.kind === kind),
  );
  const bucketAndKey = async (): Promise<void> => {
    if (found.bucket === "missing") await createBucket(services);
    const keyArn = key ? await createKey(services, key.name) : found.keyArn;
    if (key) created(key);
    if (bucket) await hardenBucket(services, keyArn, repository).then(() => created(bucket));
  };
  await gather([bucketAndKey(), table && createTable(services).then(() => created(table))]);
}

export async function survey(services: BackendServices): Promise<Survey> {
  const { bucket: name, lock, lockTable, kmsKey } = services.backend;
  const region = await services.region();
  const [bucket, table, keyArn] = await inOrder([
    bucketStatus(services),
    lock === "s3" || tableReady(services),
    kmsKey === undefined ? undefined : existingKey(services, kmsKey),
  ]);
  const missing: BackendPart[] = [];
  if (bucket !== "ready") missing.push({ kind: "bucket", name, region });
  if (!table) missing.push({ kind: "lock-table", name: lockTable, region });
  if (kmsKey !== undefined && keyArn === undefined) missing.push({ kind: "kms-key", name: kmsKey, region });
  return { bucket, keyArn, missing };
}
