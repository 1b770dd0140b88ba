import { randomUUID } from "node:crypto";
import { failure } from "../../core/diagnostics.ts";
import { field, isList, isMap, textOf, type Value, type ValueMap } from "../../core/values.ts";
import { regionOf } from "../../host/aws/service.ts";
import type { Job } from "../contract/index.ts";
import { splitUrl } from "./backend.ts";
import type { SecretsProvider } from "./checkpoint.ts";
import { type KeyHolder, type Keys, passphraseIn } from "./keys.ts";

/** How one run of Pulumi encrypts secrets. */
export interface Encryption {
  readonly provider: SecretsProvider;
  /** It is set even under KMS, where it opens the secrets of referenced stacks. */
  readonly passphrase?: string;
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
): Promise<Encryption> {
  const inFile = providerIn(stackFile);
  const existing = hasCiphertext(stackFile) ? (inFile ?? inState) : (inState ?? inFile);
  const setting = textOf(field(job.stack.settings, "secrets_provider"));
  const ownPassphrase = textOf(field(job.stack.settings, "passphrase"));
  const hasKey = job.state.store.backend.kind === "s3" && job.state.store.backend.kmsKey !== undefined;
  const fallback = hasKey && ownPassphrase === undefined ? "awskms" : "passphrase";
  const wanted =
    setting ?? textOf(field(stackFile, "secretsprovider"))?.replace(/^(default)?$/, "passphrase") ?? fallback;
  if (!existing && wanted === "awskms" && !hasKey) {
    throw failure("pulumi-no-key", "pulumi.secrets_provider is awskms, but the environment has no state.kms_key", {
      at: job.stack.positionOf(["pulumi", "secrets_provider"]),
      hint: "set state.kms_key, or name a key as awskms://alias/NAME?region=REGION",
    });
  }

  // The key may not exist yet, and a role that only reads may not use it, so a throwaway passphrase stands in.
  const standsIn = !existing && wanted !== "passphrase" && job.state.access === "read";
  const passphrase = ownPassphrase ?? (await passphraseIn(job.work.env)) ?? (standsIn ? randomUUID() : undefined);
  const holder: KeyHolder = {
    id: job.stack.id,
    identity: job.state.store.identity,
    passphrase: async () => passphrase,
    at: job.stack.positionOf(["pulumi", "passphrase"]),
  };
  const provider =
    existing ??
    (await keys.create(wanted === "passphrase" || standsIn ? undefined : await keyUrl(job, wanted), holder));
  // Pulumi would report a wrong passphrase too, but later and in terms of its own variables.
  if (provider.type === "passphrase") await keys.open(provider, holder);

  const used = existing?.state?.url ?? existing?.type;
  const differs = setting && used && !used.startsWith(setting.replace(/\?.*/s, ""));
  const change = `stackctl exec ${job.stack.id} -- pulumi stack change-secrets-provider`;
  const notes = differs ? [`its secrets stay with ${used}, not pulumi.secrets_provider: \`${change}\` moves them`] : [];
  return { provider, passphrase, notes, key: (other = provider) => keys.open(other, holder) };
}

/** State keeps this URL, so it names no endpoint or profile. With `awssdk=v2`, Pulumi follows `AWS_ENDPOINT_URL`. */
async function keyUrl(job: Job, wanted: string): Promise<string> {
  const url = wanted === "awskms" ? `awskms:///${await job.state.store.kmsKeyArn()}` : wanted;
  const { place, options } = splitUrl(url);
  if (!options.has("region"))
    options.set("region", regionOf(place.slice(1)) ?? (await job.state.store.identity.region()));
  if (!options.has("awssdk")) options.set("awssdk", "v2");
  return `${url.split("?")[0]}?${options}`;
}

function providerIn(stackFile: ValueMap): SecretsProvider | undefined {
  const [url, encryptedkey, salt] = Object.keys(providerFields()).map((name) => textOf(field(stackFile, name)));
  if (url?.includes("://")) return encryptedkey ? { type: "cloud", state: { url, encryptedkey } } : undefined;
  return salt ? { type: "passphrase", state: { salt } } : undefined;
}

/** A provider as a stack's file names it. */
export function providerFields({ state }: Partial<SecretsProvider> = {}): Record<string, string | undefined> {
  return { secretsprovider: state?.url, encryptedkey: state?.encryptedkey, encryptionsalt: state?.salt };
}

export function hasCiphertext(value: Value): boolean {
  if (isList(value)) return value.some(hasCiphertext);
  return isMap(value) && (typeof field(value, "secure") === "string" || Object.values(value).some(hasCiphertext));
}
