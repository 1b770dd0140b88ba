import type { Position } from "../../core/diagnostics.ts";
import { isMap, type Value, type ValueMap } from "../../core/values.ts";
import { parseExpression } from "../../hcl/index.ts";
import type { Layer } from "../../terragrunt/layer.ts";
import { jsonText, later } from "../symbolic/functions.ts";
import { access, expand } from "../symbolic/operators.ts";
import {
  callArguments,
  celCall,
  concatenate,
  findGap,
  Gap,
  map,
  Outputs,
  orGap,
  Residual,
  settle,
  typeOf,
} from "../symbolic/term.ts";
import { mergeInputs } from "../terragrunt/merge-inputs.ts";
import type { Settings } from "../terragrunt/settings.ts";
import { constant } from "../terragrunt/variable-file.ts";
import type { ExtraArguments } from "./extra-arguments.ts";
import type { Module, VariableKind } from "./module.ts";
import type { Unit } from "./unit.ts";

/** The names of the outputs of the unit in a folder, if its module could be read. */
export type OutputNames = (dir: string) => ReadonlySet<string> | undefined;

/** The values that Terragrunt's run ends up with. It passes inputs as `TF_VAR_`, which every var file overrides. */
export function translateInputs(
  unit: Unit,
  settings: Settings,
  module: Module,
  extra: ExtraArguments,
  outputsOf: OutputNames,
): ValueMap {
  const spread = (term: Value, at: Position): ValueMap => {
    const inputs = expand(term ?? {});
    if (isMap(inputs)) return inputs;
    const merged = callArguments(inputs, "merge");
    if (merged) return map(later("merge", ...merged.map((item) => spread(item, at))));
    const names = inputs instanceof Outputs ? outputsOf(inputs.dir) : undefined;
    if (names) return Object.fromEntries([...names].map((name) => [name, access(inputs, name)]));
    unit.gaps.push(findGap(inputs) ?? new Gap("only a run knows the names of these inputs", at));
    return {};
  };

  const positions = new Map<string, Position>();
  const own = new Map<Layer, Value>();
  for (const [layer, pieces] of settings.inputs) {
    const maps = pieces.map(({ value, at }) => {
      const entries = spread(value, at);
      for (const name of Object.keys(entries)) positions.set(name, at);
      return entries;
    });
    own.set(layer, later("merge", ...maps));
  }
  const merged = unit.part(unit.at, () =>
    map(settings.config.merged.fold((layer) => own.get(layer) ?? {}, mergeInputs)),
  );
  const inputs = new Map(Object.entries(merged ?? {}));
  for (const [name, value] of extra.envVars)
    if (name.startsWith("TF_VAR_")) inputs.set(name.slice("TF_VAR_".length), value);
  for (const name of [...module.preset, ...extra.variables.keys()]) {
    if (inputs.delete(name) && !extra.variables.get(name)) {
      unit.note(`the input "${name}" is left out: a var file overrides it`, positions.get(name) ?? unit.at, "left-out");
    }
  }
  for (const [name, given] of extra.variables) if (given) inputs.set(name, given.value);

  const declared = [...inputs].flatMap(([name, value]) => {
    const at = extra.variables.get(name)?.at ?? positions.get(name) ?? unit.at;
    const kind = module.variables.get(name);
    if (kind) return [[name, orGap(at, () => asReceived(value, kind, at))]];
    if (!module.complete) return [[name, value]];
    unit.note(`the input "${name}" is left out where the module doesn't declare it`, at, "undeclared-input");
    return [];
  });
  return Object.fromEntries(declared);
}

/** Terragrunt writes a string as it is and anything else as JSON, and OpenTofu reads that text by the variable's type. */
function asReceived(value: Value, kind: VariableKind, at: Position): Value {
  const type = typeOf(value);
  if (type === undefined || kind === "scalar") return value;
  if (kind === "structured") {
    if (type !== "string") return value;
    if (value instanceof Residual)
      return settle(value) === value ? celCall("fromjson", [value]) : asReceived(settle(value), kind, at);
    const parsed = orGap(at, () => constant(parseExpression(String(value), at.file)));
    return findGap(parsed) ? value : parsed;
  }
  if (type === "list" || type === "map") return jsonText(value);
  return kind === "untyped" ? concatenate([value]) : value;
}
