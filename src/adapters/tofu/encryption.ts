import { join, relative } from "node:path";
import type { KeyProvider } from "../../clouds/cloud.ts";
import { CLOUDS } from "../../clouds/registry.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { backendOf } from "../../state/registry.ts";
import type { StateStore } from "../../state/store.ts";
import type { ResolvedStack, Workplace } from "../contract/index.ts";
import { type CodeFile, type Configuration, isJson } from "./code/configuration.ts";
import {
  attribute,
  type Block,
  descend,
  type Entry,
  type Expr,
  escapeTemplate,
  lineAt,
  nestedBlocks,
  stringOf,
  valuesAt,
  valuesOf,
} from "./code/syntax.ts";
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

/**
 * Cuts a module down to its `encryption` blocks and what they refer to, so that it needs no provider or backend. The
 * files keep their names, so overrides still apply. `variables` are those that the key depends on.
 */
export function encryptionCode(code: Configuration): { files: Record<string, string>; variables: Set<string> } {
  const needed = new Set<string>();
  const follow = (exprs: readonly Expr[]): void => {
    for (const expr of descend(exprs)) {
      if (expr.kind !== "reference") continue;
      const [kind, name] = expr.steps;
      const address = `${kind === "var" ? "variable" : kind}.${name}`;
      const block = kind === "var" || kind === "local" ? code.named.get(address) : undefined;
      if (block === undefined || needed.has(address)) continue;
      needed.add(address);
      follow(valuesOf(block.body));
    }
  };
  follow(encryptionBlocks(code).flatMap(({ body }) => valuesOf(body)));

  const files = code.files.flatMap((file) => {
    const parts = file.blocks.flatMap((block) => partsToKeep(file, block, needed));
    if (parts.length === 0) return [];
    return [[file.name, isJson(file.name) ? `[${parts.map((part) => `{${part}}`).join(",")}]` : parts.join("")]];
  });
  const variables = [...needed].flatMap((address) => /^variable\.(.*)/.exec(address)?.[1] ?? []);
  return { files: Object.fromEntries(files), variables: new Set(variables) };
}

function partsToKeep({ name, text }: CodeFile, block: Block, needed: ReadonlySet<string>): string[] {
  const json = isJson(name);
  const source = ({ start, end }: Expr | Block): string => text.slice(start, end);
  const within = (type: string, inner: string): string => (json ? `"${type}": {${inner}}` : `${type} {\n${inner}\n}\n`);
  if (block.type === "variable" && needed.has(`variable.${block.labels[0]}`)) {
    return [json ? within("variable", source(block)) : `${source(block)}\n`];
  }
  if (block.type === "terraform") {
    const blocks = valuesAt(block.body, "encryption").map(source);
    return blocks.map((inner) => within("terraform", json ? `"encryption": ${inner}` : inner));
  }
  if (block.type !== "locals") return [];
  // The whole block is kept, because an expression's span may leave out its brackets and later steps.
  const isNeeded = block.body.some(({ key }) => needed.has(`local.${stringOf(key)}`));
  return isNeeded ? [`${source(block)}\n`] : [];
}
