import { failure } from "../../core/diagnostics.ts";
import { field } from "../../core/values.ts";

interface Charset {
  encode(text: string): Buffer;
  decode(bytes: Buffer): string;
}

function native(encoding: BufferEncoding): Charset {
  return { encode: (text) => Buffer.from(text, encoding), decode: (bytes) => bytes.toString(encoding) };
}

const BIG_ENDIAN: Charset = {
  encode: (text) => Buffer.from(text, "utf16le").swap16(),
  decode: (bytes) => new TextDecoder("utf-16be", { ignoreBOM: true }).decode(bytes),
};

/** The libraries for the rest read names as browsers do, and OpenTofu as IANA does. The two give different bytes. */
const CHARSETS: Readonly<Record<string, Charset>> = {
  "UTF-8": native("utf8"),
  "UTF-16LE": native("utf16le"),
  "UTF-16BE": BIG_ENDIAN,
  "UTF-16": {
    encode: (text) => BIG_ENDIAN.encode(`\uFEFF${text}`),
    decode: (bytes) => new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-16be").decode(bytes),
  },
  "ISO-8859-1": native("latin1"),
  "US-ASCII": native("ascii"),
};

export function charset(name: string): Charset {
  const found = field(CHARSETS, name.toUpperCase());
  if (found) return found;
  const hint = `use one of: ${Object.keys(CHARSETS).join(", ")}`;
  throw failure("hcl-unsupported", `the encoding "${name}" is not supported`, { hint });
}
