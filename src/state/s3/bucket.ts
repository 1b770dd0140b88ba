import type { S3, Tag } from "@aws-sdk/client-s3";
import { inOrder } from "../../bootstrap/in-order.ts";
import { statusOf, troubleOf } from "../../clouds/aws/errors.ts";
import { failure } from "../../core/diagnostics.ts";
import { errorName, onError } from "../../host/expected.ts";
import { type Safeguard, safeguardsOf } from "./safeguards.ts";
import type { BackendServices } from "./services.ts";

/** This tag shows that a bucket's bootstrap was cut off. A bucket without it is someone else's, and is never altered. */
const MARK = "stackctl:bootstrap";
const UNFINISHED: Tag = { Key: MARK, Value: "unfinished" };
const FINISHED: Tag = { Key: MARK, Value: "finished" };

/** By this tag a fresh clone finds its repository's buckets, even if its files misspell their names. */
const REPOSITORY = "stackctl:repository";

export type BucketStatus = "missing" | "unfinished" | "ready";

export async function bucketStatus({ backend, s3 }: BackendServices): Promise<BucketStatus> {
  const Bucket = backend.bucket;
  const resource = `s3://${Bucket}`;
  // The request for tags is listed first, because its errors have names. HeadBucket's can't tell bad keys from a denial.
  const [tags, found] = await inOrder([
    s3.call({ permission: "s3:GetBucketTagging", resource }, (client) => visibleTags(client, Bucket)),
    s3.call({ permission: "s3:ListBucket", resource }, (client) =>
      client.headBucket({ Bucket }).catch(onError(["NotFound", "NoSuchBucket"], undefined)),
    ),
  ]);
  if (found === undefined) return "missing";
  return isUnfinished(tags) ? "unfinished" : "ready";
}

/** Leaves the bucket marked as unfinished. */
export async function createBucket(services: BackendServices): Promise<void> {
  const Bucket = services.backend.bucket;
  const action = { permission: "s3:CreateBucket", resource: `s3://${Bucket}` };
  const outcome = await services.s3.call(action, (client) => {
    // The SDK adds the location wherever one is due. S3 takes tags in the same step, which leaves no moment without
    // the mark, but that needs a permission of its own, and other services may refuse or ignore them.
    const plain = (): Promise<unknown> => client.createBucket({ Bucket });
    const marked = (): Promise<unknown> =>
      client
        .createBucket({ Bucket, CreateBucketConfiguration: { Tags: [UNFINISHED] } })
        .catch((thrown) => (isRefusal(thrown) ? plain() : Promise.reject(thrown)));
    return (services.s3.endpoint ? plain() : marked())
      .catch(onError(["BucketAlreadyOwnedByYou"], undefined))
      .catch(onError(["BucketAlreadyExists"], "taken"));
  });
  if (outcome === "taken") {
    throw failure("bucket-name-taken", `another account owns a bucket named ${Bucket}`, {
      hint: "bucket names are global: choose another state.bucket",
    });
  }
  // A bucket that can't be marked must still be hardened, and now: no later run would know that it is ours.
  await configure(services, "s3:PutBucketTagging", async (client) =>
    mark(client, Bucket, await visibleTags(client, Bucket), UNFINISHED).catch((thrown) => {
      if (!isRefusal(thrown) || errorName(thrown) === "NoSuchBucket") throw thrown;
    }),
  );
}

/** `repository` is the digest of its address, for a project that has one. */
export async function hardenBucket(
  services: BackendServices,
  keyArn: string | undefined,
  repository = "none",
): Promise<void> {
  const { backend, s3 } = services;
  const target = { bucket: backend.bucket, region: await services.region(), keyArn };
  const apply = (safeguard: Safeguard): Promise<unknown> =>
    configure(services, safeguard.writePermission, (client) =>
      safeguard.apply(client, target).catch((thrown) => (lacksFeature(services, thrown) ? {} : Promise.reject(thrown))),
    );
  // One at a time: S3 refuses a change to a bucket while another is under way.
  for (const safeguard of safeguardsOf(s3.endpoint)) await apply(safeguard);
  await configure(services, "s3:PutBucketTagging", async (client) => {
    const tags = await visibleTags(client, backend.bucket);
    const own = [...tags.filter(({ Key }) => Key !== REPOSITORY), { Key: REPOSITORY, Value: repository }];
    if (isUnfinished(tags)) await mark(client, backend.bucket, own, FINISHED);
  });
}

/** Whether the tags say that stackctl made the bucket for one of these repositories. Release 0.1 named none. */
export async function mayBeMadeFor(
  { backend, s3 }: BackendServices,
  repositories: readonly string[],
): Promise<boolean> {
  const action = { permission: "s3:GetBucketTagging", resource: `s3://${backend.bucket}` };
  const tags = await s3.call(action, (client) => visibleTags(client, backend.bucket));
  const named = tags.find(({ Key }) => Key === REPOSITORY)?.Value;
  return named === undefined ? tags.some(({ Key }) => Key === MARK) : repositories.includes(named);
}

/** Services other than S3 lack some settings, and MinIO takes a request for one of them for a malformed other. */
export function lacksFeature({ s3 }: BackendServices, thrown: unknown): boolean {
  return s3.endpoint !== undefined && /^(NotImplemented|MalformedXML|MethodNotAllowed)$/.test(errorName(thrown));
}

function isUnfinished(tags: readonly Tag[]): boolean {
  return tags.some(({ Key, Value }) => Key === MARK && Value === UNFINISHED.Value);
}

function mark(client: S3, Bucket: string, tags: readonly Tag[], tag: Tag): Promise<unknown> {
  return client.putBucketTagging({ Bucket, Tagging: { TagSet: [...tags.filter(({ Key }) => Key !== MARK), tag] } });
}

/** A new bucket may not have reached every server yet. */
function configure<T>({ backend, s3 }: BackendServices, permission: string, send: (s3: S3) => Promise<T>): Promise<T> {
  return s3.call({ permission, resource: `s3://${backend.bucket}`, transient: "NoSuchBucket" }, send);
}

/** Using a bucket takes no right to read its tags. */
function visibleTags(client: S3, Bucket: string): Promise<Tag[]> {
  return client.getBucketTagging({ Bucket }).then(
    ({ TagSet = [] }) => TagSet,
    (thrown) => (isRefusal(thrown) ? [] : Promise.reject(thrown)),
  );
}

/** The service turned down this request alone, as opposed to being busy, elsewhere, or unsure who is asking. */
function isRefusal(thrown: unknown): boolean {
  return (troubleOf(thrown) ?? "denied") === "denied" && [400, 403, 404, 405, 501].includes(statusOf(thrown) ?? 0);
}
