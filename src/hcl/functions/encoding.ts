import { isUtf8 } from "node:buffer";
import { gunzipSync } from "node:zlib";
import { failure } from "../../core/diagnostics.ts";
import type { Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { andThen, type Eventually, onFirstUse } from "../eventually.ts";
import { listOf } from "../kinds.ts";
import { LIMITS } from "../limits.ts";
import { markedLeaves, SecretDocument, unwrap } from "../marks.ts";
import type { HclFunction } from "../scope.ts";
import { charset } from "./charsets.ts";
import { define, type FunctionTable, ofText, ofTwoTexts } from "./define.ts";
import { decodeJson, encodeJson } from "./json.ts";
import { decodeYaml } from "./yaml-decode.ts";
import { encodeYaml } from "./yaml-encode.ts";

const csv = onFirstUse(() => import("csv-parse/sync"));

const DOCUMENTS_KEPT = 64;

export function fromBase64(text: string): Buffer {
  const compact = text.replace(/[\r\n]/g, "");
  if (compact.length % 4 > 0 || !/^[A-Za-z\d+/]*={0,2}$/.test(compact)) throw invalid("this is not valid Base64");
  return Buffer.from(compact, "base64");
}

export function fromUtf8(bytes: Uint8Array): string {
  if (!isUtf8(bytes)) throw invalid("the content is not UTF-8 text");
  return Buffer.from(bytes).toString();
}

/** Thousands of units may decode the same file, so the last few results are kept. */
function decoder(decode: (text: string) => Eventually<Value>): HclFunction {
  const recent = new Map<string, Eventually<Value>>();
  const run = ofText((text) => {
    const value = recent.get(text) ?? decode(text);
    recent.delete(text);
    if (!(value instanceof Promise)) recent.set(text, value);
    if (recent.size > DOCUMENTS_KEPT) recent.delete(recent.keys().next().value as string);
    return value;
  });
  return (args, call) => {
    const result = run(args, call) as Eventually<Value>;
    return args[0] instanceof SecretDocument ? andThen(result, (value) => markedLeaves(unwrap(value))) : result;
  };
}

function decodeCsv(text: string): Eventually<Value> {
  return andThen(csv(), ({ parse }) => {
    const [names, ...rows] = orInvalid("this is not valid CSV", () =>
      parse(text.replaceAll("\r\n", "\n"), { skip_empty_lines: true, record_delimiter: "\n" }),
    );
    if (names === undefined) throw invalid("there is no header line");
    if (new Set(names).size < names.length) throw invalid("two columns have the same name");
    return listOf(rows.map((row) => Object.fromEntries(names.map((name, index) => [name, row[index] ?? ""]))));
  });
}

/** For a library's own error, whose message may quote what it was given. */
export function orInvalid<T>(message: string, work: () => T): T {
  try {
    return work();
  } catch {
    throw invalid(message);
  }
}

function percentEncoded(character: string): string {
  return `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
}

export const ENCODING_FUNCTIONS: FunctionTable = {
  base64decode: ofText((text) => fromUtf8(fromBase64(text))),
  base64encode: ofText((text) => Buffer.from(text).toString("base64")),
  base64gunzip: ofText((text) =>
    fromUtf8(orInvalid("this is not gzip data", () => gunzipSync(fromBase64(text), { maxOutputLength: LIMITS.text }))),
  ),
  // Node compresses to other bytes than Go does, and a changed `user_data` replaces a machine.
  base64gzip: ofText(() => {
    throw failure("hcl-unsupported", "base64gzip() is not supported: its bytes would differ from OpenTofu's", {
      hint: "pass the plain text, and call base64gzip() in the module",
    });
  }),
  csvdecode: ofText(decodeCsv),
  jsondecode: decoder(decodeJson),
  jsonencode: define(["any"], ([value]) => encodeJson(value)),
  textdecodebase64: ofTwoTexts((text, name) => charset(name).decode(fromBase64(text))),
  textencodebase64: ofTwoTexts((text, name) => {
    const { encode, decode } = charset(name);
    if (decode(encode(text)) !== text) throw invalid(`the text has characters that ${name} lacks`);
    return encode(text).toString("base64");
  }),
  urldecode: ofText((text) =>
    orInvalid("this is not URL-encoded", () => decodeURIComponent(text.replaceAll("+", " "))),
  ),
  urlencode: ofText((text) =>
    encodeURIComponent(Buffer.from(text).toString())
      .replace(/[!'()*]/g, percentEncoded)
      .replaceAll("%20", "+"),
  ),
  yamldecode: decoder(decodeYaml),
  yamlencode: define(["any"], ([value]) => encodeYaml(value)),
};
