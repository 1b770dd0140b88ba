/** Who to be in AWS: the `aws` settings of an environment or of a stack. */
export interface AwsSettings {
  readonly region?: string;
  readonly profile?: string;
  readonly account?: string;
  /** An ARN, or a name in `account`. So is `planRole`. */
  readonly role?: string;
  readonly planRole?: string;
  readonly externalId?: string;
}

/** Where an environment keeps state, receipts and locks. */
export type Backend = LocalBackend | S3Backend;

export interface LocalBackend {
  readonly kind: "local";
  /** Absolute: `stackctl.state/` in the project's root. */
  readonly dir: string;
}

export interface S3Backend {
  readonly kind: "s3";
  readonly bucket: string;
  /** `state.region`, else `aws.region`. With neither, the caller's own region applies. */
  readonly region?: string;
  readonly lock: "dynamodb" | "s3" | "both";
  readonly lockTable: string;
  readonly kmsKey?: string;
  /** For a tool's own bucket URL: the encryption that it names, in place of ours. With no type, the bucket's default. */
  readonly encryption?: { readonly type?: "AES256" | "aws:kms" | "aws:kms:dsse"; readonly keyId?: string };
  /** `state.endpoint` alone. `AWS_ENDPOINT_URL` reaches clients and tools by itself. */
  readonly endpoint?: string;
}

/** Something that a backend needs and `bootstrap` can create. */
export interface BackendPart {
  readonly kind: "bucket" | "lock-table" | "kms-key";
  readonly name: string;
  readonly region: string;
}
