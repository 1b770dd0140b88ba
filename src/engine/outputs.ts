import { failure, suggest } from "../core/diagnostics.ts";
import type { Fulfil } from "../core/requests.ts";
import { field, hasUnknown, isMap, mapEntries, mapLeaves, Unknown, type Value, waitsFor } from "../core/values.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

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

/** What stacks hold today. An output that was never applied is unknown. */
export function appliedOutputs(workspace: Workspace): OutputSource {
  return (id, key) => workspace.stack(id).state.outputs(key);
}

/** Applied outputs, for a question that must not fail on one that a dependency has yet to gain: that one is unknown. */
export function outputsForNow(workspace: Workspace): Fulfil {
  return answerFrom(async (id, key) => {
    const outputs = await workspace.stack(id).state.outputs(key);
    return key !== undefined && isMap(outputs) && !Object.hasOwn(outputs, key) ? new Unknown() : outputs;
  });
}

/** The outputs that a stack's module declares, each unknown. */
export async function unknownOutputs(stack: Stack): Promise<Value> {
  const { outputs } = await stack.declared();
  return outputs ? Object.fromEntries([...outputs].map((name) => [name, new Unknown()])) : new Unknown();
}

/** For a stack that was applied before: where a dependency no longer has an output, the value that was used then. */
export function outputsOrRecorded(stack: Stack): OutputSource {
  return async (id, key) => {
    const outputs = await stack.workspace.stack(id).state.outputs(key);
    const held = isMap(outputs) && key !== undefined ? field(outputs, key) : outputs;
    if (held !== undefined && !hasUnknown(held)) return outputs;
    const recorded = await stack.state.recordedOutputs(id);
    const covers = key === undefined ? Object.keys(recorded).length > 0 : Object.hasOwn(recorded, key);
    return covers ? recorded : outputs;
  };
}

/** Refuses an unknown answer, which nothing may be applied with. */
export function knownOnly(fulfil: Fulfil, explain: (outputs: string, id: string) => Error): Fulfil {
  return async (request) => {
    const value = await fulfil(request);
    if (request.kind === "output" && hasUnknown(value)) throw explain(waitsFor(value).join(", "), request.stack);
    return value;
  };
}

export function notApplied(outputs: string, id: string): Error {
  return failure("not-applied", `${outputs} has never been applied`, { hint: `apply ${id} first, or in the same run` });
}
