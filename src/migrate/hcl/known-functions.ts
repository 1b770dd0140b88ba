import { createHash } from "node:crypto";
import { isIPv4 } from "node:net";
import { posix } from "node:path";
import { field, mapEntries, Numeral } from "../../core/values.ts";
import { decodeJson, decodeYaml, encodeJson, goPattern } from "./encoding.ts";
import { SETS } from "./evaluate.ts";
import { count, fingerprint, list, map, numeral, Stuck, type Term, text, truth, typeOf } from "./term.ts";

export type HclFunction = (...args: Term[]) => Term;

const strings =
  (work: (...args: string[]) => Term): HclFunction =>
  (...args) =>
    work(...args.map(text));
const numbers =
  (work: (...args: number[]) => number): HclFunction =>
  (...args) =>
    Numeral.of(work(...args.map(count)));
const nullable =
  (convert: (term: Term) => Term): HclFunction =>
  (term) =>
    term === null ? null : convert(term);
const digest = (algorithm: string, encoding: "hex" | "base64" = "hex"): HclFunction =>
  strings((value) => createHash(algorithm).update(value).digest(encoding));
const characters = (value: string): string[] => [...new Intl.Segmenter().segment(value)].map(({ segment }) => segment);

/** HCL's functions, for arguments that are known in full. */
export const KNOWN_FUNCTIONS: Readonly<Record<string, HclFunction>> = {
  abs: numbers(Math.abs),
  ceil: numbers(Math.ceil),
  floor: numbers(Math.floor),
  max: numbers(Math.max),
  min: numbers(Math.min),

  chomp: strings((value) => value.replace(/(\r?\n)+$/, "")),
  endswith: strings((value, end) => value.endsWith(end)),
  indent: (width, value) => text(value).replaceAll("\n", `\n${" ".repeat(count(width))}`),
  lower: strings((value) => value.toLowerCase()),
  regex: strings((pattern, value) => {
    const match = goPattern(pattern).exec(value);
    if (!match) throw new Stuck("the pattern does not match", "error");
    return captures(match);
  }),
  regexall: strings((pattern, value) => [...value.matchAll(goPattern(pattern, "g"))].map(captures)),
  replace: strings(replace),
  split: strings((separator, value) => value.split(separator)),
  startswith: strings((value, start) => value.startsWith(start)),
  strcontains: strings((value, part) => value.includes(part)),
  substr: (value, offset, length) => {
    const rest = characters(text(value)).slice(count(offset));
    return (count(length) < 0 ? rest : rest.slice(0, count(length))).join("");
  },
  title: strings((value) => value.replace(/(?<![\p{L}\p{N}_])\p{L}/gu, (letter) => letter.toUpperCase())),
  trim: strings((value, cut) => {
    const kept = [...value].map((character) => !cut.includes(character));
    return [...value].slice(kept.indexOf(true), kept.lastIndexOf(true) + 1).join("");
  }),
  trimprefix: strings((value, start) => (value.startsWith(start) ? value.slice(start.length) : value)),
  trimspace: strings((value) => value.trim()),
  trimsuffix: strings((value, end) => (value.endsWith(end) ? value.slice(0, value.length - end.length) : value)),
  upper: strings((value) => value.toUpperCase()),
  basename: strings((value) => posix.basename(value) || (value ? "/" : ".")),
  dirname: strings((value) => posix.join(value.slice(0, value.lastIndexOf("/") + 1), ".").replace(/(.)\/$/, "$1")),

  alltrue: (items) => list(items).every(truth),
  anytrue: (items) => list(items).some(truth),
  compact: (items) => list(items).flatMap((item) => (item === null || item === "" ? [] : [text(item)])),
  contains: (items, wanted) => list(items).map(fingerprint).includes(fingerprint(wanted)),
  distinct: (items) => distinct(oneType(list(items))),
  index: (items, wanted) => {
    const position = list(items).map(fingerprint).indexOf(fingerprint(wanted));
    if (position < 0) throw new Stuck("the list has no such item", "error");
    return Numeral.of(position);
  },
  length: (value) =>
    Numeral.of(typeof value === "string" ? characters(value).length : Object.keys(value ?? list(value)).length),
  range: (...args) => {
    const [start = 0, end = 0, step = start <= end ? 1 : -1] = (args.length === 1 ? ["0", ...args] : args).map(count);
    const length = Math.ceil((end - start) / step);
    if (!(length <= 1024)) throw new Stuck("a range holds 1024 numbers at most", "error");
    return Array.from({ length }, (_item, index) => Numeral.of(start + index * step));
  },
  setunion: (...sets) => toSet(sets.flatMap(list)),
  sort: (items) => list(items).map(text).sort(),

  tobool: nullable(truth),
  tolist: nullable((items) => oneType(list(items))),
  tomap: nullable((entries) =>
    mixed(Object.values(map(entries))) ? mapEntries(map(entries), (item) => nullable(text)(item)) : entries,
  ),
  tonumber: nullable(numeral),
  toset: nullable((items) => toSet(list(items))),
  tostring: nullable(text),

  base64decode: strings((value) => Buffer.from(value, "base64").toString()),
  base64encode: strings((value) => Buffer.from(value).toString("base64")),
  base64sha256: digest("sha256", "base64"),
  jsondecode: strings(decodeJson),
  jsonencode: encodeJson,
  md5: digest("md5"),
  sha1: digest("sha1"),
  sha256: digest("sha256"),
  yamldecode: strings(decodeYaml),

  cidrhost: (prefix, host) => {
    const { base, size } = network(prefix);
    return address(base + (count(host) < 0 ? size : 0) + count(host));
  },
  cidrsubnet: (prefix, bits, index) => {
    const { base, size, length } = network(prefix);
    if (count(index) >= 2 ** count(bits)) throw new Stuck("the prefix has no such subnet", "error");
    return `${address(base + (count(index) * size) / 2 ** count(bits))}/${length + count(bits)}`;
  },
};

function captures(match: RegExpMatchArray): Term {
  if (match.groups) return mapEntries(match.groups, (group) => group ?? null);
  return match.length > 1 ? match.slice(1).map((group) => group ?? null) : match[0];
}

function replace(value: string, search: string, replacement: string): string {
  if (!/^\/.*\/$/s.test(search)) return value.replaceAll(search, () => replacement);
  const pattern = goPattern(search.slice(1, -1), "g");
  let result = "";
  let from = 0;
  for (const match of value.matchAll(pattern)) {
    // Unlike JavaScript, Go takes no empty match straight after another match.
    if (match[0] === "" && match.index === from && from > 0) continue;
    result += value.slice(from, match.index);
    result += replacement.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_all, braced?: string, bare?: string) => {
      const name = braced ?? bare;
      return name === undefined ? "$" : (match[Number(name)] ?? field(match.groups ?? {}, name) ?? "");
    });
    from = match.index + match[0].length;
  }
  return result + value.slice(from);
}

function mixed(items: readonly Term[]): boolean {
  return (
    items.some((item) => typeof item === "string") && items.some((item) => item !== null && typeOf(item) !== "string")
  );
}

/** A list's items share one type, so numbers among strings become strings. */
function oneType(items: readonly Term[]): Term[] {
  return mixed(items) ? items.map((item) => (item === null ? null : text(item))) : [...items];
}

function distinct(items: readonly Term[]): Term[] {
  return [...new Map(items.map((item) => [fingerprint(item), item])).values()];
}

function toSet(items: readonly Term[]): Term {
  const set = distinct(oneType(items));
  if (set.every((item) => typeof item === "string")) set.sort();
  else if (set.every((item) => item instanceof Numeral)) set.sort((a, b) => count(a) - count(b));
  else throw new Stuck("the order of a set of maps or lists can't be reproduced");
  SETS.add(set);
  return set;
}

function network(prefix: Term): { base: number; size: number; length: number } {
  const [host = "", bits] = text(prefix).split("/");
  if (!isIPv4(host)) throw new Stuck("only IPv4 prefixes are translated");
  const size = 2 ** (32 - count(bits));
  const value = host.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
  return { base: value - (value % size), size, length: count(bits) };
}

function address(value: number): string {
  return [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join(".");
}
