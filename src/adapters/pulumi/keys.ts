import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Cloud, Identities } from "../../clouds/cloud.ts";
import { CLOUDS, KEY_SCHEMES } from "../../clouds/registry.ts";
import { type Details, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import type { Env } from "../../host/runner.ts";
import type { SecretsProvider } from "./checkpoint.ts";
import { decrypt, deriveKey, encrypt } from "./cipher.ts";

/** What a stack's key can be opened with. */
export interface KeyHolder {
  readonly id: string;
  readonly identities: Identities;
  passphrase(): Promise<string | undefined>;
  /** Where `pulumi.passphrase` stands, or would. */
  readonly at?: Details["at"];
}

/** What Pulumi encrypts to recognise a passphrase. */
const PROBE = "pulumi";

/** The data keys of one run. Deriving one takes a third of a second, and opening one a call to KMS, so each is kept. */
export class Keys {
  readonly #opened = new Map<string, Promise<Buffer>>();

  constructor(private readonly env: Env) {}

  async open({ type, state }: SecretsProvider, holder: KeyHolder): Promise<Buffer> {
    if (state?.salt) return this.#fromPassphrase(state.salt, holder);
    const { url, encryptedkey } = state ?? {};
    const cloud = cloudOfKey(url);
    if (!cloud || !url || !encryptedkey) throw unsupported(url ?? type, holder.id);
    return cached(this.#opened, encryptedkey, () =>
      cloud.keyService.decrypt(url, Buffer.from(encryptedkey, "base64"), holder.identities.in(cloud), this.env),
    );
  }

  /** A provider with a new key: in KMS if there is a URL, and else from the passphrase. */
  async create(wanted: string | undefined, holder: KeyHolder): Promise<SecretsProvider> {
    if (wanted === undefined) {
      const salt = randomBytes(8).toString("base64");
      return { type: "passphrase", state: { salt: `v1:${salt}:${encrypt(await this.#derive(salt, holder), PROBE)}` } };
    }
    const cloud = cloudOfKey(wanted);
    if (!cloud) throw unsupported(wanted, holder.id);
    const [identity, key] = [holder.identities.in(cloud), randomBytes(32)];
    const url = await cloud.keyService.completeUrl(wanted, identity);
    const encryptedkey = (await cloud.keyService.encrypt(url, key, identity, this.env)).toString("base64");
    this.#opened.set(encryptedkey, Promise.resolve(key));
    return { type: "cloud", state: { url, encryptedkey } };
  }

  async #fromPassphrase(record: string, holder: KeyHolder): Promise<Buffer> {
    const [, salt = "", ...probe] = record.split(":");
    const key = await this.#derive(salt, holder);
    if (decrypt(key, probe.join(":")) === PROBE) return key;
    const message = `the passphrase is not the one that encrypts the secrets of ${holder.id}`;
    const hint = "check pulumi.passphrase or, where that is not set, PULUMI_CONFIG_PASSPHRASE";
    throw failure("pulumi-wrong-passphrase", message, { at: holder.at, hint });
  }

  async #derive(salt: string, holder: KeyHolder): Promise<Buffer> {
    const passphrase = await holder.passphrase();
    if (passphrase === undefined) {
      throw failure("pulumi-no-passphrase", `${holder.id} needs a passphrase for Pulumi's secrets, and has none`, {
        at: holder.at,
        hint: "set pulumi.passphrase or PULUMI_CONFIG_PASSPHRASE; a new stack can use state.kms_key instead",
      });
    }
    return cached(this.#opened, `${salt}:${passphrase}`, () => deriveKey(passphrase, salt));
  }
}

function cloudOfKey(url: string | undefined): Cloud | undefined {
  return CLOUDS.find(({ keyService }) => url?.startsWith(`${keyService.scheme}:`));
}

export function canOpen({ state }: SecretsProvider): boolean {
  return Boolean(state?.salt || cloudOfKey(state?.url));
}

function unsupported(provider: string, id: string): Error {
  const [scheme] = provider.split(":");
  return failure("pulumi-unsupported-provider", `the secrets of ${id} use ${scheme}, which stackctl can't open`, {
    hint: `move the stack to a passphrase or to ${KEY_SCHEMES.join(" or ")} with \`pulumi stack change-secrets-provider\``,
  });
}

/** The passphrase that Pulumi itself would take from an environment. An empty one counts. */
export async function passphraseIn(env: Env): Promise<string | undefined> {
  const file = env.PULUMI_CONFIG_PASSPHRASE_FILE;
  if (env.PULUMI_CONFIG_PASSPHRASE !== undefined || !file) return env.PULUMI_CONFIG_PASSPHRASE;
  const text = await readFile(file, "utf8").catch((thrown: Error) => {
    throw failure("pulumi-no-passphrase", `can't read PULUMI_CONFIG_PASSPHRASE_FILE: ${thrown.message}`);
  });
  return text.trim();
}
