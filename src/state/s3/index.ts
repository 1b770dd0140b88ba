import * as z from "zod";
import { aws } from "../../clouds/aws/index.ts";
import { endpointOf } from "../../clouds/aws/service.ts";
import { identityIn, serverIn } from "../../clouds/aws/urls.ts";
import { splitUrl } from "../../clouds/split-url.ts";
import type { Backend } from "../backend.ts";
import type { S3Config } from "./services.ts";
import { s3Store } from "./store.ts";

const text = z.string().min(1, "it can't be empty");
const settings = z
  .strictObject({
    bucket: z
      .string()
      .regex(/^[A-Za-z0-9][\w.-]{2,254}$/, "expected a bucket's name alone: 3 or more letters, digits, dots or hyphens")
      .describe("The S3 bucket. Apply creates it if it is missing."),
    region: text.describe("The bucket's region. Default: aws.region."),
    lock: z.enum(["dynamodb", "s3", "both"]).describe("How state is locked. Default: dynamodb."),
    lock_table: text.describe("The DynamoDB table. Default: BUCKET-locks."),
    kms_key: text.describe("The ARN or alias of a KMS key that encrypts the bucket. A missing alias is created."),
    endpoint: z
      .string()
      .regex(/^https?:\/\/./, "expected an http:// or https:// URL")
      .describe("The URL of an S3-compatible service."),
  })
  .partial();

export const s3: Backend<S3Config> = {
  name: "s3",
  title: "S3",
  cloud: aws,
  settings,
  required: { bucket: "${project.name}-state-${env.slug}" },
  impliedBy: "bucket",
  starter: (project, unique) => `aws:
  region: eu-west-1
  # With this, nothing runs against any other account.
  # account: "123456789012"

# The first apply creates each environment's bucket and lock table.
state:
  bucket: ${project.slice(0, 30).replaceAll("_", "-")}-state-${unique}-\${env.slug}
`,
  configure(written, { clouds }) {
    const { bucket = "", region = clouds.aws?.region, lock = "dynamodb", ...rest } = settings.parse(written);
    const { lock_table: lockTable = `${bucket}-locks`, kms_key: kmsKey, endpoint } = rest;
    return { kind: "s3", bucket, region, lock, lockTable, kmsKey, endpoint };
  },
  effective: ({ bucket, region, lock, lockTable, kmsKey: kms_key, endpoint }) => {
    return { bucket, region, lock, lock_table: lock === "s3" ? undefined : lockTable, kms_key, endpoint };
  },
  placeOf: ({ bucket, endpoint }) => `${bucket} ${endpoint}`,
  nameOf: ({ bucket }) => bucket,
  server: ({ region, endpoint }, env) => ({ region, endpoint: endpoint ?? endpointOf("S3", env) }),
  open: (config, identities, env) => s3Store(config, identities, identities.in(aws), env),
  tofu: {
    type: "s3",
    stateFile: "terraform.tfstate",
    locate: (block) => ({ state: { bucket: block.get("bucket") }, key: block.get("key") }),
    workspaceKey: (key, workspace, block) => `${block?.get("workspace_key_prefix") ?? "env:"}/${workspace}/${key}`,
  },
  pulumi: {
    scheme: "s3",
    open(url, identities, { env }) {
      const { place, options } = splitUrl(url);
      const [bucket = "", ...folders] = place.split("/").filter(Boolean);
      const config: S3Config = {
        kind: "s3",
        bucket,
        lock: "s3",
        lockTable: "",
        urlOptions: `${options}`,
        ...serverIn(options),
      };
      const store = s3Store(config, identities, identityIn(options, identities.in(aws), env), env);
      return { store, prefix: folders.map((folder) => `${folder}/`).join("") };
    },
  },
};
