import * as z from "zod";
import { type Code, failure } from "../core/diagnostics.ts";
import { fromPlain, parseJson, stringifyJson } from "../core/json.ts";
import { field, isMap, Numeral, type Value } from "../core/values.ts";

/** Documents are read with their numbers exact, so a schema takes these in place of `z.number` and `z.json`. */
export const count = z.instanceof(Numeral).transform((numeral) => Number(numeral.json));
export const storedValue = z.object({
  value: z.custom<Value>((value) => value !== undefined),
  marks: z
    .record(
      z.string(),
      z.discriminatedUnion("is", [
        z.object({ is: z.literal("unknown"), waits_for: z.array(z.string()).readonly(), secret: z.boolean() }),
        z.object({ is: z.literal("secret"), digest: z.string().optional() }),
        z.object({ is: z.literal("number"), text: z.string() }),
      ]),
    )
    .optional(),
});

/** A damaged document is reported as `bad-NAME`, so the catalogue must have that code. */
type FormatName<C = Code> = C extends `bad-${infer Name}` ? Name : never;

export interface DocumentFormat<T> {
  /** For messages and their codes: `receipt`, `approval`. */
  readonly name: FormatName;
  readonly version: number;
  readonly schema: z.ZodType<T>;
  /** What to do about a damaged one. */
  readonly remedy: string;
}

export function writeDocument<T extends object>(format: DocumentFormat<T>, document: T): string {
  return `${stringifyJson(fromPlain({ version: format.version, ...document }), "  ")}\n`;
}

export function readDocument<T>(format: DocumentFormat<T>, bytes: Uint8Array, where: string): T {
  const damaged = (cause: string): Error =>
    failure(`bad-${format.name}`, `${where} is not a valid ${format.name}: ${cause}`, { hint: format.remedy });
  let data: Value;
  try {
    data = parseJson(new TextDecoder().decode(bytes));
  } catch {
    throw damaged("it is not JSON");
  }
  const version = count.safeParse(isMap(data) ? field(data, "version") : undefined).data;
  if (version === undefined) throw damaged("it has no version");
  if (version > format.version) {
    throw failure("newer-format", `${where} has format version ${version}, and this stackctl reads ${format.version}`, {
      hint: "upgrade stackctl",
    });
  }
  const parsed = format.schema.safeParse(data);
  if (parsed.success) return parsed.data;
  throw damaged(parsed.error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`)[0] ?? "");
}
