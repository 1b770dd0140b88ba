import type { BucketMetadata } from "@google-cloud/storage";
import { inOrder } from "../../bootstrap/in-order.ts";
import { checkSafeguard, missingWarning } from "../../bootstrap/inspect.ts";
import type { Provisioner } from "../../bootstrap/provisioner.ts";
import type { BackendPart } from "../../core/backend.ts";
import { type Diagnostic, distinct } from "../../core/diagnostics.ts";
import { bucketExists, bucketSettings, createBucket, placeFor } from "./bucket.ts";
import { type KeyStatus, onceKeyIsUsable, StateKey } from "./key.ts";
import type { GcsConfig, Service } from "./service.ts";

interface Survey {
  readonly bucket?: BackendPart;
  readonly key?: BackendPart;
  readonly keyStatus?: KeyStatus;
}

export function provisionerOf(config: GcsConfig, service: Service): Provisioner {
  const stateKey = config.kmsKey === undefined ? undefined : new StateKey(config.kmsKey, service);

  /** The parts that are missing. */
  async function survey(): Promise<Survey> {
    const [exists, keyStatus] = await inOrder([bucketExists(config, service), stateKey?.status()]);
    const lacksKey = stateKey !== undefined && keyStatus !== "ready";
    return {
      bucket: exists ? undefined : { kind: "bucket", name: config.bucket, region: placeFor(config).location },
      key: lacksKey ? { kind: "kms-key", name: stateKey.name, region: stateKey.location } : undefined,
      keyStatus,
    };
  }

  return {
    statePart: "bucket",
    async missing() {
      const { bucket, key } = await survey();
      return [bucket ?? [], key ?? []].flat();
    },
    async create(created, repository) {
      const { bucket, key } = await survey();
      // The key comes first, because Cloud Storage creates no bucket with a key that it can't use.
      if (stateKey && key) {
        const project = bucket
          ? placeFor(config).project
          : (await bucketSettings(config.bucket, service)).projectNumber;
        await stateKey.create(String(project));
        created(key);
      }
      if (bucket === undefined) return;
      const create = (): Promise<void> => createBucket(config, service, repository);
      await (key ? onceKeyIsUsable(create) : create());
      created(bucket);
    },
    async inspect() {
      const { bucket, key, keyStatus } = await survey();
      const ofKey = key ? [missingWarning(key, keyStatus === "unfinished")] : [];
      return bucket ? [missingWarning(bucket), ...ofKey] : [...ofKey, ...(await lackingSafeguards(config, service))];
    },
  };
}

async function lackingSafeguards({ bucket, kmsKey }: GcsConfig, service: Service): Promise<Diagnostic[]> {
  const settings = bucketSettings(bucket, service);
  const check = (
    code: Diagnostic["code"],
    holds: (found: BucketMetadata) => unknown,
    lack: string,
    flag: string,
  ): Promise<Diagnostic[]> => {
    const fix = `gcloud storage buckets update gs://${bucket} ${flag}`;
    return checkSafeguard(settings.then(holds).then(Boolean), code, `the bucket ${bucket} ${lack}`, fix);
  };
  const found = await Promise.all([
    check(
      "bucket-not-versioned",
      ({ versioning }) => versioning?.enabled,
      "keeps no versions, so state that is overwritten or deleted is lost",
      "--versioning",
    ),
    check(
      "bucket-not-private",
      ({ iamConfiguration }) => iamConfiguration?.publicAccessPrevention === "enforced",
      "does not itself prevent public access",
      "--public-access-prevention",
    ),
    check(
      "bucket-not-private",
      ({ iamConfiguration }) => iamConfiguration?.uniformBucketLevelAccess?.enabled,
      "lets each object have an access list of its own",
      "--uniform-bucket-level-access",
    ),
    check(
      "bucket-not-encrypted",
      ({ encryption }) => kmsKey === undefined || encryption?.defaultKmsKeyName === kmsKey,
      "does not use state.kms_key by default, so Pulumi writes its state without that key",
      `--default-encryption-key ${kmsKey}`,
    ),
  ]);
  return distinct(found.flat());
}
