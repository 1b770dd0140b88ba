import type { AzureIdentity } from "../../clouds/azure/identity.ts";
import { splitUrl } from "../../clouds/split-url.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { AzureConfig, BlobAuth } from "./config.ts";

/** The options of an `azblob://` URL, each with the variable that stands in for it. */
export const URL_VARIABLES = {
  storage_account: "AZURE_STORAGE_ACCOUNT",
  domain: "AZURE_STORAGE_DOMAIN",
  protocol: "AZURE_STORAGE_PROTOCOL",
  cdn: "AZURE_STORAGE_IS_CDN",
  localemu: "AZURE_STORAGE_IS_LOCAL_EMULATOR",
} as const;

/** The container and the prefix that one of Pulumi's URLs names, read as Pulumi reads it. */
export function atPulumiUrl(url: string, env: Env): { config: AzureConfig; prefix: string } {
  const { place, options } = splitUrl(url);
  const [container = "", ...folders] = place.split("/").filter(Boolean);
  for (const [option, variable] of Object.entries(URL_VARIABLES)) {
    const value = env[variable];
    if (value && !options.has(option)) options.set(option, value);
  }
  const account = options.get("storage_account") ?? "";
  if (!/^[a-z\d]{3,24}$/.test(account)) {
    throw failure("invalid-value", `${url} names no storage account`, {
      hint: "add ?storage_account=NAME to it, or set AZURE_STORAGE_ACCOUNT",
    });
  }
  const prefix = folders.map((folder) => `${folder}/`).join("");
  return { config: { kind: "azure", account, container, urlOptions: `${options}` }, prefix };
}

/** The URL of the account's Blob service. */
export async function blobAddress({ account, urlOptions }: AzureConfig, identity: AzureIdentity): Promise<string> {
  const { domain, protocol = "https", cdn, localemu } = Object.fromEntries(new URLSearchParams(urlOptions));
  if (domain === undefined) return `${protocol}://${account}.blob.${(await identity.endpoints()).storageSuffix}`;
  if (/^(127\.0\.0\.1|localhost)/.test(domain) || localemu === "true") return `${protocol}://${domain}/${account}`;
  return `${protocol}://${cdn === "true" ? "" : `${account}.`}${domain}`;
}

/** An environment's store takes OpenTofu's variables, and a store at one of Pulumi's URLs takes Pulumi's. */
export function secretInEnvironment({ urlOptions }: AzureConfig, env: Env): BlobAuth | undefined {
  const [key, sas] =
    urlOptions === undefined
      ? [env.ARM_ACCESS_KEY, env.ARM_SAS_TOKEN]
      : [env.AZURE_STORAGE_KEY, env.AZURE_STORAGE_SAS_TOKEN];
  return key ? { key } : sas ? { sas } : undefined;
}
