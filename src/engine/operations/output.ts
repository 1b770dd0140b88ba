import pLimit from "p-limit";
import { type Diagnostic, Failure, failure, gather, warning } from "../../core/diagnostics.ts";
import { hasSecret, knownEntries, redact, reveal, type Value, type ValueMap } from "../../core/values.ts";
import { misplacedState } from "../guards/new-state.ts";
import { knownOnly } from "../model/outputs.ts";
import { appliedOutputs, type Stack } from "../model/stack.ts";
import { READS_AT_ONCE } from "../records/pending.ts";
import type { Selection } from "../select/select.ts";

/** The applied outputs of stacks, by id, fit to print. */
export async function readOutputs(
  { context, stacks }: Selection,
  options: { readonly reveal: boolean; readonly parallelism?: number },
): Promise<{ outputs: ValueMap; warnings: Diagnostic[] }> {
  const limit = pLimit(options.parallelism ?? READS_AT_ONCE);
  const warnings: Diagnostic[] = [];
  async function read(stack: Stack): Promise<[string, Value]> {
    const { id, state } = stack;
    await refuseIfMisplaced(stack);
    const outputs = knownEntries(await state.outputs());
    if (!(await state.isApplied()) && !(await state.matchesReceipt())) {
      warnings.push(warning("not-applied", `${id} is not applied, so it has no outputs`, { stack: id }));
    }
    return [id, outputs];
  }
  const found = Object.fromEntries(await gather(stacks.map((stack) => limit(read, stack))));
  const outputs = options.reveal ? reveal(found) : redact(context.masker.conceal(found));
  return { outputs: outputs as ValueMap, warnings };
}

/** A script must never take a placeholder for the value, so whatever can't be printed is an error. */
export async function readOneOutput({ stacks }: Selection, key: string, revealed: boolean): Promise<Value> {
  const [stack, ...others] = stacks;
  if (!stack || others.length > 0) {
    throw failure("ambiguous-selector", `--key needs exactly one stack, and ${stacks.length} are selected`);
  }
  const { id, context } = stack;
  await refuseIfMisplaced(stack);
  const value = await knownOnly(appliedOutputs(context))({ kind: "output", stack: id, key });
  if (revealed || !hasSecret(context.masker.conceal(value))) return reveal(value);
  throw failure("secret-output", `${id}.${key} is secret`, { hint: "pass --reveal to print it" });
}

/** A stack whose state is lost or elsewhere has outputs, so "none" would be a wrong answer. */
async function refuseIfMisplaced(stack: Stack): Promise<void> {
  const misplaced = (await stack.state.isApplied()) ? undefined : await misplacedState(stack);
  if (misplaced) throw new Failure([misplaced]);
}
