import type { S3 } from "@aws-sdk/client-s3";
import type { Code } from "../../core/diagnostics.ts";
import { onError } from "../../host/expected.ts";

export interface Target {
  readonly bucket: string;
  readonly region: string;
  readonly keyArn?: string;
}

/** One setting that protects state: `bootstrap` gives it to a new bucket, and `doctor` looks for it. */
export interface Safeguard {
  readonly code: Code;
  /** Completes "the bucket …". */
  readonly lack: string;
  readonly readPermission: string;
  readonly writePermission: string;
  holds(s3: S3, target: Target): Promise<boolean>;
  apply(s3: S3, target: Target): Promise<unknown>;
  fix(target: Target): string;
}

const versioning: Safeguard = {
  code: "bucket-not-versioned",
  lack: "keeps no versions, so state that is overwritten or deleted is lost",
  readPermission: "s3:GetBucketVersioning",
  writePermission: "s3:PutBucketVersioning",
  holds: async (s3, { bucket }) => (await s3.getBucketVersioning({ Bucket: bucket })).Status === "Enabled",
  apply: (s3, { bucket }) => s3.putBucketVersioning({ Bucket: bucket, VersioningConfiguration: { Status: "Enabled" } }),
  fix: ({ bucket }) => command("put-bucket-versioning", bucket, "versioning-configuration", { Status: "Enabled" }),
};

const encryption: Safeguard = {
  code: "bucket-not-encrypted",
  lack: "does not encrypt by default, or not with KMS where state.kms_key is set",
  readPermission: "s3:GetEncryptionConfiguration",
  writePermission: "s3:PutEncryptionConfiguration",
  async holds(s3, { bucket, keyArn }) {
    const found = await s3
      .getBucketEncryption({ Bucket: bucket })
      .catch(onError(["ServerSideEncryptionConfigurationNotFoundError"], undefined));
    const [rule] = found?.ServerSideEncryptionConfiguration?.Rules ?? [];
    return rule?.ApplyServerSideEncryptionByDefault?.SSEAlgorithm?.startsWith(keyArn ? "aws:kms" : "") ?? false;
  },
  apply: (s3, { bucket, keyArn }) =>
    s3.putBucketEncryption({ Bucket: bucket, ServerSideEncryptionConfiguration: { Rules: [encryptionRule(keyArn)] } }),
  fix: ({ bucket, keyArn }) =>
    command("put-bucket-encryption", bucket, "server-side-encryption-configuration", {
      Rules: [encryptionRule(keyArn)],
    }),
};

const ALL_BLOCKED = {
  BlockPublicAcls: true,
  BlockPublicPolicy: true,
  IgnorePublicAcls: true,
  RestrictPublicBuckets: true,
};

const privacy: Safeguard = {
  code: "bucket-not-private",
  lack: "does not block all public access",
  readPermission: "s3:GetBucketPublicAccessBlock",
  writePermission: "s3:PutBucketPublicAccessBlock",
  async holds(s3, { bucket }) {
    const found = await s3
      .getPublicAccessBlock({ Bucket: bucket })
      .catch(onError(["NoSuchPublicAccessBlockConfiguration"], undefined));
    const blocked: Record<string, boolean | undefined> = { ...found?.PublicAccessBlockConfiguration };
    return Object.keys(ALL_BLOCKED).every((setting) => blocked[setting]);
  },
  async apply(s3, target) {
    // S3 starts new buckets like this, and many organisations deny everyone the right to touch the setting.
    if (await this.holds(s3, target)) return;
    await s3.putPublicAccessBlock({ Bucket: target.bucket, PublicAccessBlockConfiguration: ALL_BLOCKED });
  },
  fix: ({ bucket }) => command("put-public-access-block", bucket, "public-access-block-configuration", ALL_BLOCKED),
};

const tlsOnly: Safeguard = {
  code: "bucket-allows-http",
  lack: "takes requests without TLS",
  readPermission: "s3:GetBucketPolicy",
  writePermission: "s3:PutBucketPolicy",
  holds: async (s3, { bucket }) => (await policyOf(s3, bucket)).some(deniesHttp),
  async apply(s3, target) {
    const statements = await policyOf(s3, target.bucket);
    if (statements.some(deniesHttp)) return;
    const Policy = JSON.stringify({ Version: "2012-10-17", Statement: [...statements, tlsStatement(target)] });
    await s3.putBucketPolicy({ Bucket: target.bucket, Policy });
  },
  fix: (target) => `add this statement to its policy: ${JSON.stringify(tlsStatement(target))}`,
};

/** A TLS-only policy would lock everyone out of an endpoint that has no TLS. */
export function safeguardsOf(endpoint: string | undefined): readonly Safeguard[] {
  return [versioning, privacy, encryption, ...(/^http:/i.test(endpoint ?? "") ? [] : [tlsOnly])];
}

function command(name: string, bucket: string, option: string, value: object): string {
  return `aws s3api ${name} --bucket ${bucket} --${option} '${JSON.stringify(value)}'`;
}

function encryptionRule(keyArn: string | undefined): object {
  if (keyArn === undefined) return { ApplyServerSideEncryptionByDefault: { SSEAlgorithm: "AES256" } };
  return {
    ApplyServerSideEncryptionByDefault: { SSEAlgorithm: "aws:kms", KMSMasterKeyID: keyArn },
    BucketKeyEnabled: true,
  };
}

interface Statement {
  readonly Effect?: string;
  readonly Condition?: unknown;
}

async function policyOf(s3: S3, Bucket: string): Promise<Statement[]> {
  const found = await s3.getBucketPolicy({ Bucket }).catch(onError(["NoSuchBucketPolicy"], undefined));
  return [JSON.parse(found?.Policy ?? "{}").Statement ?? []].flat();
}

function deniesHttp({ Effect, Condition }: Statement): boolean {
  return Effect === "Deny" && /"aws:SecureTransport":\[?"?false/i.test(JSON.stringify(Condition ?? {}));
}

const PARTITIONS = [
  ["cn-", "aws-cn"],
  ["us-gov-", "aws-us-gov"],
  ["eusc-", "aws-eusc"],
  ["us-iso-", "aws-iso"],
  ["us-isob-", "aws-iso-b"],
  ["eu-isoe-", "aws-iso-e"],
  ["us-isof-", "aws-iso-f"],
] as const;

function tlsStatement({ bucket, region }: Target): object {
  const arn = `arn:${PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? "aws"}:s3:::${bucket}`;
  return {
    Sid: "TlsOnly",
    Effect: "Deny",
    Principal: "*",
    Action: "s3:*",
    Resource: [arn, `${arn}/*`],
    Condition: { Bool: { "aws:SecureTransport": "false" } },
  };
}
