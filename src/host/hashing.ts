import { createHash, randomBytes, scryptSync } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { kept } from "../core/once.ts";
import { onError } from "./expected.ts";

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

export function newSalt(): string {
  return randomBytes(16).toString("hex");
}

const slowHashes = new Map<string, string>();

/** For text that holds a secret: salted, and slow enough (scrypt, 16 MB) that guessing from the digest is costly. */
export function slowHash(text: string, salt: string): string {
  const digest = sha256(text);
  return kept(slowHashes, salt + digest, () =>
    scryptSync(digest, salt, 32, { N: 2 ** 14, r: 8, p: 1 }).toString("hex"),
  );
}

const fileHashes = new Map<string, Promise<string>>();

/** Undefined for what is no file. Many stacks share a module, so a file is read again only once it has changed. */
export async function hashFile(path: string): Promise<string | undefined> {
  const stats = await stat(path, { bigint: true }).catch(onError(["ENOENT", "ENOTDIR"], undefined));
  if (!stats?.isFile()) return undefined;
  return kept(fileHashes, `${path}\0${stats.size}\0${stats.ctimeNs}`, async () => {
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(path)) hash.update(chunk);
    return hash.digest("hex");
  });
}
