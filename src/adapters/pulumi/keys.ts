import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { type Details, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import type { Identity } from "../../host/aws/identity.ts";
import { regionOf, type Service, service } from "../../host/aws/service.ts";
import type { Env } from "../../host/runner.ts";
import { identityIn, placeIn, splitUrl } from "./backend.ts";
import type { SecretsProvider } from "./checkpoint.ts";
import { decrypt, deriveKey, encrypt } from "./cipher.ts";

/** What a stack's key can be opened with. */
export interface KeyHolder {
  readonly id: string;
  readonly identity: Identity;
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
    if (url?.startsWith("awskms:") && encryptedkey) {
      return cached(this.#opened, encryptedkey, async () => {
        const { kms, KeyId, EncryptionContext } = this.#kms(url, holder);
        const { Plaintext = [] } = await kms.call({ permission: "kms:Decrypt", resource: KeyId }, (client) =>
          client.decrypt({ CiphertextBlob: Buffer.from(encryptedkey, "base64"), EncryptionContext }),
        );
        return Buffer.from(Plaintext);
      });
    }
    throw unsupported(url ?? type, holder.id);
  }

  /** A provider with a new key: in KMS if there is a URL, and else from the passphrase. */
  async create(url: string | undefined, holder: KeyHolder): Promise<SecretsProvider> {
    if (url === undefined) {
      const salt = randomBytes(8).toString("base64");
      return { type: "passphrase", state: { salt: `v1:${salt}:${encrypt(await this.#derive(salt, holder), PROBE)}` } };
    }
    if (!url.startsWith("awskms:")) throw unsupported(url, holder.id);
    const Plaintext = randomBytes(32);
    const { kms, KeyId, EncryptionContext } = this.#kms(url, holder);
    const { CiphertextBlob = [] } = await kms.call({ permission: "kms:Encrypt", resource: KeyId }, (client) =>
      client.encrypt({ KeyId, Plaintext, EncryptionContext }),
    );
    const encryptedkey = Buffer.from(CiphertextBlob).toString("base64");
    this.#opened.set(encryptedkey, Promise.resolve(Plaintext));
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

  #kms(
    url: string,
    holder: KeyHolder,
  ): { kms: Service<"KMS">; KeyId: string; EncryptionContext?: Record<string, string> } {
    const { place, options } = splitUrl(url);
    const KeyId = place.replace(/^\//, "");
    const { region = regionOf(KeyId), endpoint } = placeIn(options);
    const context = [...options].flatMap(([name, value]) =>
      name.startsWith("context_") ? [[name.slice(8), value]] : [],
    );
    return {
      kms: service("KMS", identityIn(options, holder.identity, this.env), this.env, { region, endpoint }),
      KeyId,
      EncryptionContext: context.length > 0 ? Object.fromEntries(context) : undefined,
    };
  }
}

export function canOpen({ state }: SecretsProvider): boolean {
  return Boolean(state?.salt || state?.url?.startsWith("awskms:"));
}

function unsupported(provider: string, id: string): Error {
  const [scheme] = provider.split(":");
  return failure("pulumi-unsupported-provider", `the secrets of ${id} use ${scheme}, which stackctl can't open`, {
    hint: "move the stack to a passphrase or to awskms with `pulumi stack change-secrets-provider`",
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
