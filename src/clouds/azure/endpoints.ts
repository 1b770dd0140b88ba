import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { retrying } from "./retry.ts";

/** Where one of Azure's clouds has its services. */
export interface Endpoints {
  readonly signIn: string;
  readonly management: string;
  /** These two follow the name of an account or a vault in its host. */
  readonly storageSuffix: string;
  readonly vaultSuffix: string;
}

export const PUBLIC: Endpoints = {
  signIn: "https://login.microsoftonline.com",
  management: "https://management.azure.com",
  storageSuffix: "core.windows.net",
  vaultSuffix: "vault.azure.net",
};

const GOVERNMENT: Endpoints = {
  signIn: "https://login.microsoftonline.us",
  management: "https://management.usgovcloudapi.net",
  storageSuffix: "core.usgovcloudapi.net",
  vaultSuffix: "vault.usgovcloudapi.net",
};

const CHINA: Endpoints = {
  signIn: "https://login.chinacloudapi.cn",
  management: "https://management.chinacloudapi.cn",
  storageSuffix: "core.chinacloudapi.cn",
  vaultSuffix: "vault.azure.cn",
};

const NAMED = new Map(Object.entries({ public: PUBLIC, global: PUBLIC, usgovernment: GOVERNMENT, china: CHINA }));

const origin = z.url({ protocol: /^https$/ }).transform((url) => new URL(url).origin);
const metadata = z.object({
  resourceManager: origin,
  authentication: z.object({ loginEndpoint: origin }),
  suffixes: z.object({ storage: z.string(), keyVaultDns: z.string() }),
});

/** The cloud that the tools would use, going by the same variables. */
export async function findEndpoints(env: Env): Promise<Endpoints> {
  const host = env.ARM_METADATA_HOSTNAME || env.ARM_METADATA_HOST;
  if (!host) {
    const named = NAMED.get(env.ARM_ENVIRONMENT?.toLowerCase() || "public");
    if (named) return named;
    throw failure("azure-error", `ARM_ENVIRONMENT is "${env.ARM_ENVIRONMENT}", which is none of Azure's clouds`, {
      hint: "set it to public, usgovernment or china",
    });
  }
  const { sendJson } = await import("./transport.ts");
  const action = {
    doing: "find Azure's services",
    host,
    ifUnreachable: "check ARM_METADATA_HOSTNAME and ARM_METADATA_HOST",
  };
  return retrying(action, async () => {
    const { body } = await sendJson({ url: `https://${host}/metadata/endpoints?api-version=2022-09-01` }, env);
    const found = metadata.safeParse(body).data;
    if (!found) throw new Error(`${host} does not answer with the endpoints of a cloud`);
    const { storage: storageSuffix, keyVaultDns: vaultSuffix } = found.suffixes;
    return {
      signIn: found.authentication.loginEndpoint,
      management: found.resourceManager,
      storageSuffix,
      vaultSuffix,
    };
  });
}
