// Stands in for Key Vault 7.4: reading a secret, and encrypting and decrypting with an RSA key.
import { generateKeyPairSync, type KeyObject, privateDecrypt, publicEncrypt, randomBytes } from "node:crypto";
import { type Directory, may, SUBSCRIPTION, TENANT } from "./directory.ts";
import { type Call, json, type Reply, refusal } from "./exchange.ts";
import { VAULT_SUFFIX } from "./management.ts";

const AUDIENCE = `https://${VAULT_SUFFIX}`;
const HASHES: Readonly<Record<string, string>> = { "RSA-OAEP": "sha1", "RSA-OAEP-256": "sha256" };

export class KeyVaults {
  /** By address, and then by version, the newest last. */
  readonly #items = new Map<string, Map<string, string | KeyObject>>();

  constructor(private readonly directory: Directory) {}

  /** Adds a version of a secret, and returns that version. */
  setSecret(vault: string, name: string, value: string): string {
    return this.#add(`${vault}.${VAULT_SUFFIX}/secrets/${name}`, value);
  }

  /** Adds a version of a key, and returns the key's address with no version. */
  addKey(vault: string, name: string): string {
    const address = `${vault}.${VAULT_SUFFIX}/keys/${name}`;
    this.#add(address, generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey);
    return `https://${address}`;
  }

  has(host: string): boolean {
    return [...this.#items.keys()].some((address) => address.startsWith(`${host}/`));
  }

  answer(call: Call, signIn: string): Reply {
    const caller = this.directory.bearerOf(call, AUDIENCE);
    if (!caller) {
      const challenge = { "www-authenticate": `Bearer authorization="${signIn}/${TENANT}", resource="${AUDIENCE}"` };
      return refusal(401, "Unauthorized", "AKV10000: Request is missing a Bearer or PoP token.", challenge);
    }
    const [, kind, name, wanted, operation] =
      /^\/(secrets|keys)\/([^/]+)(?:\/([\da-f]{32}))?\/*(encrypt|decrypt)?$/.exec(call.url.pathname) ?? [];
    if (kind === undefined) return refusal(400, "BadParameter", "The request URI contains an invalid name.");
    if (!may(caller, kind === "keys" ? "use-keys" : "read-secrets", `/subscriptions/${SUBSCRIPTION}`)) {
      return refusal(403, "Forbidden", "Caller is not authorized to perform action on resource.\r\nCaller: lab");
    }
    const address = `${call.url.host}/${kind}/${name}`;
    const versions = [...(this.#items.get(address) ?? [])];
    const [version, item] = versions.findLast(([one]) => one === (wanted ?? one)) ?? [];
    if (item === undefined) {
      const code = kind === "keys" ? "KeyNotFound" : "SecretNotFound";
      return refusal(404, code, `An item with (name/id) ${name} was not found in this key vault.`);
    }
    const id = `https://${address}/${version}`;
    if (typeof item === "string") return json(200, { id, value: item, attributes: { enabled: true } });
    const { alg, value } = JSON.parse(call.body.toString());
    try {
      const run = operation === "encrypt" ? publicEncrypt : privateDecrypt;
      const result = run({ key: item, oaepHash: HASHES[alg] ?? alg }, Buffer.from(value, "base64url"));
      return json(200, { kid: id, value: result.toString("base64url") });
    } catch {
      return refusal(400, "BadParameter", "The parameter is incorrect.");
    }
  }

  #add(address: string, item: string | KeyObject): string {
    const version = randomBytes(16).toString("hex");
    this.#items.set(address, (this.#items.get(address) ?? new Map()).set(version, item));
    return version;
  }
}
