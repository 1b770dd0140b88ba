import { setTimeout as sleep } from "node:timers/promises";
import { endpointOf, type Request, request } from "../../clouds/google/api.ts";
import { isDenial, KEY_DENIAL } from "../../clouds/google/errors.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Service } from "./service.ts";

/** Tells a key whose bootstrap was cut off from one that someone else made, which is never altered. */
const MARK = "stackctl-bootstrap";
const USE = "roles/cloudkms.cryptoKeyEncrypterDecrypter";
const YEAR_SECONDS = 365 * 24 * 60 * 60;
/** Each refusal of a policy means that a rival has changed it, and the rivals all want the same. */
const ATTEMPTS_AT_POLICY = 5;
/** About 100 seconds of waiting in all. */
const ATTEMPTS_AT_NEW_KEY = 11;

interface Key {
  readonly labels?: Readonly<Record<string, string>>;
  readonly primary?: { readonly state?: string };
}

interface Policy {
  readonly bindings?: readonly { readonly role: string; readonly members: readonly string[] }[];
}

export type KeyStatus = "missing" | "unfinished" | "ready";

/** The key in `state.kms_key`. */
export class StateKey {
  constructor(
    readonly name: string,
    private readonly service: Service,
  ) {}

  get location(): string {
    return String(this.name.split("/")[3]);
  }

  async status(): Promise<KeyStatus> {
    const key = await this.#call<Key>("cryptoKeys.get", { url: this.name, unless: [404] }).catch((thrown) => {
      // Using a key takes no right to look at it, and whoever lacks that right could not create it either.
      if (isDenial(thrown)) return { primary: { state: "ENABLED" } } as Key;
      throw thrown;
    });
    if (key === undefined) return "missing";
    if (key.primary?.state === "ENABLED") return key.labels?.[MARK] === "unfinished" ? "unfinished" : "ready";
    const state = key.primary?.state?.toLowerCase().replaceAll("_", " ") ?? "not there";
    throw failure("kms-key-unusable", `the KMS key ${this.name} can't encrypt: its primary version is ${state}`, {
      hint: "restore and enable that version, or name another symmetric key in state.kms_key",
    });
  }

  /** Every step can be repeated, because a key ring and a key are created under the name that they are asked for. */
  async create(bucketProject: string): Promise<void> {
    const [, location, ring, key] = /^(.+)\/keyRings\/(.+)\/cryptoKeys\/(.+)$/.exec(this.name) ?? [];
    const rings = `${location}/keyRings`;
    const creation = { method: "POST", unless: [409] } as const;
    if (!(await this.#call("keyRings.get", { url: `${rings}/${ring}`, unless: [404] }))) {
      await this.#call("keyRings.create", { ...creation, url: `${rings}?keyRingId=${ring}`, data: {} });
    }
    await this.#call("cryptoKeys.create", {
      ...creation,
      url: `${rings}/${ring}/cryptoKeys?cryptoKeyId=${key}`,
      data: {
        purpose: "ENCRYPT_DECRYPT",
        rotationPeriod: `${YEAR_SECONDS}s`,
        nextRotationTime: new Date(Date.now() + YEAR_SECONDS * 1000).toISOString(),
        labels: { [MARK]: "unfinished" },
      },
    });
    const { labels } = (await this.#call<Key>("cryptoKeys.get", { url: this.name })) ?? {};
    if (labels?.[MARK] !== "unfinished") return;
    await this.#grant(`serviceAccount:${await this.#storageAgent(bucketProject)}`);
    const data = { labels: { ...labels, [MARK]: "finished" } };
    await this.#call("cryptoKeys.update", { method: "PATCH", url: `${this.name}?updateMask=labels`, data });
  }

  /** Cloud Storage encrypts as an account of its own in the bucket's project. Asking for that account creates it. */
  async #storageAgent(project: string): Promise<string> {
    const action = { permission: "resourcemanager.projects.get", resource: project };
    const [{ emailAddress }] = await this.service.call(action, (storage) => {
      storage.projectId = project;
      return storage.getServiceAccount();
    });
    return String(emailAddress);
  }

  async #grant(member: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const url = `${this.name}:getIamPolicy?options.requestedPolicyVersion=3`;
      const { bindings = [], ...rest } = (await this.#call<Policy>("cryptoKeys.getIamPolicy", { url })) ?? {};
      if (bindings.some(({ role, members }) => role === USE && members.includes(member))) return;
      // The rest of the policy holds its etag, so a change by someone else in between is not overwritten.
      const data = { policy: { ...rest, bindings: [...bindings, { role: USE, members: [member] }] } };
      const unless = attempt < ATTEMPTS_AT_POLICY ? [409] : [];
      const change = { method: "POST", url: `${this.name}:setIamPolicy`, data, unless } as const;
      if (await this.#call("cryptoKeys.setIamPolicy", change)) return;
    }
  }

  async #call<T extends object>(permission: string, { url, ...options }: Request): Promise<T | undefined> {
    const { identity, env } = this.service;
    const action = { permission: `cloudkms.${permission}`, resource: this.name };
    const read = (answer: T): T | undefined => ("name" in answer || "etag" in answer ? answer : undefined);
    return request(await identity.session(), action, { ...options, url: endpointOf("KMS", env) + url }, env, read);
  }
}

/** A change of a key's policy takes a while to reach Cloud Storage, which refuses the key until then. */
export async function onceKeyIsUsable(use: () => Promise<void>): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await use();
    } catch (thrown) {
      if (attempt === ATTEMPTS_AT_NEW_KEY || !isDenial(thrown) || !thrown.message.includes(KEY_DENIAL)) throw thrown;
      await sleep(50 * 2 ** attempt);
    }
  }
}
