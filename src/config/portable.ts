import { Failure } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { field, type Value, type ValueMap } from "../core/values.ts";
import { derive } from "../expr/datum.ts";
import { residual } from "../expr/residual.ts";
import type { Evaluator } from "./evaluator.ts";
import type { Cell, MergedMap } from "./merge.ts";
import type { Accepts, PortableSetting } from "./model.ts";
import type { OutputReader } from "./outputs.ts";
import type { StackLayers } from "./stack-layers.ts";

/**
 * The settings that steer a stack's tool, and its inputs, in a form that is the same in every job and checkout of one
 * commit. What comes from `getenv()`, a secret store, a file outside the project or an output that is not in `known`
 * is given as the text of its expression.
 */
export async function portableSettings(
  stack: StackLayers,
  known: Readonly<Record<string, ValueMap>>,
  accepts: Accepts,
): Promise<PortableSetting[]> {
  const outputs: OutputReader = async ({ stack: id, key, optional }) => {
    const values = field(known, id) ?? {};
    if (key === undefined) return derive("outputs", [id, values]);
    const all = derive("outputs", [id]);
    return optional ? all : (field(values, key) ?? derive("[]", [all, key]));
  };
  const evaluators = [true, false].map((anyJob) => stack.evaluator({ kind: "symbolic", outputs, anyJob }));
  // The first evaluator reads no variables. If that fails, as when a variable chooses a stack, the second reads them.
  const evaluate = async <T>(work: (evaluator: Evaluator) => Promise<T>): Promise<T | undefined> => {
    for (const evaluator of evaluators) {
      try {
        return await work(evaluator);
      } catch (thrown) {
        if (!(thrown instanceof Failure)) throw thrown;
      }
    }
    return undefined;
  };

  const { tool } = await stack.outline();
  const found: PortableSetting[] = [{ path: ["tool"], value: tool }];
  const add = (path: readonly string[], value: Value | undefined = derive("error", [])): void => {
    if (value !== null) found.push({ path, value: residual(value) });
  };
  add(["policy"], await evaluate(async (evaluator) => (await stack.setting(evaluator, "policy")) ?? null));
  const clouds = stack.environment.context.options.clouds.map(({ name }) => name);
  for (const name of ["hooks", "env_vars", "generate", ...clouds, tool, "inputs"]) {
    const cells = new Map<Evaluator, Cell>();
    const sectionIn = (evaluator: Evaluator): Promise<MergedMap> =>
      cached(cells, evaluator, () => evaluator.cell([name], stack.definitions(name))).section();
    const section = await evaluate(sectionIn);
    if (section?.unknowns.length !== 0) add([name, "*"], section && derive("merge", section.unknowns));
    for (const key of section?.keys() ?? []) {
      if (name === "inputs" && !(await accepts(key))) continue;
      add([name, key], await evaluate(async (evaluator) => (await sectionIn(evaluator)).cell(key).value()));
    }
  }
  return found;
}
