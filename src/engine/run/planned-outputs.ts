import { restoreValue } from "../../core/stored-value.ts";
import { field, hasSecret, isMap, mapEntries, type Value } from "../../core/values.ts";
import type { Approval } from "../../state/approval.ts";
import type { Context } from "../model/context.ts";
import type { OutputSource } from "../model/outputs.ts";
import { type Stack, stackOf } from "../model/stack.ts";

interface Entry {
  readonly outputs: Value;
  /** Whether it, or a stack that it depends on, has changes to apply. */
  readonly pending: boolean;
}

/** What stacks will output: as planned in this run, else as planned by an earlier job, else as applied. */
export class PlannedOutputs {
  readonly #planned = new Map<string, Entry>();

  constructor(
    private readonly context: Context,
    private readonly earlier: ReadonlyMap<string, Approval> = new Map(),
  ) {}

  set(id: string, entry: Entry): void {
    this.#planned.set(id, entry);
  }

  readonly source: OutputSource = async (id, key) => {
    const planned = this.#planned.get(id);
    if (planned) return planned.outputs;
    const stack = stackOf(this.context, id);
    const approval = this.earlier.get(id);
    return approval ? approvedOutputs(stack, approval, key) : stack.state.outputs(key);
  };

  /** A dependency outside the run has changes pending if it gives outputs and was never applied. */
  async pendingDependencies(stack: Stack): Promise<string[]> {
    const dependencies = await stack.config.dependencies();
    const pending = await Promise.all(
      dependencies.map(async ({ id, outputs }) => {
        const known = this.#planned.get(id) ?? this.earlier.get(id);
        if (known) return known.pending;
        return outputs.length > 0 && !(await stackOf(this.context, id).state.contents()).applied;
      }),
    );
    return dependencies.filter((_, index) => pending[index]).map(({ id }) => id);
  }

  /** An earlier job's plan of a dependency, where that plan failed. */
  failedEarlier(id: string): boolean {
    return !this.#planned.has(id) && this.earlier.get(id)?.status === "failed";
  }
}

/** An approval holds no secret. One that the plan leaves as it is comes from state, and any other is unknown. */
async function approvedOutputs(stack: Stack, approval: Approval, key: string | undefined): Promise<Value> {
  const outputs = restoreValue(approval.outputs);
  if (!isMap(outputs) || !hasSecret(key === undefined ? outputs : (field(outputs, key) ?? null))) return outputs;
  const applied = await stack.state.outputs();
  const changed = new Set(approval.changes.map(({ address }) => address));
  return mapEntries(outputs, (value, name) => {
    const same = isMap(applied) && hasSecret(value) && !changed.has(`output.${name}`);
    return (same ? field(applied, name) : undefined) ?? value;
  });
}
