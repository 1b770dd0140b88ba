import { type Call, Refusal, type Reply, type Route } from "./api.ts";
import type { Kms } from "./kms.ts";
import { projectNumber } from "./sign-in.ts";

export interface StoredObject {
  readonly resource: Readonly<
    Record<"name" | "generation" | "metageneration" | "contentType" | "updated" | "md5Hash" | "crc32c", string>
  > & { readonly kmsKeyName?: string };
  readonly content: Buffer;
}

export interface BucketSettings {
  readonly name: string;
  readonly location?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly versioning?: { readonly enabled: boolean };
  readonly encryption?: { readonly defaultKmsKeyName: string };
  readonly iamConfiguration?: object;
}

export interface Bucket {
  readonly resource: BucketSettings & { readonly projectNumber: string; readonly location: string };
  readonly objects: Map<string, StoredObject>;
  /** What was overwritten or deleted while versioning was on. */
  readonly noncurrent: StoredObject[];
}

const serviceAgent = (number: string): string => `service-${number}@gs-project-accounts.iam.gserviceaccount.com`;

/** Stands in for the buckets of Cloud Storage. */
export class Buckets {
  readonly all = new Map<string, Bucket>();

  constructor(private readonly kms: Kms) {}

  add(project: string, settings: BucketSettings): Bucket {
    const resource = {
      kind: "storage#bucket",
      id: settings.name,
      iamConfiguration: { uniformBucketLevelAccess: { enabled: false }, publicAccessPrevention: "inherited" },
      ...settings,
      location: (settings.location ?? "US").toUpperCase(),
      projectNumber: projectNumber(project),
    };
    this.checkKey(resource, settings.encryption?.defaultKmsKeyName);
    const bucket = { resource, objects: new Map(), noncurrent: [] };
    this.all.set(settings.name, bucket);
    return bucket;
  }

  /** Names are public, so the service says that a bucket is missing before it looks at permissions. */
  named(name: string): Bucket {
    const bucket = this.all.get(name);
    if (bucket === undefined) throw new Refusal(404, "notFound", "The specified bucket does not exist.");
    return bucket;
  }

  /** Cloud Storage uses a key as the service agent of the bucket's project, whoever the caller is. */
  checkKey(bucket: Bucket["resource"], key: string | undefined): void {
    if (key === undefined || this.kms.grants(key, `serviceAccount:${serviceAgent(bucket.projectNumber)}`)) return;
    const advice = "Please ensure that your Cloud Storage service account has been authorized to use this key.";
    throw new Refusal(403, "forbidden", `Permission denied on Cloud KMS key. ${advice}`);
  }

  readonly routes: readonly Route[] = [
    [/^POST \/storage\/v1\/b$/, (call) => this.#create(call)],
    [
      /^GET \/storage\/v1\/b$/,
      (call) => {
        const project = String(call.query.get("project"));
        call.authorise("storage.buckets.list", project);
        const all = [...this.all.values()].map(({ resource }) => resource);
        const items = all.filter((bucket) => bucket.projectNumber === projectNumber(project));
        return { body: { kind: "storage#buckets", items: items.length > 0 ? items : undefined } };
      },
    ],
    [
      /^GET \/storage\/v1\/b\/([^/]+)$/,
      (call, name) => {
        const { resource } = this.named(name);
        call.authorise("storage.buckets.get", name);
        return { body: resource };
      },
    ],
    [
      /^GET \/storage\/v1\/projects\/([^/]+)\/serviceAccount$/,
      (call, project) => {
        call.authorise("resourcemanager.projects.get", project);
        return { body: { kind: "storage#serviceAccount", email_address: serviceAgent(projectNumber(project)) } };
      },
    ],
  ];

  #create(call: Call): Reply {
    const project = String(call.query.get("project"));
    const settings: BucketSettings = JSON.parse(call.body.toString());
    call.authorise("storage.buckets.create", project);
    const labels = Object.entries(settings.labels ?? {}).flat();
    if (
      !/^[a-z\d][a-z\d._-]{1,61}[a-z\d]$/.test(settings.name) ||
      !labels.every((it) => /^[a-z\d_-]{0,63}$/.test(it))
    ) {
      throw new Refusal(400, "invalid", "Invalid bucket name or label.");
    }
    const owner = this.all.get(settings.name)?.resource.projectNumber;
    if (owner === undefined) return { body: this.add(project, settings).resource };
    const message =
      owner === projectNumber(project)
        ? "Your previous request to create the named bucket succeeded and you already own it."
        : "The requested bucket name is not available. The bucket namespace is shared by all users of the system.";
    throw new Refusal(409, "conflict", message);
  }
}
