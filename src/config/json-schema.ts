import * as z from "zod";
import { mapEntries } from "../core/values.ts";
import type { Members } from "./model.ts";
import { type FileKind, LITERAL, schemasFor } from "./schema.ts";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

const EXPRESSION = "\\$\\{";

const TITLES: Readonly<Record<FileKind, string>> = {
  project: "stackctl.yaml: the root of a stackctl project",
  layer: "A layer of a stackctl project",
  environment: "env.yaml: an environment of a stackctl project",
};

function loosenParts(schema: JsonSchema): JsonSchema {
  const { properties, additionalProperties, items, anyOf } = schema;
  const part = (inner: unknown): JsonSchema => loosen(inner as JsonSchema);
  return {
    ...schema,
    ...(properties && { properties: mapEntries(properties, part) }),
    ...(typeof additionalProperties === "object" && { additionalProperties: part(additionalProperties) }),
    ...(items && { items: part(items) }),
    ...(anyOf && { anyOf: anyOf.map(part) }),
  };
}

/**
 * From the schema of a final value to that of one layer's part of it, which may be an expression, may be null, may
 * leave keys to other layers, and may be a number or boolean where text is wanted.
 */
function loosen(strict: JsonSchema): JsonSchema {
  const { literal, required: _, ...schema } = loosenParts(strict);
  if (schema.type === undefined) return schema;
  const own = [schema.type].flat() as string[];
  const typed = (...more: string[]): JsonSchema => ({ type: [...new Set([...own, ...more])] }) as unknown as JsonSchema;
  const nullable = own.includes("boolean") ? [] : ["null"];
  if (!own.includes("string")) {
    // `pattern` applies to strings alone, and editors explain a list of types better than they do `anyOf`.
    return literal
      ? { ...schema, ...typed(...nullable) }
      : { ...schema, ...typed(...nullable, "string"), pattern: EXPRESSION };
  }
  const { description, ...text } = { ...schema, ...typed("number", "boolean", "null") };
  if (literal || !(text.pattern || text.enum)) return { description, ...text };
  return { description, anyOf: [text, { type: "string", pattern: EXPRESSION }, { type: "null" }] };
}

/** For editors: the schemas of `stackctl.yaml`, of any other layer's file, and of `env.yaml`. */
export function jsonSchemas(members: Members): Record<FileKind, JsonSchema> {
  const schemas = schemasFor(members);
  const convert = (kind: FileKind): JsonSchema => {
    const strict = z.toJSONSchema(schemas[kind], {
      target: "draft-7",
      io: "input",
      override: ({ zodSchema, jsonSchema }) => {
        if (LITERAL.has(zodSchema)) jsonSchema.literal = true;
      },
    });
    // An empty file is a layer too.
    const type = strict.required ? "object" : ["object", "null"];
    return { title: TITLES[kind], ...loosenParts(strict), type } as JsonSchema;
  };
  return { project: convert("project"), layer: convert("layer"), environment: convert("environment") };
}
