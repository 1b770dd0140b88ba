import type { Deferral, Module } from "../../adapters/contract/index.ts";
import type { StackSettings, StackValues } from "../../config/model.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Fulfil } from "../../core/requests.ts";
import { hasUnknown, type ValueMap, waitsFor } from "../../core/values.ts";
import { resolveInputs } from "./inputs.ts";
import { knownOnly } from "./outputs.ts";
import { outputsOrRecorded, type Stack } from "./stack.ts";

export type Mode = "normal" | "destroy";

/** What the command line asks of each stack. */
export interface ChangeRequest {
  readonly mode: Mode;
  /** What followed `--`. */
  readonly args?: readonly string[];
  /** For a destroy: inputs in place of those that can no longer be computed. */
  readonly inputs?: ValueMap;
}

/** A stack with all its settings evaluated. Only inputs may have unknown leaves. */
export interface Resolved<S extends Stack = Stack> {
  readonly kind: "resolved";
  readonly stack: S;
  readonly view: StackValues;
  readonly settings: StackSettings;
  readonly module: Module;
  readonly inputs: ValueMap;
}

export interface Unresolved extends Deferral {
  readonly view: StackValues;
}

/** With `toPreview`, the settings that name the tool's target need not be known, if its adapter can do without them. */
export async function resolveStack<S extends Stack>(
  stack: S,
  outputs: Fulfil,
  given?: ValueMap,
  { toPreview = false } = {},
): Promise<Resolved<S> | Unresolved> {
  const { config } = stack;
  const view = config.view(outputs);
  const adapter = await config.adapter();
  const settings = await view.settings(toPreview ? adapter.targetSettings : []);
  if ("waitsFor" in settings) {
    return { kind: "deferred", view, reason: "its settings are not known yet", waitsFor: settings.waitsFor };
  }
  const module = { ...(await config.folder()), generated: settings.generate };
  const inputs = await resolveInputs(config, view, module, settings.envVars, given);
  if (hasUnknown(inputs) && !adapter.previewsUnknowns) {
    const reason = `${adapter.name} can't plan with inputs that are not known yet`;
    return { kind: "deferred", view, reason, waitsFor: waitsFor(inputs) };
  }
  return { kind: "resolved", stack, view, settings, module, inputs };
}

/** The outputs that a stack is planned without. With any, its plan is a preview. */
export function awaitedBy({ inputs, settings }: Resolved): string[] {
  return [...new Set([...waitsFor(inputs), ...(settings.unknownTarget?.waitsFor ?? [])])].sort();
}

/** A destroy can't wait for an output, because nothing is going to apply its dependencies. */
export function destroyOutputs(stack: Stack): Fulfil {
  return knownOnly(outputsOrRecorded(stack), (outputs) =>
    failure("output-gone", `${outputs} is gone, and the receipt of ${stack.id} doesn't hold it`, {
      hint: "give the input that uses it with --input KEY=VALUE; a secret is never in a receipt",
    }),
  );
}
