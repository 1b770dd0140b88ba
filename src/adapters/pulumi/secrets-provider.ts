import { randomUUID } from "node:crypto";
import { KEY_SCHEMES } from "../../clouds/registry.ts";
import { failure } from "../../core/diagnostics.ts";
import { field, isList, isMap, textOf, type Value, type ValueMap } from "../../core/values.ts";
import type { Job } from "../contract/index.ts";
import { SERVICE, type SecretsProvider } from "./checkpoint.ts";
import { type KeyHolder, type Keys, passphraseIn } from "./keys.ts";
import { isService } from "./spec.ts";

/** How one run of Pulumi encrypts secrets. */
export interface Encryption {
  readonly provider: SecretsProvider;
  /** It is set even under KMS, where it opens the secrets of referenced stacks. */
  readonly passphrase?: string;
  /** Whether the provider is a throwaway one, for a preview. */
  readonly standsIn: boolean;
  readonly notes: readonly string[];
  /** The data key of `provider`, or of another that the same passphrase or identity opens. */
  key(other?: SecretsProvider): Promise<Buffer>;
}

/**
 * Pulumi takes the provider from the stack's file, and silently re-encrypts the state to match. So we prefer the
 * state's provider, unless the file has encrypted values. The settings apply only to a new stack.
 */
export async function chooseEncryption(
  job: Job,
  stackFile: ValueMap,
  inState: SecretsProvider | undefined,
  keys: Keys,
  onStandIn = false,
): Promise<Encryption> {
  const inFile = providerIn(stackFile);
  const existing: SecretsProvider | undefined = hasCiphertext(stackFile) ? (inFile ?? inState) : (inState ?? inFile);
  const setting = textOf(field(job.stack.settings, "secrets_provider"));
  const ownPassphrase = textOf(field(job.stack.settings, "passphrase"));
  const { key } = job.state.store.pulumi;
  const inService = isService(job.state.location.details.backend);
  const usual = inService ? SERVICE : key?.scheme;
  const fallback = (ownPassphrase === undefined && usual) || "passphrase";
  const wanted =
    setting ??
    textOf(field(stackFile, "secretsprovider"))?.replace(/^(default)?$/, inService ? SERVICE : "passphrase") ??
    fallback;
  if (!existing && KEY_SCHEMES.includes(wanted) && wanted !== key?.scheme) {
    throw failure(
      "pulumi-no-key",
      `pulumi.secrets_provider is ${wanted}, but the environment has no ${key ? "such " : ""}state.kms_key`,
      {
        at: job.stack.positionOf(["pulumi", "secrets_provider"]),
        hint: `set state.kms_key, or name a key by its ${wanted}:// URL`,
      },
    );
  }

  // The key may not exist yet, and a role that only reads may not use it, so a throwaway passphrase stands in.
  const lacksKey = wanted === SERVICE ? onStandIn : wanted !== "passphrase" && job.state.access === "read";
  const standsIn = !existing && lacksKey;
  const passphrase = ownPassphrase ?? (await passphraseIn(job.work.env)) ?? (standsIn ? randomUUID() : undefined);
  const holder: KeyHolder = {
    id: job.stack.id,
    identities: job.state.store.identities,
    passphrase: async () => passphrase,
    at: job.stack.positionOf(["pulumi", "passphrase"]),
  };
  const url = async (): Promise<string> => (wanted === key?.scheme ? key.url() : wanted);
  const provider: SecretsProvider =
    existing ??
    (wanted === SERVICE && !standsIn
      ? { type: SERVICE }
      : await keys.create(wanted === "passphrase" || standsIn ? undefined : await url(), holder));
  // Pulumi would report a wrong passphrase too, but later and in terms of its own variables.
  if (provider.type === "passphrase") await keys.open(provider, holder);

  const used = existing?.state?.url ?? existing?.type;
  const differs = setting && used && !used.startsWith(setting.replace(/\?.*/s, ""));
  const change = `stackctl exec ${job.stack.id} -- pulumi stack change-secrets-provider`;
  const notes = differs ? [`its secrets stay with ${used}, not pulumi.secrets_provider: \`${change}\` moves them`] : [];
  return { provider, passphrase, standsIn, notes, key: (other = provider) => keys.open(other, holder) };
}

function providerIn(stackFile: ValueMap): SecretsProvider | undefined {
  const [url, encryptedkey, salt] = Object.keys(providerFields()).map((name) => textOf(field(stackFile, name)));
  if (url?.includes("://")) return encryptedkey ? { type: "cloud", state: { url, encryptedkey } } : undefined;
  return salt ? { type: "passphrase", state: { salt } } : undefined;
}

/** A provider as a stack's file names it. Pulumi Cloud's goes unnamed: its `url` is the service's, and not a key's. */
export function providerFields({ type, state }: Partial<SecretsProvider> = {}): Record<string, string | undefined> {
  const secretsprovider = type === SERVICE ? undefined : state?.url;
  return { secretsprovider, encryptedkey: state?.encryptedkey, encryptionsalt: state?.salt };
}

export function hasCiphertext(value: Value): boolean {
  if (isList(value)) return value.some(hasCiphertext);
  return isMap(value) && (typeof field(value, "secure") === "string" || Object.values(value).some(hasCiphertext));
}
