import type { AwsIdentity } from "../../clouds/aws/identity.ts";
import { cached } from "../../core/once.ts";
import { onError } from "../../host/expected.ts";
import type { Env } from "../../host/runner.ts";
import type { Neighbours } from "../store.ts";
import { mayBeMadeFor } from "./bucket.ts";
import { type BackendServices, backendServices, type S3Config } from "./services.ts";

/** The most that S3 puts on one page. Asking for a page also makes it name each bucket's region. */
const MOST_BUCKETS = 10_000;

export function neighbours(own: S3Config, identity: AwsIdentity, env: Env): Neighbours<S3Config> {
  // One client serves all the buckets of a region.
  const regions = new Map<string | undefined, BackendServices>();
  const servicesOf = (backend: S3Config): BackendServices => ({
    ...cached(regions, backend.region, () => backendServices(backend, identity, env)),
    backend,
  });
  return {
    async list() {
      const action = { permission: "s3:ListAllMyBuckets", resource: "the account" };
      const page = await servicesOf(own).s3.call(action, (client) => client.listBuckets({ MaxBuckets: MOST_BUCKETS }));
      return (page.Buckets ?? []).map(({ Name: bucket = "", BucketRegion: region = own.region }) => {
        return { ...own, bucket, region, lockTable: own.lockTable.replace(own.bucket, bucket) };
      });
    },
    folders(backend) {
      const { bucket: Bucket } = backend;
      return servicesOf(backend).s3.call(
        { permission: "s3:ListBucket", resource: `s3://${Bucket}` },
        async (client) => {
          const page = await client
            .listObjectsV2({ Bucket, Delimiter: "/" })
            .catch(onError(["NoSuchBucket"], undefined));
          return (page?.CommonPrefixes ?? []).map(({ Prefix = "" }) => Prefix.slice(0, -1));
        },
      );
    },
    mayBeMadeFor: (backend, repositories) => mayBeMadeFor(servicesOf(backend), repositories),
  };
}
