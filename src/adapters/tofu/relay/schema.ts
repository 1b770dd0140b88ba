import { encodedFields, fieldsOf, numberIn } from "../protobuf.ts";

/** A call whose answer lists every type of a provider. Field numbers are the same in protocols 5 and 6. */
export interface SchemaCall {
  /** Its name in each protocol. */
  readonly names: Readonly<Record<Protocol, string>>;
  /** The fields of its answer that are maps by the name of a type. */
  readonly byType: readonly number[];
  readonly diagnostics: number;
}

export type Protocol = 5 | 6;

/** The maps are of resources, data sources, ephemeral resources, list resources and actions. */
export const SCHEMAS: SchemaCall = {
  names: { 5: "GetSchema", 6: "GetProviderSchema" },
  byType: [2, 3, 8, 9, 11],
  diagnostics: 4,
};

export const IDENTITIES: SchemaCall = {
  names: { 5: "GetResourceIdentitySchemas", 6: "GetResourceIdentitySchemas" },
  byType: [1],
  diagnostics: 2,
};

const CAPABILITIES = 6;
const SCHEMA_IS_OPTIONAL = 2;
const MAP_KEY = 1;
const SEVERITY = { field: 1, error: 1 };

export function methodOf({ names }: SchemaCall, protocol: Protocol): string {
  return `/tfplugin${protocol}.Provider/${names[protocol]}`;
}

/** Whether the provider says that it works without having been asked for its schema. */
export function maySkipSchemaCall(schemas: Uint8Array): boolean {
  return numberIn(fieldsOf(schemas, CAPABILITIES)[0], SCHEMA_IS_OPTIONAL) !== 0;
}

export function reportsError(call: SchemaCall, answer: Uint8Array): boolean {
  return fieldsOf(answer, call.diagnostics).some((one) => numberIn(one, SEVERITY.field) === SEVERITY.error);
}

/** Indexes an answer once, and gives a function that cuts it to some types. All that is not a type stays. */
export function cutter(call: SchemaCall, answer: Uint8Array): (types: ReadonlySet<string>) => Buffer {
  const parts = [...encodedFields(answer)].map(({ tag, bytes }) => ({
    bytes,
    type: call.byType.includes(tag) ? String(fieldsOf(fieldsOf(bytes, tag)[0], MAP_KEY)[0]) : undefined,
  }));
  return (types) =>
    Buffer.concat(parts.flatMap(({ bytes, type }) => (type === undefined || types.has(type) ? [bytes] : [])));
}
