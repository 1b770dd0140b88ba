import { createCipheriv, createDecipheriv, pbkdf2, randomBytes } from "node:crypto";
import { promisify } from "node:util";

const TAG_BYTES = 16;

/** Pulumi's own form, in config and in state: `v1:NONCE:DATA`, with AES-256-GCM and the tag at the end of the data. */
export function encrypt(key: Buffer, text: string): string {
  const nonce = randomBytes(12);
  const cipher = createCipheriv("aes-256-gcm", key, nonce);
  const data = Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]);
  return `v1:${nonce.toString("base64")}:${data.toString("base64")}`;
}

/** Undefined if it was not encrypted with this key. */
export function decrypt(key: Buffer, ciphertext: string): string | undefined {
  const [, nonce = "", encoded = ""] = ciphertext.split(":");
  const data = Buffer.from(encoded, "base64");
  try {
    const cipher = createDecipheriv("aes-256-gcm", key, Buffer.from(nonce, "base64"), { authTagLength: TAG_BYTES });
    cipher.setAuthTag(data.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(data.subarray(0, -TAG_BYTES)), cipher.final()]).toString();
  } catch {
    return undefined;
  }
}

export function deriveKey(passphrase: string, base64Salt: string): Promise<Buffer> {
  return promisify(pbkdf2)(passphrase, Buffer.from(base64Salt, "base64"), 1_000_000, 32, "sha256");
}
