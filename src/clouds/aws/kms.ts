import type { Env } from "../../host/runner.ts";
import type { KeyService } from "../cloud.ts";
import { splitUrl } from "../split-url.ts";
import type { AwsIdentity } from "./identity.ts";
import { regionOf, type Service, service } from "./service.ts";
import { STATE_PROFILE } from "./tool-config.ts";
import { identityIn, serverIn } from "./urls.ts";

export const kms: KeyService<AwsIdentity> = {
  claims: (key) => /^(arn:|alias\/)/.test(key),
  async tofuProvider(key, identity, env, state) {
    const region = regionOf(key) ?? state?.region ?? (await identity.region());
    return { type: "aws_kms", settings: { kms_key_id: key, key_spec: "AES_256", region, profile: env[STATE_PROFILE] } };
  },
  scheme: "awskms",
  // State keeps this URL, so it names no endpoint or profile. With `awssdk=v2`, Pulumi follows `AWS_ENDPOINT_URL`.
  async completeUrl(url, identity) {
    const { place, options } = splitUrl(url);
    if (!options.has("region")) options.set("region", regionOf(place.slice(1)) ?? (await identity.region()));
    if (!options.has("awssdk")) options.set("awssdk", "v2");
    return `${url.split("?")[0]}?${options}`;
  },
  async encrypt(url, Plaintext, identity, env) {
    const { keys, KeyId, EncryptionContext } = keyAt(url, identity, env);
    const { CiphertextBlob = [] } = await keys.call({ permission: "kms:Encrypt", resource: KeyId }, (client) =>
      client.encrypt({ KeyId, Plaintext, EncryptionContext }),
    );
    return Buffer.from(CiphertextBlob);
  },
  async decrypt(url, CiphertextBlob, identity, env) {
    const { keys, KeyId, EncryptionContext } = keyAt(url, identity, env);
    const { Plaintext = [] } = await keys.call({ permission: "kms:Decrypt", resource: KeyId }, (client) =>
      client.decrypt({ CiphertextBlob, EncryptionContext }),
    );
    return Buffer.from(Plaintext);
  },
};

function keyAt(
  url: string,
  identity: AwsIdentity,
  env: Env,
): { keys: Service<"KMS">; KeyId: string; EncryptionContext?: Record<string, string> } {
  const { place, options } = splitUrl(url);
  const KeyId = place.replace(/^\//, "");
  const { region = regionOf(KeyId), endpoint } = serverIn(options);
  const context = [...options].flatMap(([name, value]) =>
    name.startsWith("context_") ? [[name.slice(8), value]] : [],
  );
  return {
    keys: service("KMS", identityIn(options, identity, env), env, { region, endpoint }),
    KeyId,
    EncryptionContext: context.length > 0 ? Object.fromEntries(context) : undefined,
  };
}
