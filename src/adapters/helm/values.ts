import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { isNode, LineCounter, parse, parseDocument } from "yaml";
import { type Diagnostic, error, type Position } from "../../core/diagnostics.ts";
import { fromPlain, stringifyJson } from "../../core/json.ts";
import { once } from "../../core/once.ts";
import {
  formatPath,
  leaves,
  mapLeaves,
  Numeral,
  partAt,
  pathsWhere,
  reveal,
  Secret,
  Unknown,
  type Value,
  type ValuePath,
} from "../../core/values.ts";
import { attempt } from "../../host/expected.ts";
import type { ResolvedStack } from "../contract/index.ts";
import { valueAt } from "../value-at.ts";
import type { ChartFiles } from "./chart.ts";

/** From here on, a template prints a number as `1e+06`. */
const PRINTED_WITH_EXPONENT = 1e6;

/**
 * The inputs as Helm reads them from standard input. Helm makes a float of every number, which would turn the tag 1.10
 * into 1.1. So a number that would not print as it was typed goes as text, unless the chart's default is a number.
 */
export function valuesText(inputs: Value, files: ChartFiles): string {
  const defaults = once(() =>
    attempt(() => fromPlain(parse(`${files.get("values.yaml") ?? ""}`, { uniqueKeys: false, logLevel: "silent" }))),
  );
  const fitted = mapLeaves(reveal(inputs), (leaf, path) => {
    if (!(leaf instanceof Numeral)) return leaf;
    const number = Number(leaf.json);
    if (String(number) !== leaf.text) return valueAt(defaults(), ...path) instanceof Numeral ? leaf : leaf.text;
    return Math.abs(number) >= PRINTED_WITH_EXPONENT && typeof valueAt(defaults(), ...path) === "string"
      ? leaf.text
      : leaf;
  });
  // Helm reads this as YAML, which forbids these characters, or takes them for line breaks.
  return stringifyJson(fitted).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The inputs with a stand-in for each unknown one, for a render whose objects are not used. */
export function withStandIns(inputs: Value, standIn: Value = "unknown"): Value {
  return mapLeaves(inputs, (leaf) => (leaf instanceof Unknown ? standIn : leaf));
}

/** The same inputs with other secrets of the same form. What then renders differently is derived from a secret. */
export function withOtherSecrets(inputs: Value): Value {
  const other = (leaf: Value): Value => {
    if (typeof leaf === "boolean") return !leaf;
    if (leaf instanceof Numeral) return Numeral.of(leaf.json === "1" ? 2 : 1);
    if (typeof leaf !== "string" || leaf === "") return leaf;
    const changed = leaf
      .replace(/[a-z]/g, (one) => (one === "a" ? "b" : "a"))
      .replace(/[A-Z]/g, (one) => (one === "A" ? "B" : "A"))
      .replace(/\d/g, (one) => (one === "1" ? "2" : "1"));
    return changed === leaf ? `a${leaf}a` : changed;
  };
  return mapLeaves(inputs, (leaf) => (leaf instanceof Secret ? mapLeaves(leaf.reveal(), other) : leaf));
}

/** What a chart gets from `b64dec` of each secret input that is text in base64. */
export function decodedSecrets(inputs: Value): Secret[] {
  const texts = leaves(inputs).flatMap((leaf) => (leaf instanceof Secret ? leaves(leaf.reveal()) : []));
  return texts.flatMap((text) => {
    const bytes = typeof text === "string" ? Buffer.from(text, "base64") : undefined;
    return bytes?.toString("base64") === text && bytes && isUtf8(bytes) ? [new Secret(bytes.toString())] : [];
  });
}

/** A file of values, in the work copy and as the settings name it. */
export interface ValuesFile {
  readonly path: string;
  readonly name: string;
}

/** A value that a chart's schema refuses. */
export interface Refusal {
  readonly path: ValuePath;
  readonly problem: string;
}

/** Reads both forms of Helm's message, which changed in 3.18.5. Below a subchart's name, paths are that subchart's. */
export function refusalsIn(message: string, chart: string): Refusal[] {
  if (!message.includes("values don't meet the specifications of the schema")) return [];
  let above: string[] = [];
  return message.split("\n").flatMap((line): Refusal[] => {
    const heading = /^([\w.-]+):$/.exec(line)?.[1];
    if (heading !== undefined) above = heading === chart ? [] : [heading];
    const [, pointer, dotted, problem] = /^- (?:at '(.*?)'|(\S+)): (.*)/.exec(line) ?? [];
    if (problem === undefined) return [];
    const steps = pointer
      ?.split("/")
      .slice(1)
      .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const path = [...above, ...(steps ?? (dotted === "(root)" ? [] : `${dotted}`.split(".")))].map((step) =>
      /^\d+$/.test(step) ? Number(step) : step,
    );
    const extra = /^additional propert(?:y|ies) (.*?) (?:is )?not allowed/i.exec(problem)?.[1];
    if (extra === undefined) return [{ path, problem }];
    return extra
      .split(", ")
      .map((key) => ({ path: [...path, key.replace(/^'|'$/g, "")], problem: "it has no such value" }));
  });
}

/** Whether a refusal may be of a stand-in. Helm's path lacks the charts above a subchart, and has one before `global`. */
export function mayBeOfStandIn({ path }: Refusal, inputs: Value): boolean {
  const steps = path.slice(Math.max(0, path.indexOf("global"))).map(String);
  const startsAt = (unknown: ValuePath, start: number): boolean =>
    steps.every((step, index) => String(unknown[start + index] ?? step) === step);
  return pathsWhere(inputs, (leaf) => leaf instanceof Unknown).some((unknown) =>
    unknown.some((_, start) => startsAt(unknown, start)),
  );
}

/** The error at the line that set the value: among the inputs, or else in the last file that has it. */
export function refusedValue(
  { path, problem }: Refusal,
  stack: Pick<ResolvedStack, "inputs" | "positionOf">,
  files: readonly ValuesFile[],
): Diagnostic {
  const given = partAt(stack.inputs, path);
  const inFile = given === undefined ? files.map((file) => positionIn(file, path)).findLast(Boolean) : undefined;
  const what = path.length > 0 ? formatPath(path) : "the values";
  return error(
    "refused-value",
    `the chart's schema refuses ${what}${given instanceof Secret ? ", which is secret" : `: ${problem}`}`,
    {
      at: inFile ?? stack.positionOf(["inputs", ...path.map(String)]),
      hint: "the chart's values.schema.json says what it takes",
    },
  );
}

function positionIn({ path: file, name }: ValuesFile, path: ValuePath): Position | undefined {
  const lineCounter = new LineCounter();
  const node = parseDocument(readFileSync(file, "utf8"), { lineCounter }).getIn(path, true);
  if (!isNode(node) || !node.range) return undefined;
  const { line, col } = lineCounter.linePos(node.range[0]);
  return { file: name, line, column: col };
}
