import { constants, createHash, privateDecrypt, randomUUID } from "node:crypto";
import { mapEntries } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { andThen, onFirstUse } from "../eventually.ts";
import { define, type FunctionTable, ofText, ofTwoTexts } from "./define.ts";
import { fromBase64, fromUtf8, orInvalid } from "./encoding.ts";

const bcrypt = onFirstUse(() => import("bcryptjs"));

type Digest = (content: string | Uint8Array) => string;

function digest(algorithm: string, encoding: "hex" | "base64" = "hex"): Digest {
  return (content) => createHash(algorithm).update(content).digest(encoding);
}

/** Each has a function of its name for a string, and one with `file` in front for a file. */
export const DIGESTS: Readonly<Record<string, Digest>> = {
  base64sha256: digest("sha256", "base64"),
  base64sha512: digest("sha512", "base64"),
  md5: digest("md5"),
  sha1: digest("sha1"),
  sha256: digest("sha256"),
  sha512: digest("sha512"),
};

/** RFC 4122's namespaces differ in one digit. */
const NAMESPACES = ["dns", "url", "oid", undefined, "x500"];

function nameBasedId(namespace: string, name: string): string {
  const known = NAMESPACES.indexOf(namespace);
  const hex = known < 0 ? namespace.replace(/^urn:uuid:|[{}-]/g, "") : `6ba7b81${known}9dad11d180b400c04fd430c8`;
  if (!/^[\da-f]{32}$/i.test(hex)) throw invalid("the namespace must be dns, url, oid, x500 or a UUID");
  const bytes = createHash("sha1").update(Buffer.from(hex, "hex")).update(name).digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x50, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString("hex", 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** Node 20 no longer takes off PKCS #1 padding, for fear of a remote caller who times it. Here there is none. */
function decrypt(cipherText: string, key: string): string {
  const padded = orInvalid("this can't be decrypted with that key", () =>
    privateDecrypt({ key, padding: constants.RSA_NO_PADDING }, fromBase64(cipherText)),
  );
  const end = padded.indexOf(0, 2);
  if (padded.readUInt16BE() !== 2 || end < 10) throw invalid("this can't be decrypted with that key");
  return fromUtf8(padded.subarray(end + 1));
}

export const CRYPTO_FUNCTIONS: FunctionTable = {
  ...mapEntries(DIGESTS, (hash) => ofText(hash)),
  bcrypt: define(["string", "int?"], ([text, cost = 10]) => {
    if (cost > 31) throw invalid("the cost can be 31 at most");
    return andThen(bcrypt(), ({ hashSync, genSaltSync }) =>
      hashSync(text, genSaltSync(cost < 4 ? 10 : cost).replace("$2b$", "$2a$")),
    );
  }),
  rsadecrypt: ofTwoTexts(decrypt),
  uuid: define([], () => randomUUID()),
  uuidv5: ofTwoTexts(nameBasedId),
};
