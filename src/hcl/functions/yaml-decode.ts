import type { Document, ParsedNode, Scalar } from "yaml";
import { failure } from "../../core/diagnostics.ts";
import { isList, isMap, Numeral, type Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { andThen, type Eventually, onFirstUse } from "../eventually.ts";
import { parseNumber } from "../numbers.ts";
import { asString } from "../types.ts";
import { readTime, writeTime } from "./time.ts";

// The library is CommonJS, so in the bundle it has only a default export.
const library = onFirstUse(async () => (await import("yaml")).default);

const MOST_REPAIRS = 200;
const TAG = "tag:yaml.org,2002:";
const SCALAR_TAGS = ["str", "binary", "bool", "int", "float", "null", "timestamp"];
const TIMESTAMP = /^(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(?:\.\d+)?(Z|[+-]\d\d:\d\d)?)?$/;

/** The library only parses. What a scalar means is OpenTofu's own mix of YAML 1.1 and 1.2. */
export function decodeYaml(text: string): Eventually<Value> {
  return andThen(library(), (yaml) => {
    const document = parse(yaml, text);
    const anchors = new Map<string, Value>();
    const read = (node: ParsedNode | null): Value => {
      if (node === null) return null;
      if (yaml.isAlias(node)) {
        if (!anchors.has(node.source)) throw invalid(`the anchor "${node.source}" must be complete before it is used`);
        return anchors.get(node.source) as Value;
      }
      const tag = node.tag?.replace(TAG, "");
      const allowed = yaml.isScalar(node) ? SCALAR_TAGS : ["seq", "map"];
      if (tag !== undefined && !allowed.includes(tag)) throw invalid(`the tag "${node.tag}" is not supported`);
      let value: Value;
      if (yaml.isScalar(node)) value = scalar(node, tag);
      else if (yaml.isSeq(node)) value = node.items.map(read);
      else value = Object.fromEntries(node.items.flatMap((pair) => entries(read(pair.key), read(pair.value))));
      if (node.anchor) anchors.set(node.anchor, value);
      return value;
    };
    return read(document.contents);
  });
}

/**
 * OpenTofu lets brackets and quoted text go on in a line that is indented too little, and the library doesn't. The
 * indentation of such a line means nothing, so it is given more.
 */
function parse(yaml: Awaited<ReturnType<typeof library>>, written: string): Document.Parsed {
  const options = { schema: "failsafe", uniqueKeys: false, strict: false, resolveKnownTags: false } as const;
  let text = written;
  for (let repairs = 0; repairs < MOST_REPAIRS; repairs++) {
    const [document, second] = yaml.parseAllDocuments(text, options);
    if (document === undefined) throw invalid("there is no YAML document in this text");
    const [problem] = document.errors;
    if (problem === undefined && second !== undefined) throw invalid("this text has more than one YAML document");
    if (problem === undefined) return document;
    const nextWord = problem.pos[0] + text.slice(problem.pos[0]).search(/\S/);
    const lineStart = text.lastIndexOf("\n", nextWord) + 1;
    const isCutOff = /^(Missing closing|Flow \w+ in block collection must be sufficiently)/.test(problem.message);
    if (!isCutOff || nextWord < problem.pos[0] || text.slice(lineStart, nextWord).trim() !== "") {
      throw invalid(`this is not valid YAML, on its line ${problem.linePos?.[0].line}`);
    }
    text = text.slice(0, lineStart) + " ".repeat(64) + text.slice(lineStart);
  }
  throw failure("hcl-unsupported", "too many lines of this YAML go on with brackets or quotes, but are not indented");
}

/** A merge takes effect where it stands, so it overrides the keys above it. */
function entries(key: Value, value: Value): [string, Value][] {
  if (key !== "<<") return [[asString(key), value]];
  return (isList(value) ? value : [value]).flatMap((merged) => {
    if (!isMap(merged)) throw invalid('only maps can be merged with "<<"');
    return Object.entries(merged);
  });
}

function scalar({ source, type }: Scalar.Parsed, tag: string | undefined): Value {
  const text = source.normalize();
  if (tag === "str" || tag === "binary" || type === "QUOTE_DOUBLE" || type === "QUOTE_SINGLE") return text;
  const value = resolved(text, tag);
  // OpenTofu reads a block of text as it does a plain scalar, and then makes a string of it.
  return type === "PLAIN" || value === null ? value : asString(value);
}

function resolved(text: string, tag: string | undefined): Value {
  if (/^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  if (/^(|~|null|Null|NULL)$/.test(text) || tag === "null") return null;
  if (/^([+-]?\.(inf|Inf|INF)|\.nan|\.NaN|\.NAN)$/.test(text)) throw invalid(`${text} is not a finite number`);
  if (/^0(o[0-7]+|x[\da-fA-F]+)$/.test(text)) return Numeral.of(BigInt(text));
  const typed = timestamp(text) ?? parseNumber(tag === undefined ? text : text.replaceAll("_", ""));
  if (typed === undefined && tag !== undefined) throw invalid(`"${text}" is not a valid ${tag}`);
  return typed ?? text;
}

function timestamp(text: string): string | undefined {
  const [, year, month, day, separator, hour, minute, second, zone] = TIMESTAMP.exec(text) ?? [];
  if (year === undefined || (zone !== undefined) !== (separator?.toUpperCase() === "T")) return undefined;
  const two = (...parts: (string | undefined)[]): string[] => parts.map((part = "") => part.padStart(2, "0"));
  const time = readTime(`${two(year, month, day).join("-")}T${two(hour, minute, second).join(":")}${zone ?? "Z"}`);
  return time && writeTime(time);
}
