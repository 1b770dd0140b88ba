import type { Explained, Explanation, Provenance, Step } from "../config/model.ts";
import { parsePath } from "../config/value-path.ts";
import { type Diagnostic, Failure } from "../core/diagnostics.ts";
import type { Fulfil } from "../core/requests.ts";
import { field, hasSecret, hasUnknown, redact, type Value, type ValueMap, waitsFor } from "../core/values.ts";
import { answerFrom, appliedOutputs } from "./outputs.ts";
import { resolveInputs } from "./resolve.ts";
import { knownEntries, type Stack } from "./stack.ts";

export async function explain(stack: Stack, path: string): Promise<Explained> {
  const { masker } = stack.workspace;
  const { explanation, notes } = await explanationOf(stack, path);
  let found: Value | undefined;
  let problems: readonly Diagnostic[] = [];
  try {
    found = await explanation.value(answerFrom(appliedOutputs(stack.workspace)));
  } catch (thrown) {
    if (!(thrown instanceof Failure)) throw thrown;
    problems = thrown.diagnostics;
  }
  const value = masker.conceal(found ?? null);
  const masked = ({ path, steps, sources, outputs }: Provenance): Provenance => ({
    path,
    steps: steps.map((step): Step => ({ ...step, text: masker.mask(step.text) })),
    sources: sources.map(masked),
    outputs,
  });
  return {
    id: stack.id,
    ...masked(explanation),
    value: found === undefined ? undefined : redact(value),
    secret: hasSecret(value),
    waitsFor: hasUnknown(value) ? waitsFor(value) : [],
    notes,
    problems,
  };
}

/** The files' own account, put right for inputs, where the module and the caller's environment have a say too. */
async function explanationOf(stack: Stack, path: string): Promise<{ explanation: Explanation; notes: string[] }> {
  const [key, name, ...deeper] = parsePath(path);
  if (key !== "inputs") return { explanation: await stack.definition.explain(path), notes: [] };

  const { inputs: declared } = await stack.declared();
  const written = stack.definition.explain(path, { sensitive: async (input) => !!declared?.get(input)?.sensitive });
  if (name === undefined) {
    return { explanation: { ...(await written), value: (outputs) => finalInputs(stack, outputs) }, notes: [] };
  }
  const input = String(name);
  if (declared?.has(input) === false) {
    return { explanation: await written, notes: [`The module does not declare ${input}, so it never gets this.`] };
  }
  try {
    return { explanation: await written, notes: [] };
  } catch (thrown) {
    const unset = thrown instanceof Failure && thrown.diagnostics[0]?.code === "unknown-path";
    if (!unset || declared === undefined || deeper.length > 0) throw thrown;
    const value = async (outputs: Fulfil): Promise<Value | undefined> =>
      field(await finalInputs(stack, outputs), input);
    const note = "No layer sets it. That leaves an environment variable, a variable file or the module's default.";
    return { explanation: { path, steps: [], sources: [], outputs: [], value }, notes: [note] };
  }
}

async function finalInputs(stack: Stack, outputs: Fulfil): Promise<ValueMap> {
  const view = stack.definition.view(outputs);
  return resolveInputs(stack, view, await stack.module(), knownEntries(await view.setting("env_vars")));
}
