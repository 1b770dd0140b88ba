import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { KeyService } from "../cloud.ts";
import { endpointOf, request } from "./api.ts";
import type { GoogleIdentity } from "./identity.ts";

export const KEY_NAME: RegExp = /^projects\/[\w.:-]+\/locations\/[a-z\d-]+\/keyRings\/[\w-]+\/cryptoKeys\/[\w-]+$/;
export const KEY_FORM = "projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY";

export const kms: KeyService<GoogleIdentity> = {
  claims: (key) => key.startsWith("projects/"),
  async tofuProvider(key, _identity, env, state) {
    // The key provider follows the backend's variable for impersonation, but not the one for credentials.
    const credentials = state && env.GOOGLE_BACKEND_CREDENTIALS;
    return { type: "gcp_kms", settings: { kms_encryption_key: keyIn(key), key_length: 32, credentials } };
  },
  scheme: "gcpkms",
  completeUrl: async (url) => `gcpkms://${keyIn(url)}`,
  encrypt: (url, plaintext, identity, env) => convert("encrypt", keyIn(url), plaintext, identity, env),
  decrypt: (url, ciphertext, identity, env) => convert("decrypt", keyIn(url), ciphertext, identity, env),
};

/** The key in its own name, or in Pulumi's URL for it. */
function keyIn(name: string): string {
  const key = name.replace(/^gcpkms:\/\//, "");
  if (KEY_NAME.test(key)) return key;
  throw failure("kms-key-missing", `"${name}" is not the name of a Cloud KMS key`, {
    hint: `write ${key === name ? "" : "gcpkms://"}${KEY_FORM}`,
  });
}

const CONVERSIONS = {
  encrypt: { from: "plaintext", to: "ciphertext", permission: "cloudkms.cryptoKeyVersions.useToEncrypt" },
  decrypt: { from: "ciphertext", to: "plaintext", permission: "cloudkms.cryptoKeyVersions.useToDecrypt" },
};

async function convert(
  method: keyof typeof CONVERSIONS,
  key: string,
  input: Buffer,
  identity: GoogleIdentity,
  env: Env,
): Promise<Buffer> {
  const { from, to, permission } = CONVERSIONS[method];
  const output = await request(
    await identity.session(),
    { permission, resource: key },
    {
      method: "POST",
      url: `${endpointOf("KMS", env)}${key}:${method}`,
      data: { [from]: input.toString("base64") },
      unless: [404],
    },
    env,
    (answer: Record<string, string>) => answer[to],
  );
  if (output !== undefined) return Buffer.from(output, "base64");
  throw failure("kms-key-missing", `the KMS key ${key} does not exist`, {
    hint: "check its name: only the key in state.kms_key is created for you",
  });
}
