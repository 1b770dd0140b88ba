import * as z from "zod";
import { type Code, type Diagnostic, error, Failure, type Position, suggest } from "../core/diagnostics.ts";
import { toPlain } from "../core/json.ts";
import {
  field,
  formatPath,
  hasUnknown,
  isList,
  isMap,
  markSecret,
  SECRET_TEXT,
  Secret,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../core/values.ts";
import { kindOf, unwrap } from "../expr/datum.ts";
import { closest, type Node } from "./nodes.ts";

type Schema = z.core.$ZodType;

/** A schema without what only makes it optional or gives it a default. */
export function bare(schema: Schema): Schema {
  const { def } = schema._zod;
  if ("innerType" in def) return bare(def.innerType as Schema);
  return schema instanceof z.ZodPipe ? bare(schema.in) : schema;
}

/** The schema of a map's entry or a list's item. Undefined for a key that has no place there. */
export function partOf(schema: Schema, key: string): Schema | undefined {
  if (schema instanceof z.ZodArray) return schema.element;
  if (schema instanceof z.ZodRecord) return schema.valueType;
  if (!(schema instanceof z.ZodObject)) return undefined;
  const rest = schema.def.catchall;
  return field<Schema>(schema.shape, key) ?? (rest instanceof z.ZodNever ? undefined : rest);
}

export function shapeOf(schema: Schema): "map" | "list" | "scalar" {
  if (schema instanceof z.ZodObject || schema instanceof z.ZodRecord) return "map";
  return schema instanceof z.ZodArray ? "list" : "scalar";
}

const WANTED: Readonly<Record<string, string>> = {
  object: "a map",
  record: "a map",
  array: "a list",
  string: "text",
  boolean: "true or false",
  int: "a whole number",
};

interface Issue {
  readonly code: Code;
  readonly path: ValuePath;
  readonly message: string;
  readonly hint?: string;
  readonly onKey?: boolean;
}

const label = (path: ValuePath): string => formatPath(path) || "this file";

class Checker {
  readonly issues: Issue[] = [];

  /** Checks what can be checked piece by piece, and turns numbers to text where text is wanted. */
  walk(outer: Schema, value: Value, path: ValuePath): Value {
    const open = unwrap(value);
    if (open instanceof Unknown) return value;
    let schema = bare(outer);
    const shape = isMap(open) ? "map" : isList(open) ? "list" : "scalar";
    if (schema instanceof z.ZodUnion) {
      const fitting = schema.options.map(bare).filter((option) => shapeOf(option) === shape);
      if (fitting.length === 1) schema = fitting[0] ?? schema;
    }
    if (schema instanceof z.ZodUnknown || schema instanceof z.ZodAny) return value;
    const secret = value instanceof Secret;
    const keep = (item: Value): Value => (secret ? markSecret(item) : item);
    if (isMap(open) && shapeOf(schema) === "map") return this.entries(schema, open, path, secret);
    if (isList(open) && schema instanceof z.ZodArray) {
      const { element } = schema;
      return open.map((item, index) => this.walk(element, keep(item), [...path, index]));
    }
    const text = schema._zod.def.type === "string" ? textOf(open) : undefined;
    const result = text === undefined ? value : keep(text);
    this.parse(outer, result, path);
    return result;
  }

  private entries(schema: Schema, map: ValueMap, path: ValuePath, secret: boolean): Value {
    const entries: [string, Value][] = [];
    for (const [key, item] of Object.entries(map)) {
      const part = partOf(schema, key);
      const shown = secret && !(part && schema instanceof z.ZodObject) ? SECRET_TEXT : key;
      const here = [...path, shown];
      if (part === undefined) {
        const hint = suggest(shown, Object.keys((schema as z.ZodObject).shape));
        const message = `unknown key "${shown}"${path.length > 0 ? ` in ${label(path)}` : ""}`;
        this.issues.push({ code: "unknown-key", path: here, message, hint, onKey: true });
        continue;
      }
      const refusal = schema instanceof z.ZodRecord ? z.safeParse(schema.keyType, key).error?.issues[0] : undefined;
      if (refusal) {
        const message = `"${shown}" can't be a key of ${label(path)}: ${refusal.message}`;
        this.issues.push({ code: "invalid-key", path: here, message, onKey: true });
      }
      if (unwrap(item) !== null || !nullUnsets(part)) {
        entries.push([key, this.walk(part, secret ? markSecret(item) : item, here)]);
      }
    }
    return Object.fromEntries(entries);
  }

  parse(schema: Schema, value: Value, base: ValuePath): void {
    if (hasUnknown(value)) return;
    for (const issue of z.safeParse(schema, toPlain(value)).error?.issues ?? []) {
      const path = [...base, ...(issue.path as ValuePath)];
      const found = issue.path.length === 0 ? value : undefined;
      if (issue.code === "invalid_type" && found === undefined) {
        this.issues.push({ code: "missing-key", path, message: `${label(path)} is required` });
      } else if (issue.code === "invalid_type" && found !== undefined) {
        const message = `${label(path)} must be ${WANTED[issue.expected] ?? `a ${issue.expected}`}, not ${kindOf(found)}`;
        const listed = issue.expected === "array" && found !== null;
        this.issues.push({ code: "wrong-type", path, message, hint: listed ? "write a list as [a, b]" : undefined });
      } else if (issue.code === "invalid_value") {
        const allowed = issue.values.map(String);
        const hint = typeof found === "string" ? suggest(found, allowed) : undefined;
        const message = `${label(path)} must be one of: ${allowed.join(", ")}`;
        this.issues.push({ code: "invalid-value", path, message, hint: hint?.startsWith("did") ? hint : undefined });
      } else this.issues.push({ code: "invalid-value", path, message: `${label(path)}: ${issue.message}` });
    }
  }
}

/** A null setting counts as unset. Booleans are the exception: guessing at a null `protect` would be too costly. */
export function nullUnsets(schema: Schema): boolean {
  return !["boolean", "unknown", "any"].includes(bare(schema)._zod.def.type);
}

export interface Subject {
  /** What the value is called, such as `["tofu"]`. */
  readonly path: ValuePath;
  /** The nodes that it was merged from. */
  readonly nodes: readonly Node[];
  readonly fallback?: Position;
}

function diagnose(issues: readonly Issue[], { path: base, nodes, fallback }: Subject): Diagnostic[] {
  return issues.map(({ code, path, message, hint, onKey }) => {
    const node = closest(nodes, path.slice(base.length));
    return error(code, message, { hint, at: (onKey ? node?.keyAt : undefined) ?? node?.at ?? fallback });
  });
}

/** Checks one layer's part of a value. Missing keys are no error here, since other layers may set them. */
export function checkPart(schema: Schema, value: Value, subject: Subject): Diagnostic[] {
  const checker = new Checker();
  checker.walk(schema, value, subject.path);
  return diagnose(checker.issues, subject);
}

/** Checks a final value as far as it is known, and returns it with numbers turned to text where text is wanted. */
export function conform(schema: Schema, value: Value, subject: Subject): Value {
  const checker = new Checker();
  const result = checker.walk(schema, value, subject.path);
  if (checker.issues.length === 0 && typeof result === "object") checker.parse(schema, result, subject.path);
  if (checker.issues.length > 0) throw new Failure(diagnose(checker.issues, subject));
  return result;
}

/** Leaves out what is undefined, so that equal settings compare equal. */
export function defined<T extends object>(settings: T): T {
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined)) as T;
}
