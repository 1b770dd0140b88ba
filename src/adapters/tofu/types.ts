import * as z from "zod";
import { field, mapEntries, type ValuePath } from "../../core/values.ts";

/** A value's type, as the tool writes it in JSON. */
export type Type =
  | string
  | readonly ["list" | "set" | "map", Type]
  | readonly ["tuple", readonly Type[]]
  | readonly ["object", Readonly<Record<string, Type>>];

/** Whether the list at a path of a resource or an output is a set. Undefined where that is not known. */
export type IsSet = (address: string, path: ValuePath) => boolean | undefined;

/** Whether a value of this type has a set at the path. */
export function hasSetAt(type: Type | undefined, [step, ...rest]: ValuePath): boolean {
  if (type === undefined || typeof type === "string") return false;
  if (step === undefined) return type[0] === "set";
  if (type[0] === "object") return hasSetAt(field(type[1], String(step)), rest);
  return hasSetAt(type[0] === "tuple" ? type[1][Number(step)] : type[1], rest);
}

/** A block, or an attribute with attributes of its own, in what `providers schema -json` prints. */
interface Nested {
  readonly nesting_mode?: string;
  readonly block?: Nested;
  readonly attributes?: Readonly<Record<string, { readonly type?: Type; readonly nested_type?: Nested }>>;
  readonly block_types?: Readonly<Record<string, Nested>>;
}

type Schemas = Readonly<Record<string, Nested>>;

interface ProviderSchemas {
  readonly provider_schemas?: Readonly<Record<string, { resource_schemas?: Schemas; action_schemas?: Schemas }>>;
}

/** The type of each kind of resource and action, by a key such as `PROVIDER resource aws_vpc`. */
export function typesIn({ provider_schemas = {} }: ProviderSchemas): Map<string, Type> {
  const types = new Map<string, Type>();
  for (const [provider, { resource_schemas, action_schemas }] of Object.entries(provider_schemas)) {
    for (const [kind, schemas = {}] of Object.entries({ resource: resource_schemas, action: action_schemas })) {
      for (const [name, schema] of Object.entries(schemas)) types.set(`${provider} ${kind} ${name}`, typeOf(schema));
    }
  }
  return types;
}

function typeOf(nested: Nested): Type {
  const { attributes = {}, block_types = {} } = nested.block ?? nested;
  const members = {
    ...mapEntries(attributes, ({ type, nested_type }) => (nested_type ? typeOf(nested_type) : (type ?? "dynamic"))),
    ...mapEntries(block_types, typeOf),
  };
  const mode = nested.nesting_mode;
  return mode === "list" || mode === "set" || mode === "map" ? [mode, ["object", members]] : ["object", members];
}

/** A map is read as pairs, because an output may be named `__proto__`. */
export function byName<T>(schema: z.ZodType<T>): z.ZodType<[string, T][]> {
  return z.preprocess((map) => Object.entries(map ?? {}), z.array(z.tuple([z.string(), schema]))).default([]);
}
