import type { S3Backend } from "../core/backend.ts";
import { cached } from "../core/once.ts";
import { type BackendServices, backendServices } from "../host/aws/backend-services.ts";
import type { Identity } from "../host/aws/identity.ts";
import { onError } from "../host/expected.ts";
import type { Env } from "../host/runner.ts";
import { mayBeMadeFor } from "./bucket.ts";

/** The most that S3 puts on one page. Asking for a page also makes it name each bucket's region. */
const MOST_BUCKETS = 10_000;

/** The buckets of the account that a backend is in. It only reads. */
export class Account {
  readonly #services = new Map<string | undefined, BackendServices>();

  constructor(
    private readonly backend: S3Backend,
    private readonly identity: Identity,
    private readonly env: Env,
  ) {}

  /** Each bucket, as the backend would be with that one in place of its own. */
  async buckets(): Promise<S3Backend[]> {
    const { backend } = this;
    const action = { permission: "s3:ListAllMyBuckets", resource: "the account" };
    const { s3 } = this.#in(backend);
    const { Buckets = [] } = await s3.call(action, (client) => client.listBuckets({ MaxBuckets: MOST_BUCKETS }));
    return Buckets.map(({ Name: bucket = "", BucketRegion }) => ({
      ...backend,
      bucket,
      region: BucketRegion ?? backend.region,
      lockTable: backend.lockTable.replace(backend.bucket, bucket),
    }));
  }

  /** The folders at the top of a bucket, as far as the first page of a listing goes. */
  folders(backend: S3Backend): Promise<string[]> {
    const { bucket: Bucket } = backend;
    return this.#in(backend).s3.call({ permission: "s3:ListBucket", resource: `s3://${Bucket}` }, async (client) => {
      const page = await client.listObjectsV2({ Bucket, Delimiter: "/" }).catch(onError(["NoSuchBucket"], undefined));
      return (page?.CommonPrefixes ?? []).map(({ Prefix = "" }) => Prefix.slice(0, -1));
    });
  }

  mayBeMadeFor(backend: S3Backend, repositories: readonly string[]): Promise<boolean> {
    return mayBeMadeFor(this.#in(backend), repositories);
  }

  /** One client serves all the buckets of a region. */
  #in(backend: S3Backend): BackendServices {
    const shared = cached(this.#services, backend.region, () => backendServices(backend, this.identity, this.env));
    return { ...shared, backend };
  }
}
