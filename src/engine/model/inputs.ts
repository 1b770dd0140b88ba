import type { Module } from "../../adapters/contract/index.ts";
import type { StackValues } from "../../config/model.ts";
import { asEnv, mapEntries, markSecret, type ValueMap } from "../../core/values.ts";
import type { StackConfig } from "./stack-config.ts";

/**
 * The inputs that reach the tool. One that goes to a sensitive variable is marked secret. `given` replaces inputs of the
 * files, where the module declares them.
 */
export async function resolveInputs(
  config: StackConfig,
  view: StackValues,
  module: Module,
  envVars: ValueMap,
  given: ValueMap = {},
): Promise<ValueMap> {
  const { masker, env } = config.context;
  // The module was read when the run began. Only generated files that waited for an output can add to that.
  const early = Object.keys((await config.module()).generated).length === Object.keys(module.generated).length;
  const { inputs: declared, inherited } = await (early
    ? config.declared()
    : (await config.driver()).source.describe(module));
  const taken = Object.entries(given).filter(([name]) => declared?.has(name) ?? true);
  const own = await view.inputs(declared && new Set(declared.keys()), Object.fromEntries(taken));
  const ambient = masker.restoreMarks(inherited?.({ ...env, ...asEnv(envVars) }) ?? {}) as ValueMap;
  const inputs = mapEntries({ ...ambient, ...own }, (value, name) =>
    declared?.get(name)?.sensitive && value !== null ? markSecret(value) : value,
  );
  masker.add(inputs);
  return inputs;
}
