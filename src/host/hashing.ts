import { createHash, createHmac, randomBytes, scrypt } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import pLimit from "p-limit";
import { cached } from "../core/once.ts";
import { placesOf, takeOut } from "../core/places.ts";
import { canonical } from "../core/stored-value.ts";
import { Secret, type Value } from "../core/values.ts";
import { onError } from "./expected.ts";

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

export function newSalt(): string {
  return randomBytes(16).toString("hex");
}

const SCRYPT = { N: 2 ** 14, r: 8, p: 1 };

/** Node has four threads for such work, and reading files needs one of them. */
const onAThread = pLimit(3);
const slowDigests = new Map<string, Promise<string>>();

/**
 * A salted, slow digest (scrypt, 16 MB) for text that holds a secret, so that guessing the text is costly. It runs off
 * the main thread, once for each text and salt.
 */
export function slowDigest(text: string, salt: string): Promise<string> {
  const digest = sha256(text);
  const stretch = (): Promise<string> =>
    new Promise((resolve, reject) => {
      scrypt(digest, salt, 32, SCRYPT, (problem, key) => (problem ? reject(problem) : resolve(key.toString("hex"))));
    });
  return cached(slowDigests, salt + digest, () => onAThread(stretch));
}

/**
 * A digest of a value that may be stored. Its secrets, all together, go through the slow hash, and the result is the
 * key of a fast hash of the whole. So a guess must be right about every secret, and costs a slow hash, while values
 * that hold the same secrets share one slow hash however else they differ.
 *
 * That sharing needs one salt for many digests. It is asked for only where there is a secret. A nonce keeps equal
 * values from having equal digests.
 */
export async function digestValue(value: Value, salt: () => Promise<string>): Promise<string> {
  const places = placesOf(value, (leaf) => leaf instanceof Secret);
  if (places.length === 0) return `sha256:${sha256(canonical(value))}`;
  return keyedDigest(value, await salt(), newSalt(), places.join());
}

/** Whether a digest is of this value, whichever of its leaves are marked secret now. It also reads release 0.1's. */
export async function digestMatches(value: Value, digest: string): Promise<boolean> {
  const [kind, salt = "", nonce = "", places = ""] = digest.split(":");
  if (kind === "scrypt-hmac") return digest === (await keyedDigest(value, salt, nonce, places));
  if (kind === "scrypt") return digest === `scrypt:${salt}:${await slowDigest(canonical(value), salt)}`;
  return digest === `sha256:${sha256(canonical(value))}`;
}

async function keyedDigest(value: Value, salt: string, nonce: string, places: string): Promise<string> {
  const key = await slowDigest(canonical(takeOut(value, places.split(",")).taken), salt);
  const hash = createHmac("sha256", key).update(nonce).update(canonical(value)).digest("hex");
  return `scrypt-hmac:${salt}:${nonce}:${places}:${hash}`;
}

/** A provider can be over a gigabyte, and small reads would double the time to hash it. */
const LARGEST_READ = 2 ** 20;
const fileHashes = new Map<string, Promise<string>>();

/** Undefined for what is no file. Many stacks share a module, so a file is read again only once it has changed. */
export async function hashFile(path: string): Promise<string | undefined> {
  const stats = await stat(path, { bigint: true }).catch(onError(["ENOENT", "ENOTDIR"], undefined));
  if (!stats?.isFile()) return undefined;
  return cached(fileHashes, `${path}\0${stats.size}\0${stats.ctimeNs}`, async () => {
    const hash = createHash("sha256");
    const highWaterMark = Math.min(Number(stats.size) + 1, LARGEST_READ);
    for await (const chunk of createReadStream(path, { highWaterMark })) hash.update(chunk);
    return hash.digest("hex");
  });
}
