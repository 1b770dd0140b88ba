import { Failure } from "../../core/diagnostics.ts";
import { isList, isMap, Numeral, type Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { entriesOf } from "../kinds.ts";
import { numberText } from "../numbers.ts";
import { parseJsonData } from "../parse/json.ts";
import type { Expression } from "../syntax.ts";

/** As `jsonencode` writes a known value, byte for byte: keys in order, and HTML's special characters escaped. */
export function encodeJson(value: Value): string {
  if (value instanceof Numeral) return numberText(value);
  if (isList(value)) return `[${value.map(encodeJson)}]`;
  if (isMap(value)) return `{${entriesOf(value).map(([key, item]) => `${encodeJson(key)}:${encodeJson(item)}`)}}`;
  const hex = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, hex);
}

export function decodeJson(text: string): Value {
  try {
    return dataOf(parseJsonData(text, ""));
  } catch (thrown) {
    const problem = thrown instanceof Failure ? thrown.diagnostics[0] : undefined;
    if (problem === undefined) throw thrown;
    if (problem.code !== "hcl-syntax") throw new Failure([{ ...problem, at: undefined }]);
    throw invalid(`this is not valid JSON, on its line ${problem.at?.line}`);
  }
}

function dataOf(data: Expression): Value {
  if (data.kind === "tuple") return data.items.map(dataOf);
  if (data.kind === "object") return Object.fromEntries(data.entries.map((entry) => entry.map(dataOf)));
  return data.kind === "literal" ? data.value : null;
}
