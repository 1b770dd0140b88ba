import { delimiter, dirname } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { packageFile } from "../../host/package.ts";
import type { Env } from "../../host/runner.ts";
import type { KeyService } from "../cloud.ts";
import { splitUrl } from "../split-url.ts";
import { type Action, onCode } from "./errors.ts";
import type { AzureIdentity } from "./identity.ts";
import { retrying } from "./retry.ts";

const API_VERSION = "7.4";
const VAULT = /^[a-z][a-z\d-]{1,22}[a-z\d]$/i;
/** The name of a secret or a key, and perhaps one of its versions. */
const ITEM = /^([a-z\d-]{1,127})(?:\/([\da-f]{32}))?\/?$/i;

/** `keyvault(vault, name)`. */
export async function vaultSecret(
  [vault = "", name = ""]: readonly string[],
  identity: AzureIdentity,
): Promise<string> {
  if (!VAULT.test(vault) || !ITEM.test(name)) {
    const what = VAULT.test(vault)
      ? `"${name}" is not the name of a secret`
      : `"${vault}" is not the name of a key vault`;
    throw failure("secret-not-found", what, {
      hint: 'names have only letters, digits and hyphens, as in keyvault("shop-prod", "db-password")',
    });
  }
  const action = {
    doing: `read the secret ${name} in the key vault ${vault}`,
    host: `${vault}.${(await identity.endpoints()).vaultSuffix}`,
  };
  const found = await call(identity, action, "Key Vault Secrets User", `secrets/${name}`);
  if (found !== undefined) return found.value;
  throw failure("secret-not-found", `there is no secret "${name}" in the key vault ${vault}`, {
    hint: `\`az keyvault secret list --vault-name ${vault}\` shows those that it has`,
  });
}

export const vaultKeys: KeyService<AzureIdentity> = {
  claims: (key) => /^(https|azurekeyvault):/.test(key),
  async tofuProvider(key, identity, env) {
    const { host, name, version } = keyAt(key);
    if (version !== undefined) {
      throw failure("kms-key-unusable", `tofu.encryption.kms_key names a version of the key ${name}`, {
        hint: "leave the version out: OpenTofu encrypts with the newest, and records which one that was",
      });
    }
    await identity.confirmAccount();
    // Unlike the backend, the key provider reads none of the ARM_USE_ variables.
    const login = identity.login();
    const how = {
      client_id: login.kind === "cli" ? undefined : login.clientId,
      use_oidc: login.kind === "oidc",
      use_msi: login.kind === "managed",
      use_cli: login.kind === "cli",
    };
    return {
      type: "azure_vault",
      settings: { vault_uri: `https://${host}`, vault_key_name: name, key_length: 32, ...how },
      env: login.kind === "cli" && env.ARM_SUBSCRIPTION_ID ? await withOwnCli(env) : undefined,
    };
  },
  scheme: "azurekeyvault",
  // Pulumi decrypts with the version in the URL, or else the newest. So without one, a rotation would lock the stack.
  async completeUrl(url, identity) {
    const { host, name, version } = keyAt(url);
    if (version !== undefined) return url;
    const { kid } = await useKey("encrypt", url, Buffer.alloc(1), identity);
    return url.replace(/[^?]*/, `azurekeyvault://${host}/keys/${name}/${kid.split("/").at(-1)}`);
  },
  // Pulumi stores the ciphertext as the base64 text that Key Vault answers with.
  encrypt: async (url, plaintext, identity) => Buffer.from((await useKey("encrypt", url, plaintext, identity)).value),
  async decrypt(url, ciphertext, identity) {
    const { value } = await useKey("decrypt", url, Buffer.from(ciphertext.toString(), "base64url"), identity);
    return Buffer.from(value, "base64url");
  },
};

/** Puts a script in front of the Azure CLI, without which OpenTofu gets no token for a vault. The script says why. */
async function withOwnCli({ PATH }: Env): Promise<Env> {
  const { default: which } = await import("which");
  const folder = packageFile("assets/azure");
  const real = (await which("az", { path: PATH, all: true, nothrow: true }))?.find((file) => dirname(file) !== folder);
  return real ? { PATH: [folder, PATH].join(delimiter), STACKCTL_AZ: real } : {};
}

function keyAt(url: string): { host: string; name: string; version?: string; options: URLSearchParams } {
  const { place, options } = splitUrl(url);
  const [, host, item = ""] = /^([a-z\d-]+\.(?:vault|managedhsm)\.[a-z\d.-]+)\/keys\/(.*)$/i.exec(place) ?? [];
  const [, name, version] = ITEM.exec(item) ?? [];
  if (host && name) return { host, name, version, options };
  throw failure("kms-key-missing", `${url} is not the address of a key in Key Vault`, {
    hint: `write it as ${url.split(":")[0]}://VAULT.vault.azure.net/keys/NAME`,
  });
}

async function useKey(operation: string, url: string, data: Buffer, identity: AzureIdentity): Promise<Answer> {
  const { host, name, version = "", options } = keyAt(url);
  const body = { alg: options.get("algorithm") ?? "RSA-OAEP-256", value: data.toString("base64url") };
  const action = { doing: `${operation} with the key ${name} in the key vault ${host.split(".")[0]}`, host };
  const answer = await call(identity, action, "Key Vault Crypto User", `keys/${name}/${version}/${operation}`, body);
  if (answer !== undefined) return answer;
  throw failure("kms-key-missing", `there is no key ${name}${version && `/${version}`} at ${host}`, {
    hint: "correct its address, or create it with `az keyvault key create`",
  });
}

interface Answer {
  readonly value: string;
  /** The address of the key's version that was used. */
  readonly kid: string;
}

/** Undefined where the vault has no such item. The token is for the host's own domain, so it is of no use elsewhere. */
async function call(
  identity: AzureIdentity,
  action: Action,
  role: string,
  path: string,
  body?: object,
): Promise<Answer | undefined> {
  await identity.confirmAccount();
  const [{ sendJson }, { token }] = await Promise.all([
    import("./transport.ts"),
    identity.token(`https://${action.host.replace(/^[^.]+\./, "")}`),
  ]);
  const url = `https://${action.host}/${path.replace("//", "/")}?api-version=${API_VERSION}`;
  const ifDenied = `grant the role ${role} on the vault to whoever \`stackctl doctor\` shows`;
  const answer = await retrying({ ...action, ifDenied, ifUnreachable: "check the vault's name, and the network" }, () =>
    sendJson<Answer>({ method: body ? "POST" : "GET", url, body }, identity.env, token).catch(
      onCode(["SecretNotFound", "KeyNotFound"], undefined),
    ),
  );
  return answer?.body;
}
