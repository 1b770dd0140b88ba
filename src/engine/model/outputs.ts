import type { ModuleInterface } from "../../adapters/contract/index.ts";
import { failure, suggest } from "../../core/diagnostics.ts";
import type { Fulfil } from "../../core/requests.ts";
import { field, hasUnknown, isMap, mapEntries, mapLeaves, Unknown, type Value, waitsFor } from "../../core/values.ts";

/** A stack's outputs: a map, or one unknown value. With a key, the map need hold no other. */
export type OutputSource = (id: string, key: string | undefined) => Promise<Value>;

/** Answers expressions, with each unknown leaf named after the output that it stands for. */
export function answerFrom(source: OutputSource): Fulfil {
  return async (request) => {
    if (request.kind !== "output") throw new TypeError(`a stack's view was asked for ${request.kind}`);
    const { stack: id, key } = request;
    const outputs = await source(id, key);
    const named = (value: Value, name: string): Value =>
      mapLeaves(value, (leaf) => (leaf instanceof Unknown ? new Unknown([`${id}.${name}`], leaf.secret) : leaf));
    if (!isMap(outputs)) return named(outputs, key ?? "*");
    if (key === undefined) return mapEntries(outputs, named);
    const value = field(outputs, key);
    if (value !== undefined) return named(value, key);
    throw failure("unknown-output", `${id} has no output "${key}"`, {
      hint: suggest(key, Object.keys(outputs)) ?? `${id} has no outputs at all`,
    });
  };
}

/** The outputs that a module declares, each unknown. */
export function unknownOutputs({ outputs }: ModuleInterface): Value {
  return outputs ? Object.fromEntries([...outputs].map((name) => [name, new Unknown()])) : new Unknown();
}

/** Refuses an unknown answer, because nothing may be applied with one. */
export function knownOnly(fulfil: Fulfil, explain: (outputs: string, id: string) => Error = notApplied): Fulfil {
  return async (request) => {
    const value = await fulfil(request);
    if (request.kind === "output" && hasUnknown(value)) throw explain(waitsFor(value).join(", "), request.stack);
    return value;
  };
}

function notApplied(outputs: string, id: string): Error {
  return failure("not-applied", `${outputs} has never been applied`, { hint: `apply ${id} first, or in the same run` });
}
