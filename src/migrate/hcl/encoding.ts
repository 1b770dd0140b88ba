import { parseDocument } from "yaml";
import { fromPlain, parseJson } from "../../core/json.ts";
import { Numeral, sortedEntries } from "../../core/values.ts";
import { isTermList, isTermMap, Stuck, type Term } from "./term.ts";

/** As `jsonencode` writes it, byte for byte: keys in order, and HTML's special characters escaped. */
export function encodeJson(term: Term): string {
  if (term instanceof Numeral) return term.json;
  if (isTermList(term)) return `[${term.map(encodeJson).join(",")}]`;
  if (isTermMap(term)) {
    return `{${sortedEntries(term).map(([key, item]) => `${encodeJson(key)}:${encodeJson(item)}`)}}`;
  }
  const hex = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(term).replace(/[<>&\u2028\u2029]/g, hex);
}

export function decodeJson(source: string): Term {
  try {
    return parseJson(source) as Term;
  } catch {
    throw new Stuck("this is not valid JSON", "error");
  }
}

export function decodeYaml(source: string): Term {
  const document = parseDocument(source, {
    schema: "core",
    merge: true,
    intAsBigInt: true,
    uniqueKeys: false,
    // `yamldecode` keeps YAML 1.1's booleans.
    customTags: [yamlBoolean(/^(y|Y|yes|Yes|YES|on|On|ON)$/, true), yamlBoolean(/^(n|N|no|No|NO|off|Off|OFF)$/, false)],
  });
  if (document.errors.length > 0) throw new Stuck("this is not valid YAML", "error");
  return fromPlain(document.toJS()) as Term;
}

function yamlBoolean(test: RegExp, value: boolean): { tag: string; default: true; test: RegExp; resolve(): boolean } {
  return { tag: "tag:yaml.org,2002:bool", default: true, test, resolve: () => value };
}

/** A Go regular expression, whose flags stand at its start. */
export function goPattern(source: string, flags = ""): RegExp {
  const [, leading = "", rest = ""] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(source) ?? [];
  try {
    if (/\[:\w+:\]|\\[ApPQz]/.test(rest)) throw new SyntaxError("JavaScript reads these differently");
    return new RegExp(rest.replaceAll("(?P<", "(?<"), leading + flags);
  } catch {
    throw new Stuck(`the pattern ${JSON.stringify(source)} has no equivalent in JavaScript's syntax`);
  }
}
