import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import * as z from "zod";
import { type DocumentFormat, readDocument, writeDocument } from "./document.ts";

const CIPHER = "aes-256-gcm";

const KEY: DocumentFormat<{ readonly key: string }> = {
  name: "rescue-key",
  version: 1,
  schema: z.object({ key: z.string().regex(/^[0-9a-f]{64}$/) }),
  remedy: "restore the object's previous version, or delete it if no sealed rescue file is waiting",
};

const schema = z.object({ project: z.string(), id: z.string(), iv: z.base64(), tag: z.base64(), data: z.base64() });

/** A rescue file in a form that anyone may read. Only the stack that it belongs to stands in clear. */
export type Sealed = Readonly<z.infer<typeof schema>>;

const SEALED: DocumentFormat<Sealed> = {
  name: "sealed-state",
  version: 1,
  schema,
  remedy: "download the job's artefact again, and unpack it",
};

export function newKeyDocument(): string {
  return writeDocument(KEY, { key: randomBytes(32).toString("hex") });
}

export function readKey(bytes: Uint8Array, where: string): Buffer {
  return Buffer.from(readDocument(KEY, bytes, where).key, "hex");
}

export function seal(project: string, id: string, state: Buffer, key: Buffer): string {
  const iv = randomBytes(12);
  const cipher = createCipheriv(CIPHER, key, iv).setAAD(Buffer.from(`${project}/${id}`));
  const data = Buffer.concat([cipher.update(state), cipher.final()]).toString("base64");
  const tag = cipher.getAuthTag().toString("base64");
  return writeDocument(SEALED, { project, id, iv: iv.toString("base64"), tag, data });
}

export function readSealed(bytes: Uint8Array, where: string): Sealed {
  return readDocument(SEALED, bytes, where);
}

/** Undefined if the key is another, or the file was changed. */
export function unseal({ project, id, iv, tag, data }: Sealed, key: Buffer): Buffer | undefined {
  try {
    const decipher = createDecipheriv(CIPHER, key, Buffer.from(iv, "base64"), { authTagLength: 16 });
    decipher.setAAD(Buffer.from(`${project}/${id}`)).setAuthTag(Buffer.from(tag, "base64"));
    return Buffer.concat([decipher.update(data, "base64"), decipher.final()]);
  } catch {
    return undefined;
  }
}
