import { createCipheriv, createDecipheriv, randomBytes, randomUUID } from "node:crypto";
import { type Call, Refusal, type Reply, type Route } from "./api.ts";

interface Key {
  readonly material: Buffer;
  resource: { labels?: Record<string, string>; primary?: { state: string } };
  policy: { etag: string; bindings?: { role: string; members: string[] }[] };
}

const RING = "projects/[^/]+/locations/[^/]+/keyRings/[^/]+";
const KEY = `(${RING}/cryptoKeys/[^/:]+)`;

const jsonOf = ({ body }: Call): Record<string, never> => JSON.parse(body.toString() || "{}");
const missing = (kind: string, name: string): Refusal => new Refusal(404, "notFound", `${kind} ${name} not found.`);
const taken = (kind: string, name: string): Refusal => new Refusal(409, "conflict", `${kind} ${name} already exists.`);

/** Stands in for Cloud KMS, with symmetric keys of one version each. */
export class Kms {
  readonly rings = new Set<string>();
  readonly keys = new Map<string, Key>();

  addKey(name: string, resource: object = {}): Key {
    const key = {
      material: randomBytes(32),
      resource: { ...resource, name, primary: { name: `${name}/cryptoKeyVersions/1`, state: "ENABLED" } },
      policy: { etag: randomUUID() },
    };
    this.rings.add(name.replace(/\/cryptoKeys\/.*/, ""));
    this.keys.set(name, key);
    return key;
  }

  /** Whether the key's own policy lets a member encrypt and decrypt. */
  grants(name: string, member: string): boolean {
    return (this.keys.get(name)?.policy.bindings ?? []).some(
      ({ role, members }) => role === "roles/cloudkms.cryptoKeyEncrypterDecrypter" && members.includes(member),
    );
  }

  encrypt(call: Pick<Call, "authorise">, name: string, plaintext: Buffer): Buffer {
    const nonce = randomBytes(12);
    const cipher = createCipheriv("aes-256-gcm", this.#material(call, "useToEncrypt", name), nonce);
    return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  }

  decrypt(call: Pick<Call, "authorise">, name: string, ciphertext: Buffer): Buffer {
    const material = this.#material(call, "useToDecrypt", name);
    try {
      const cipher = createDecipheriv("aes-256-gcm", material, ciphertext.subarray(0, 12));
      cipher.setAuthTag(ciphertext.subarray(-16));
      return Buffer.concat([cipher.update(ciphertext.subarray(12, -16)), cipher.final()]);
    } catch {
      throw new Refusal(400, "badRequest", "Decryption failed: the ciphertext is invalid.");
    }
  }

  readonly routes: readonly Route[] = [
    [/^POST \/v1\/(projects\/[^/]+\/locations\/[^/]+\/keyRings)$/, (call, rings) => this.#createRing(call, rings)],
    [new RegExp(`^GET /v1/(${RING})$`), (call, name) => this.#ring(call, name)],
    [new RegExp(`^POST /v1/(${RING})/cryptoKeys$`), (call, ring) => this.#createKey(call, ring)],
    [new RegExp(`^GET /v1/${KEY}$`), (call, name) => ({ body: this.#key(call, "cryptoKeys.get", name).resource })],
    [new RegExp(`^PATCH /v1/${KEY}$`), (call, name) => this.#patch(call, name)],
    [
      new RegExp(`^GET /v1/${KEY}:getIamPolicy$`),
      (call, name) => ({ body: this.#key(call, "cryptoKeys.getIamPolicy", name).policy }),
    ],
    [new RegExp(`^POST /v1/${KEY}:setIamPolicy$`), (call, name) => this.#setPolicy(call, name)],
    [
      new RegExp(`^POST /v1/${KEY}:(encrypt|decrypt)$`),
      (call, name, verb) => {
        const [from, to] = verb === "encrypt" ? ["plaintext", "ciphertext"] : ["ciphertext", "plaintext"];
        const given = Buffer.from(jsonOf(call)[from as string] ?? "", "base64");
        return { body: { [to as string]: this[verb as "encrypt" | "decrypt"](call, name, given).toString("base64") } };
      },
    ],
  ];

  #key(call: Pick<Call, "authorise">, permission: string, name: string): Key {
    call.authorise(`cloudkms.${permission}`, name);
    const key = this.keys.get(name);
    if (key === undefined) throw missing("CryptoKey", name);
    return key;
  }

  #material(call: Pick<Call, "authorise">, use: string, name: string): Buffer {
    const { material, resource } = this.#key(call, `cryptoKeyVersions.${use}`, name);
    if (resource.primary?.state === "ENABLED") return material;
    const message = `${name}/cryptoKeyVersions/1 is not enabled, current state is: ${resource.primary?.state}.`;
    throw new Refusal(400, "failedPrecondition", message, "FAILED_PRECONDITION");
  }

  #ring(call: Call, name: string): Reply {
    call.authorise("cloudkms.keyRings.get", name);
    if (!this.rings.has(name)) throw missing("KeyRing", name);
    return { body: { name } };
  }

  #createRing(call: Call, rings: string): Reply {
    const name = `${rings}/${call.query.get("keyRingId")}`;
    call.authorise("cloudkms.keyRings.create", name);
    if (this.rings.has(name)) throw taken("KeyRing", name);
    this.rings.add(name);
    return { body: { name } };
  }

  #createKey(call: Call, ring: string): Reply {
    const name = `${ring}/cryptoKeys/${call.query.get("cryptoKeyId")}`;
    call.authorise("cloudkms.cryptoKeys.create", name);
    if (!this.rings.has(ring)) throw missing("KeyRing", ring);
    if (this.keys.has(name)) throw taken("CryptoKey", name);
    const { purpose, rotationPeriod, nextRotationTime } = jsonOf(call);
    if (!purpose || (rotationPeriod && !nextRotationTime)) {
      throw new Refusal(400, "badRequest", "A key needs a purpose, and a rotation period needs its next time.");
    }
    return { body: this.addKey(name, jsonOf(call)).resource };
  }

  #patch(call: Call, name: string): Reply {
    const key = this.#key(call, "cryptoKeys.update", name);
    const fields = call.query.get("updateMask")?.split(",");
    if (fields === undefined) throw new Refusal(400, "badRequest", "updateMask is required.");
    key.resource = { ...key.resource, ...Object.fromEntries(fields.map((field) => [field, jsonOf(call)[field]])) };
    return { body: key.resource };
  }

  #setPolicy(call: Call, name: string): Reply {
    const key = this.#key(call, "cryptoKeys.setIamPolicy", name);
    const policy: Partial<Key["policy"]> = jsonOf(call).policy ?? {};
    if (policy.etag !== undefined && policy.etag !== key.policy.etag) {
      throw new Refusal(409, "aborted", "There were concurrent policy changes.", "ABORTED");
    }
    key.policy = { ...policy, etag: randomUUID() };
    return { body: key.policy };
  }
}
