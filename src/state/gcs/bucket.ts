import type { BucketMetadata } from "@google-cloud/storage";
import { failure } from "../../core/diagnostics.ts";
import { Objects } from "./objects.ts";
import { type GcsConfig, onStatus, type Service } from "./service.ts";

/** Leads a clone of the repository to its buckets, whatever name its files give. */
const REPOSITORY = "stackctl-repository";

/** A label holds 63 characters at most, and no colon. */
const labelOf = (repository: string): string => repository.replace(/^.*:/, "").slice(0, 63);

/** The roles that use a bucket's objects may list them, but not read the bucket's settings. */
export async function bucketExists(config: GcsConfig, service: Service): Promise<boolean> {
  return (await new Objects(config, service).page({ maxResults: 1 })) !== undefined;
}

export function bucketSettings(bucket: string, service: Service): Promise<BucketMetadata> {
  const action = { permission: "storage.buckets.get", resource: `gs://${bucket}` };
  return service.call(action, async (storage) => (await storage.bucket(bucket).getMetadata())[0]);
}

/** Where a missing bucket goes. Google's default is the United States, which is no place to choose silently. */
export function placeFor({ bucket, project, location }: GcsConfig): { project: string; location: string } {
  if (project !== undefined && location !== undefined) return { project, location };
  const [what, hint] =
    project === undefined
      ? ["project", "set google.project or state.project"]
      : ["location", "set google.region or state.location"];
  throw failure("backend-missing", `the bucket ${bucket} does not exist, and has no ${what} to be created in`, {
    hint,
  });
}

/** One request makes the bucket with all its safeguards, so no run can leave it half set up. */
export async function createBucket(config: GcsConfig, service: Service, repository = "none"): Promise<void> {
  const { bucket, kmsKey } = config;
  const { project, location } = placeFor(config);
  const settings = {
    location,
    versioning: { enabled: true },
    iamConfiguration: { uniformBucketLevelAccess: { enabled: true }, publicAccessPrevention: "enforced" },
    encryption: kmsKey === undefined ? undefined : { defaultKmsKeyName: kmsKey },
    labels: { [REPOSITORY]: labelOf(repository) },
  };
  const action = { permission: "storage.buckets.create", resource: `gs://${bucket} in ${project}` };
  const outcome = await service.call(action, (storage) => {
    storage.projectId = project;
    return storage.createBucket(bucket, settings).catch(onStatus(409, "taken"));
  });
  // Another run may have been quicker. A stranger's bucket is told from that by its denial of the listing.
  if (outcome !== "taken" || (await bucketExists(config, service))) return;
  throw failure("bucket-name-taken", `the name ${bucket} is not available for a bucket`, {
    hint: "bucket names are global: choose another state.bucket",
  });
}

export function isMadeFor({ labels }: BucketMetadata, repositories: readonly string[]): boolean {
  return repositories.some((repository) => labelOf(repository) === labels?.[REPOSITORY]);
}
