import { join, relative } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import type { Job } from "../adapter.ts";
import type { CodeFile, Configuration } from "./code/configuration.ts";
import { attribute, type Entry, escapeTemplate, lineAt, nestedBlocks } from "./code/syntax.ts";
import type { Program } from "./program.ts";
import type { Settings } from "./settings.ts";

export interface EncryptionBlock {
  readonly file: CodeFile;
  readonly body: readonly Entry[];
}

/** A module's own `encryption` blocks. */
export function encryptionBlocks({ files }: Pick<Configuration, "files">): EncryptionBlock[] {
  return files.flatMap((file) =>
    file.blocks
      .filter(({ type }) => type === "terraform")
      .flatMap(({ body }) => nestedBlocks(body, "encryption").map((inner) => ({ file, body: inner }))),
  );
}

/** The block that says how the module's own state is encrypted. Others are only about plans or remote state. */
export function stateEncryptionIn(code: Pick<Configuration, "files">): EncryptionBlock | undefined {
  return encryptionBlocks(code).find(({ body }) =>
    nestedBlocks(body, "state").some((state) => attribute(state, "method") ?? attribute(state, "fallback")),
  );
}

/** `tofu.encryption` goes over the module's own block, which would then be ignored without a word. */
export function refuseTwoKeys(code: Configuration, job: Pick<Job, "module" | "positionOf">, projectRoot: string): void {
  const own = stateEncryptionIn(code);
  if (own === undefined) return;
  const file = relative(projectRoot, join(job.module.dir, own.file.name));
  const line = lineAt(own.file.text, own.body[0]?.key.start ?? 0);
  throw failure("encryption-conflict", `tofu.encryption would override the encryption block at ${file} line ${line}`, {
    at: job.positionOf(["tofu", "encryption"]),
    hint: "keep the one that the state was written with, and remove the other",
  });
}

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
