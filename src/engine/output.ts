import pLimit from "p-limit";
import { type Diagnostic, Failure, failure, gather, warning } from "../core/diagnostics.ts";
import { hasSecret, redact, reveal, type Value, type ValueMap } from "../core/values.ts";
import { stateAstray } from "./guards/new-state.ts";
import { answerFrom, appliedOutputs, knownOnly, notApplied } from "./outputs.ts";
import { READS_AT_ONCE } from "./pending.ts";
import { knownEntries, type Stack } from "./stack.ts";

/** The applied outputs of stacks, by id, fit to print. */
export async function readOutputs(
  stacks: readonly Stack[],
  options: { readonly reveal: boolean; readonly parallelism?: number },
): Promise<{ outputs: ValueMap; warnings: Diagnostic[] }> {
  const limit = pLimit(options.parallelism ?? READS_AT_ONCE);
  const warnings: Diagnostic[] = [];
  async function read(stack: Stack): Promise<[string, Value]> {
    const { id, state } = stack;
    await refuseIfAstray(stack);
    const outputs = knownEntries(await state.outputs());
    if (!(await state.snapshot()).applied && !(await state.isAsReceipted())) {
      warnings.push(warning("not-applied", `${id} is not applied, so it has no outputs`, { stack: id }));
    }
    return [id, outputs];
  }
  const found = Object.fromEntries(await gather(stacks.map((stack) => limit(read, stack))));
  const outputs = options.reveal ? reveal(found) : redact(stacks[0]?.workspace.masker.conceal(found) ?? found);
  return { outputs: outputs as ValueMap, warnings };
}

/** A script must never take a placeholder for the value, so whatever can't be printed is an error. */
export async function readOneOutput(stacks: readonly Stack[], key: string, revealed: boolean): Promise<Value> {
  const [stack, ...others] = stacks;
  if (!stack || others.length > 0) {
    throw failure("ambiguous-selector", `--key needs exactly one stack, and ${stacks.length} are selected`);
  }
  const { id, workspace } = stack;
  await refuseIfAstray(stack);
  const value = await knownOnly(answerFrom(appliedOutputs(workspace)), notApplied)({ kind: "output", stack: id, key });
  if (revealed || !hasSecret(workspace.masker.conceal(value))) return reveal(value);
  throw failure("secret-output", `${id}.${key} is secret`, { hint: "pass --reveal to print it" });
}

/** A stack whose state is lost or elsewhere has outputs, so "none" would be a wrong answer. */
async function refuseIfAstray(stack: Stack): Promise<void> {
  const astray = (await stack.state.snapshot()).applied ? undefined : await stateAstray(stack);
  if (astray) throw new Failure([astray]);
}
