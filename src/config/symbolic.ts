import { environmentOf, nameOf } from "../core/ids.ts";
import { fromPlain } from "../core/json.ts";
import type { Value, ValueMap } from "../core/values.ts";
import { derive } from "../expr/datum.ts";
import { residual } from "../expr/residual.ts";
import type { Accepts } from "./model.ts";
import { inTurn } from "./nodes.ts";
import type { StackLayers } from "./stack-layers.ts";
import { onlyDefaults, RUN_SETTINGS } from "./view.ts";

/** Under the keys that a user writes. */
export async function effectiveState(environment: StackLayers["environment"]): Promise<Value> {
  const { backend, mustExist, readRole } = await environment.state();
  const own = environment.context.options.backends.find(({ name }) => name === backend.kind)?.effective(backend);
  return fromPlain({ backend: backend.kind, must_exist: mustExist, read_role: readRole, ...own });
}

export async function symbolicSettings(stack: StackLayers, accepts: Accepts): Promise<ValueMap> {
  const { environment } = stack;
  const { tool, source } = await stack.outline();
  const evaluator = stack.evaluator({
    kind: "symbolic",
    outputs: async ({ stack: id, key, optional }) => {
      // A stack of the same environment is written by its name, so that two environments compare equal.
      const name = environmentOf(id) === environment.name ? nameOf(id) : id;
      const all = derive("[]", [derive("name", ["outputs"]), name]);
      return key === undefined || optional ? all : derive("[]", [all, key]);
    },
  });
  const inputs = async (): Promise<Value> => {
    const section = await evaluator.cell(["inputs"], stack.definitions("inputs")).section();
    const taken = await inTurn(section.keys(), async (name) =>
      !onlyDefaults(section.cell(name)) || (await accepts(name)) ? [name] : [],
    );
    const known = await section.entries(taken.flat());
    return section.unknowns.length === 0 ? known : { ...known, "*": derive("merge", section.unknowns) };
  };
  const clouds = environment.context.options.clouds.map(({ name }) => name);
  const entries = await inTurn(["inputs", "labels", "depends_on", ...clouds, ...RUN_SETTINGS, tool], async (key) => {
    const value = await (key === "inputs" ? inputs() : stack.setting(evaluator, key));
    return value === undefined ? [] : [[key, residual(value)] as const];
  });
  return { tool, source, state: await effectiveState(environment), ...Object.fromEntries(entries.flat()) };
}
