import type { Job } from "../adapter.ts";
import { escapeTemplate } from "./code/syntax.ts";
import type { Program } from "./program.ts";
import type { Settings } from "./settings.ts";

/** The tool, told how state is encrypted. The names here are stored in the state, so they can never change. */
export async function withEncryption(
  program: Program,
  encryption: Settings["encryption"],
  { store, stateProfile }: Pick<Job, "store" | "stateProfile">,
): Promise<Program> {
  if (encryption === undefined) return program;
  const { passphrase, kms_key, migrate } = encryption;
  const kind = kms_key === undefined ? "pbkdf2" : "aws_kms";
  const regionOf = async (key: string): Promise<string> =>
    /^arn:[^:]+:kms:([^:]+):/.exec(key)?.[1] ?? (await store.connection())?.region ?? store.identity.region();
  const key =
    kms_key === undefined
      ? { passphrase }
      : { kms_key_id: kms_key, key_spec: "AES_256", region: await regionOf(kms_key), profile: stateProfile };
  const lines = [
    `key_provider "${kind}" "stackctl" {`,
    ...Object.entries(key).flatMap(([name, text]) => (text ? `${name} = ${escapeTemplate(JSON.stringify(text))}` : [])),
    "}",
    `method "aes_gcm" "stackctl" { keys = key_provider.${kind}.stackctl }`,
    ...(migrate ? ['method "unencrypted" "stackctl" {}'] : []),
    "state {",
    "method = method.aes_gcm.stackctl",
    ...(migrate ? ["fallback { method = method.unencrypted.stackctl }"] : []),
    "}\n",
  ];
  return { ...program, env: { ...program.env, TF_ENCRYPTION: lines.join("\n") } };
}
