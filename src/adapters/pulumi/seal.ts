// Pulumi encrypts only the values that a program marks as secret, and `config.require` returns text with no mark. To
// seal a checkpoint is to encrypt each unmarked value that holds a secret input, in Pulumi's own form, so that bare
// Pulumi still reads it. Unsealing gives the checkpoint back as Pulumi wrote it, so that a preview sees no change.
import { gunzipSync, gzipSync } from "node:zlib";
import { failure } from "../../core/diagnostics.ts";
import { field, mapEntries } from "../../core/values.ts";
import { type Properties, parseStored, SECRET, type SecretsProvider, SIGNATURE } from "./checkpoint.ts";
import { decrypt, encrypt } from "./cipher.ts";
import type { SecretTexts } from "./secret-texts.ts";

/** The field that tells a sealed value from one of Pulumi's own secrets. Pulumi ignores it. */
interface Seal {
  readonly version: 1;
  /** The secret inputs in the value, as an encrypted JSON list: they stay known after an input has changed. */
  readonly secrets: string;
}

/** Data keys, by `keyName`. */
export type DataKeys = ReadonlyMap<string, Buffer>;

interface StoredResource {
  urn: string;
  type: string;
  inputs?: Properties | null;
  outputs?: Properties | null;
  initErrors?: string[];
}

interface Deployment {
  secrets_providers?: SecretsProvider;
  resources?: StoredResource[];
  pending_operations?: { resource: StoredResource }[];
}

/** Pulumi and its providers keep these for themselves, and can't read them as secrets. */
const BOOKKEEPING = new Set(["__defaults", "__meta", "__internal"]);

export function keyName({ state }: Partial<SecretsProvider> = {}): string {
  return state?.salt ?? state?.encryptedkey ?? "";
}

export function sealOf(data: unknown): Seal | undefined {
  const seal = isSecret(data) ? (data.stackctl as Partial<Seal> | undefined) : undefined;
  return seal?.version === 1 ? (seal as Seal) : undefined;
}

export function hasSeals(text: string): boolean {
  return /"stackctl":\s*\{\s*"version":\s*1,\s*"secrets"/.test(text);
}

/** Encrypts what a checkpoint gives away. With nothing to encrypt, it returns the same text. */
export function sealCheckpoint(text: string, secrets: SecretTexts, keys: DataKeys): string {
  return rewrite(text, keys, (resource, key) => {
    const seal = (data: unknown): unknown => {
      if (isSecret(data)) return data;
      const inner = isPlain(data) ? mapChildren(data, seal) : data;
      const found = [...new Set(ownTexts(data).flatMap((own) => secrets.foundIn(own)))];
      if (found.length === 0) return inner;
      const content = mapSecrets(inner, (secret) => decrypted(secret, key()));
      const stackctl: Seal = { version: 1, secrets: encrypt(key(), JSON.stringify(found)) };
      return { [SIGNATURE]: SECRET, ciphertext: encrypt(key(), JSON.stringify(content)), stackctl };
    };
    const isProvider = resource.type.startsWith("pulumi:providers:");
    mapProperties(resource, (data, name) =>
      BOOKKEEPING.has(name) || (isProvider && name === "version") ? data : seal(data),
    );
    resource.initErrors &&= resource.initErrors.map((message) => secrets.mask(message));
  });
}

export interface Unsealed {
  /** The checkpoint as Pulumi wrote it. */
  readonly text: string;
  /** The secret inputs that were sealed in it. */
  readonly secrets: readonly string[];
  /** The sealed texts whose lists of secrets can't be decrypted, because the stack's key has changed. */
  readonly unlisted: readonly string[];
}

export function unsealCheckpoint(text: string, keys: DataKeys): Unsealed {
  if (!hasSeals(text)) return { text, secrets: [], unlisted: [] };
  const secrets = new Set<string>();
  const unlisted = new Set<string>();
  const unsealed = rewrite(text, keys, (resource, key) => {
    const unseal = (secret: Properties): unknown => {
      const seal = sealOf(secret);
      if (seal === undefined) return secret.plaintext === undefined ? secret : encrypted(secret, key());
      const content: unknown = JSON.parse(String(decrypted(secret, key()).plaintext));
      const list = decrypt(key(), seal.secrets);
      if (list !== undefined) for (const found of JSON.parse(list)) secrets.add(found);
      else if (!isPlain(content)) for (const own of ownTexts(content)) unlisted.add(own);
      return mapSecrets(content, unseal);
    };
    mapProperties(resource, (data) => mapSecrets(data, unseal));
  });
  return { text: unsealed, secrets: [...secrets], unlisted: [...unlisted] };
}

/**
 * Pulumi drops the seals of a checkpoint that it reads sealed and then saves. This puts those of `from` back, on the
 * secrets that stand in the same places.
 */
export function restoreSeals(text: string, from: string): string {
  if (!hasSeals(from)) return text;
  const seals = new Map<string, Seal | undefined>();
  const eachSecret = (checkpoint: string, change: (secret: Properties, place: string) => unknown): string =>
    rewrite(checkpoint, new Map(), (resource) =>
      mapProperties(resource, (data, name, side) => mapSecrets(data, change, `${resource.urn}\0${side}\0${name}`)),
    );
  eachSecret(from, (secret, place) => {
    seals.set(place, sealOf(secret));
    return secret;
  });
  return eachSecret(text, (secret, place) => ({ ...secret, stackctl: secret.stackctl ?? seals.get(place) }));
}

/** Replaces each secret in a value with its decrypted content. */
export function withoutSecrets(data: unknown, key: Buffer): unknown {
  return mapSecrets(data, (secret) => withoutSecrets(JSON.parse(String(decrypted(secret, key).plaintext)), key));
}

/** Changes the text of one of Pulumi's objects, which may be compressed. An unchanged one is returned as it is. */
export function withText(body: Buffer, change: (text: string) => string): Buffer {
  const compressed = body[0] === 0x1f;
  const text = (compressed ? gunzipSync(body) : body).toString();
  const changed = change(text);
  if (changed === text) return body;
  return compressed ? gzipSync(changed) : Buffer.from(changed);
}

/** Lets `change` alter each resource in place. The key is looked for only when it is needed. */
function rewrite(text: string, keys: DataKeys, change: (resource: StoredResource, key: () => Buffer) => void): string {
  const json: { checkpoint?: { latest?: Deployment } } = parseStored(text);
  const { secrets_providers, resources, pending_operations } = json.checkpoint?.latest ?? {};
  const key = (): Buffer => {
    const found = keys.get(keyName(secrets_providers));
    if (found !== undefined) return found;
    throw failure("pulumi-other-key", "the state holds a secret input, and its key has changed since this run began", {
      hint: "run the command again",
    });
  };
  const before = JSON.stringify(json);
  for (const resource of resources ?? []) change(resource, key);
  for (const { resource } of pending_operations ?? []) change(resource, key);
  return JSON.stringify(json) === before ? text : `${JSON.stringify(json, undefined, 4)}\n`;
}

function mapProperties(resource: StoredResource, change: (data: unknown, name: string, side: string) => unknown): void {
  for (const side of ["inputs", "outputs"] as const) {
    resource[side] &&= mapEntries(resource[side], (data, name) => change(data, name, side));
  }
}

/** The texts that can't be encrypted apart from their value: a map's keys, or the content of an asset. */
function ownTexts(data: unknown): string[] {
  if (typeof data === "string" || typeof data === "number") return [String(data)];
  if (!isObject(data)) return [];
  if (isPlain(data)) return Object.keys(data).filter((name) => !BOOKKEEPING.has(name));
  const { text, path, uri, assets } = data;
  const members = isObject(assets) ? Object.entries(assets).flat() : [];
  return [text, path, uri, ...members].flatMap(ownTexts);
}

function isObject(data: unknown): data is Properties {
  return typeof data === "object" && data !== null && !Array.isArray(data);
}

function isSecret(data: unknown): data is Properties {
  return isObject(data) && field(data, SIGNATURE) === SECRET;
}

/** Whether it is a list or a map, as against a secret, an asset, an archive or a reference to a resource. */
function isPlain(data: unknown): boolean {
  return Array.isArray(data) || (isObject(data) && field(data, SIGNATURE) === undefined);
}

function mapChildren(data: unknown, change: (child: unknown, step: string | number) => unknown): unknown {
  if (Array.isArray(data)) return data.map(change);
  return mapEntries(data as Properties, (child, name) => (BOOKKEEPING.has(name) ? child : change(child, name)));
}

function mapSecrets(data: unknown, change: (secret: Properties, place: string) => unknown, place = ""): unknown {
  if (isSecret(data)) return change(data, place);
  return isPlain(data) ? mapChildren(data, (child, step) => mapSecrets(child, change, `${place}\0${step}`)) : data;
}

/** A secret in the form that it has inside another secret, where it is not encrypted again. */
function decrypted({ ciphertext, ...rest }: Properties, key: Buffer): Properties {
  const plaintext = rest.plaintext ?? decrypt(key, String(ciphertext));
  if (plaintext === undefined) throw failure("bad-state", "a secret in Pulumi's state doesn't fit the stack's key");
  return { ...rest, plaintext };
}

function encrypted({ plaintext, ...rest }: Properties, key: Buffer): Properties {
  return { ...rest, ciphertext: encrypt(key, String(plaintext)) };
}

/** Encrypts what the config in the record of an update gives away. */
export function sealHistory(text: string, secrets: SecretTexts, key: Buffer): string {
  const record: { config?: Properties | null } = JSON.parse(text);
  let changed = false;
  const seal = (data: unknown): unknown => {
    if (isObject(data) && typeof field(data, "secure") === "string") return data;
    if (typeof data !== "string") return isPlain(data) ? mapChildren(data, seal) : data;
    if (!secrets.reveals(data)) return data;
    changed = true;
    return { secure: encrypt(key, data) };
  };
  const config = record.config && mapEntries(record.config, seal);
  return changed ? `${JSON.stringify({ ...record, config }, undefined, 4)}\n` : text;
}
