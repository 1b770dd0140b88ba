import type { AwsIdentity } from "../../clouds/aws/identity.ts";
import { regionOf, type Service, service } from "../../clouds/aws/service.ts";
import { failure } from "../../core/diagnostics.ts";
import { onError } from "../../host/expected.ts";
import type { Env } from "../../host/runner.ts";

export interface S3Config {
  readonly kind: "s3";
  readonly bucket: string;
  /** `state.region`, else `aws.region`. With neither, the caller's own region applies. */
  readonly region?: string;
  readonly lock: "dynamodb" | "s3" | "both";
  readonly lockTable: string;
  readonly kmsKey?: string;
  /** `state.endpoint` alone. `AWS_ENDPOINT_URL` reaches clients and tools by itself. */
  readonly endpoint?: string;
  /** For a bucket that a Pulumi stack names by its URL: that URL's options, which also say how to encrypt. */
  readonly urlOptions?: string;
}

/** The services behind an S3 backend. */
export interface BackendServices {
  readonly backend: S3Config;
  readonly s3: Service<"S3">;
  readonly dynamodb: Service<"DYNAMODB">;
  readonly kms: Service<"KMS">;
  region(): Promise<string>;
  /** The ARN of the key that `state.kms_key` names. Undefined where that is not set, or does not exist yet. */
  keyArn(): Promise<string | undefined>;
}

export function backendServices(backend: S3Config, identity: AwsIdentity, env: Env): BackendServices {
  const { region, endpoint, kmsKey } = backend;
  const kms = service("KMS", identity, env, { region: regionOf(kmsKey ?? "") ?? region });
  // Only a key that was found is remembered, because `apply` may create it after a first look.
  let keyArn = /^arn:.*:key\//.test(kmsKey ?? "") ? kmsKey : undefined;
  return {
    backend,
    s3: service("S3", identity, env, { region, endpoint }),
    dynamodb: service("DYNAMODB", identity, env, { region }),
    kms,
    async keyArn() {
      if (kmsKey !== undefined) keyArn ??= await findKey(kms, kmsKey);
      return keyArn;
    },
    region: async () => region ?? identity.region(),
  };
}

/** The ARN of the key that an alias, an id or an ARN names. Undefined if there is none. */
export async function findKey(kms: Service<"KMS">, name: string): Promise<string | undefined> {
  const found = await kms.call({ permission: "kms:DescribeKey", resource: name }, (client) =>
    client.describeKey({ KeyId: name }).catch(onError(["NotFoundException"], undefined)),
  );
  const state = found?.KeyMetadata?.KeyState;
  if (found === undefined || state === "Enabled" || state === "Updating") return found?.KeyMetadata?.Arn;
  throw failure("kms-key-unusable", `the KMS key ${name} can't be used: its state is ${state}`, {
    hint: "state that it encrypted is unreadable without it: cancel its deletion, if any, and enable it",
  });
}
