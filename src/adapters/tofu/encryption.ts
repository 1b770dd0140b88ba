import { join, relative } from "node:path";
import type { KeyProvider } from "../../clouds/cloud.ts";
import { CLOUDS } from "../../clouds/registry.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { backendOf } from "../../state/registry.ts";
import type { StateStore } from "../../state/store.ts";
import type { ResolvedStack, Workplace } from "../contract/index.ts";
import type { CodeFile, Configuration } from "./code/configuration.ts";
import { attribute, type Entry, escapeTemplate, lineAt, nestedBlocks } from "./code/syntax.ts";
import type { Program } from "./program.ts";
import type { Settings } from "./spec.ts";

interface EncryptionBlock {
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

/** `tofu.encryption` would silently override the module's own block, so a stack can't have both. */
export function refuseTwoKeys(code: Configuration, stack: ResolvedStack, projectRoot: string): void {
  const own = stateEncryptionIn(code);
  if (own === undefined) return;
  const file = relative(projectRoot, join(stack.module.dir, own.file.name));
  const line = lineAt(own.file.text, own.body[0]?.key.start ?? 0);
  throw failure("encryption-conflict", `tofu.encryption would override the encryption block at ${file} line ${line}`, {
    at: stack.positionOf(["tofu", "encryption"]),
    hint: "keep the one that the state was written with, and remove the other",
  });
}

/** Tells the tool how state is encrypted. The names used here are stored in the state, so they must never change. */
export async function withEncryption(
  program: Program,
  encryption: Settings["encryption"],
  store: StateStore,
  { env }: Workplace,
): Promise<Program> {
  if (encryption === undefined) return program;
  const { passphrase, kms_key, migrate } = encryption;
  const provider: KeyProvider =
    kms_key === undefined ? { type: "pbkdf2", settings: { passphrase } } : await keyProvider(kms_key, store, env);
  const { type, settings } = provider;
  const lines = [
    `key_provider "${type}" "stackctl" {`,
    ...Object.entries(settings).flatMap(([name, text]) =>
      text !== undefined ? `${name} = ${escapeTemplate(JSON.stringify(text))}` : [],
    ),
    "}",
    `method "aes_gcm" "stackctl" { keys = key_provider.${type}.stackctl }`,
    ...(migrate ? ['method "unencrypted" "stackctl" {}'] : []),
    "state {",
    "method = method.aes_gcm.stackctl",
    ...(migrate ? ["fallback { method = method.unencrypted.stackctl }"] : []),
    "}\n",
  ];
  return { ...program, env: { ...program.env, ...provider.env, TF_ENCRYPTION: lines.join("\n") } };
}

function keyProvider(key: string, { config, identities }: StateStore, env: Env): Promise<KeyProvider> {
  const cloud = CLOUDS.find(({ keyService }) => keyService.claims(key)) ?? CLOUDS[0];
  const backend = backendOf(config);
  const server = backend.cloud === cloud ? backend.server?.(config, env) : undefined;
  return cloud.keyService.tofuProvider(key, identities.in(cloud), env, server);
}
