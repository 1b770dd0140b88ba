import { inOrder } from "../../bootstrap/in-order.ts";
import { checkSafeguard, missingWarning } from "../../bootstrap/inspect.ts";
import type { Provisioner } from "../../bootstrap/provisioner.ts";
import type { BackendPart } from "../../core/backend.ts";
import { gather } from "../../core/diagnostics.ts";
import { type BucketStatus, bucketStatus, createBucket, hardenBucket, lacksFeature } from "./bucket.ts";
import { createKey, existingKey } from "./key.ts";
import { safeguardsOf } from "./safeguards.ts";
import type { BackendServices } from "./services.ts";
import { createTable, tableReady } from "./table.ts";

export function provisioner(services: BackendServices): Provisioner {
  return {
    statePart: "bucket",
    missing: async () => (await survey(services)).missing,
    async create(created, repository) {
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
    },
    async inspect() {
      const { bucket, keyArn, missing } = await survey(services);
      const absent = missing.map((part) => missingWarning(part, part.kind === "bucket" && bucket === "unfinished"));
      if (bucket !== "ready") return absent;
      const target = { bucket: services.backend.bucket, region: await services.region(), keyArn };
      const checks = safeguardsOf(services.s3.endpoint).map(({ readPermission: permission, holds, ...guard }) => {
        const look = services.s3.call({ permission, resource: `s3://${target.bucket}` }, (s3) =>
          // A setting that the service doesn't have can't be fixed.
          holds(s3, target).catch((thrown) => lacksFeature(services, thrown) || Promise.reject(thrown)),
        );
        return checkSafeguard(look, guard.code, `the bucket ${target.bucket} ${guard.lack}`, guard.fix(target));
      });
      return [...absent, ...(await Promise.all(checks)).flat()];
    },
  };
}

async function survey(
  services: BackendServices,
): Promise<{ bucket: BucketStatus; keyArn?: string; missing: BackendPart[] }> {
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
