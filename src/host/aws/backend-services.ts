import type { S3Backend } from "../../core/backend.ts";
import { failure } from "../../core/diagnostics.ts";
import { onError } from "../expected.ts";
import type { Env } from "../runner.ts";
import type { Identity } from "./identity.ts";
import { regionOf, type Service, service } from "./service.ts";

/** The services behind an S3 backend. */
export interface BackendServices {
  readonly backend: S3Backend;
  readonly s3: Service<"S3">;
  readonly dynamodb: Service<"DYNAMODB">;
  readonly kms: Service<"KMS">;
  region(): Promise<string>;
}

export function backendServices(backend: S3Backend, identity: Identity, env: Env): BackendServices {
  const { region, endpoint } = backend;
  return {
    backend,
    s3: service("S3", identity, env, { region, endpoint }),
    dynamodb: service("DYNAMODB", identity, env, { region }),
    kms: service("KMS", identity, env, { region: regionOf(backend.kmsKey ?? "") ?? region }),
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
