import type { Deferral, Module } from "../adapters/adapter.ts";
import type { StackSettings, StackView } from "../config/model.ts";
import type { Fulfil } from "../core/requests.ts";
import { hasUnknown, mapEntries, markSecret, textOf, type ValueMap, waitsFor } from "../core/values.ts";
import type { Env } from "../host/runner.ts";
import type { Stack } from "./stack.ts";

/** A stack with all its settings evaluated. Only inputs may have unknown leaves. */
export interface Resolved {
  readonly kind: "resolved";
  readonly view: StackView;
  readonly settings: StackSettings;
  readonly module: Module;
  readonly inputs: ValueMap;
}

export interface Unresolved extends Deferral {
  readonly view: StackView;
}

/** `given` replaces inputs of the files, where the module declares them. */
export async function resolveStack(
  stack: Stack,
  outputs: Fulfil,
  given: ValueMap = {},
): Promise<Resolved | Unresolved> {
  const view = stack.definition.view(outputs);
  const settings = await view.settings();
  if ("waitsFor" in settings) {
    return { kind: "deferred", view, reason: "its settings are not known yet", waitsFor: settings.waitsFor };
  }
  const module = { ...(await stack.folder()), generated: settings.generate };
  const inputs = await resolveInputs(stack, view, module, settings.envVars, given);
  const adapter = await stack.adapter();
  if (hasUnknown(inputs) && !adapter.previewsUnknowns) {
    const reason = `${adapter.name} can't plan with inputs that are not known yet`;
    return { kind: "deferred", view, reason, waitsFor: waitsFor(inputs) };
  }
  return { kind: "resolved", view, settings, module, inputs };
}

/** The inputs that reach the tool, with those secret that go to a sensitive variable. */
export async function resolveInputs(
  stack: Stack,
  view: StackView,
  module: Module,
  envVars: ValueMap,
  given: ValueMap = {},
): Promise<ValueMap> {
  const { masker, options } = stack.workspace;
  // The module was read when the run began. Only generated files that waited for an output can add to that.
  const early = Object.keys((await stack.module()).generated).length === Object.keys(module.generated).length;
  const { inputs: declared, inherited } = await (early ? stack.declared() : (await stack.driver()).describe(module));
  const taken = Object.entries(given).filter(([name]) => declared?.has(name) ?? true);
  const own = await view.inputs(declared && new Set(declared.keys()), Object.fromEntries(taken));
  const ambient = masker.restoreMarks(inherited?.({ ...options.env, ...asEnv(envVars) }) ?? {}) as ValueMap;
  const inputs = mapEntries({ ...ambient, ...own }, (value, name) =>
    declared?.get(name)?.sensitive && value !== null ? markSecret(value) : value,
  );
  masker.add(inputs);
  return inputs;
}

export function asEnv(envVars: ValueMap): Env {
  return mapEntries(envVars, textOf);
}
