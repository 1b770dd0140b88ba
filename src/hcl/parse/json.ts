import { field } from "../../core/values.ts";
import { parseNumber } from "../numbers.ts";
import type { Attribute, Block, Body, Expression, Form, Place } from "../syntax.ts";
import { parseTemplate } from "./native.ts";
import { Source } from "./source.ts";

/** JSON can't tell a block from an attribute, so the caller names the types of block. Any other key is an attribute. */
export interface BlockSchema {
  readonly [type: string]: {
    /** How many labels it takes. A function decides that from the keys under the type's own. */
    readonly labels: number | ((keys: readonly string[]) => number);
    readonly blocks?: BlockSchema;
  };
}

const SPACE = /[ \t\r\n]*/y;
const STRING_RUN = /[^"\\]*/y;
const SCALAR = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;

/** A file in HCL's JSON syntax, such as `terragrunt.hcl.json`. Its strings are templates. */
export function parseJsonBody(text: string, file: string, schema: BlockSchema = {}): Body {
  const source = new Source(text, file);
  return bodyOf(source, readDocument(source), schema);
}

/** JSON as an expression whose strings are plain text. */
export function parseJsonData(text: string, file: string): Expression {
  return readDocument(new Source(text, file));
}

function readDocument(source: Source): Expression {
  const value = readValue(source);
  source.match(SPACE);
  if (source.offset < source.text.length) throw source.expected("the end of the JSON");
  return value;
}

function readValue(source: Source): Expression {
  source.match(SPACE);
  const start = source.offset;
  const level = source.enter();
  const form = readForm(source);
  source.leave(level);
  return { ...form, at: source.position(start), start, end: source.offset };
}

function readForm(source: Source): Form {
  if (take(source, "[")) return { kind: "tuple", items: readItems(source, "]", () => readValue(source)) };
  if (take(source, "{")) return { kind: "object", entries: readItems(source, "}", () => readEntry(source)) };
  if (source.text[source.offset] === '"') return { kind: "literal", value: readString(source) };
  const word = source.match(SCALAR);
  const value =
    word !== undefined && /^[a-z]/.test(word) ? (JSON.parse(word) as boolean | null) : parseNumber(word ?? "");
  if (value === undefined) throw source.expected("a JSON value");
  return { kind: "literal", value };
}

function readString(source: Source): string {
  const start = source.offset++;
  for (source.match(STRING_RUN); source.text[source.offset] === "\\"; source.match(STRING_RUN)) {
    source.offset = Math.min(source.offset + 2, source.text.length);
  }
  try {
    return (JSON.parse(source.text.slice(start, ++source.offset)) as string).normalize();
  } catch {
    throw source.problem("this is not a valid JSON string", start);
  }
}

function readEntry(source: Source): [Expression, Expression] {
  source.match(SPACE);
  if (source.text[source.offset] !== '"') throw source.expected("a key in quotes");
  const key = readValue(source);
  if (!take(source, ":")) throw source.expected('":"');
  return [key, readValue(source)];
}

function readItems<T>(source: Source, closing: string, read: () => T): T[] {
  const items: T[] = [];
  if (take(source, closing)) return items;
  do items.push(read());
  while (take(source, ","));
  if (!take(source, closing)) throw source.expected(`"," or "${closing}"`);
  return items;
}

function take(source: Source, sign: string): boolean {
  source.match(SPACE);
  if (source.text[source.offset] !== sign) return false;
  source.offset++;
  return true;
}

interface Member {
  readonly name: string;
  readonly value: Expression;
  readonly place: Place;
}

/** An array of objects stands for one object with all their keys. */
function membersOf(source: Source, value: Expression): Member[] {
  if (value.kind === "tuple") return value.items.flatMap((item) => membersOf(source, item));
  if (value.kind === "literal" && value.value === null) return [];
  if (value.kind !== "object") throw source.problem("expected an object", value.start);
  return value.entries.map(([key, item]) => ({
    name: key.kind === "literal" ? String(key.value) : "",
    value: item,
    place: { at: key.at, start: key.start, end: item.end },
  }));
}

function bodyOf(source: Source, object: Expression, schema: BlockSchema): Body {
  const attributes = new Map<string, Attribute>();
  const blocks: Block[] = [];
  for (const member of membersOf(source, object)) {
    const { name, value, place } = member;
    const rule = field(schema, name);
    if (rule) {
      const { labels: count } = rule;
      const wanted = typeof count === "number" ? count : count(membersOf(source, value).map((inner) => inner.name));
      const collect = ({ value: inner, place: where }: Member, labels: string[]): Block[] => {
        if (labels.length < wanted) {
          return membersOf(source, inner).flatMap((next) => collect(next, [...labels, next.name]));
        }
        const bodies =
          inner.kind === "tuple" ? inner.items : inner.kind === "literal" && inner.value === null ? [] : [inner];
        return bodies.map((body) => ({ type: name, labels, ...bodyOf(source, body, rule.blocks ?? {}), ...where }));
      };
      blocks.push(...collect(member, []));
    } else if (name !== "//") {
      if (attributes.has(name)) throw source.problem(`"${name}" is set twice`, place.start);
      attributes.set(name, { name, expression: withTemplates(value), ...place });
    }
  }
  return { attributes, blocks };
}

function withTemplates(data: Expression): Expression {
  if (data.kind === "tuple") return { ...data, items: data.items.map(withTemplates) };
  if (data.kind === "object") {
    return { ...data, entries: data.entries.map(([key, value]) => [withTemplates(key), withTemplates(value)]) };
  }
  if (data.kind !== "literal" || typeof data.value !== "string" || !/[$%]\{/.test(data.value)) return data;
  return { ...parseTemplate(data.value, data.at.file, data.at), start: data.start, end: data.end };
}
