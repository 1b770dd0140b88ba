import type { Position } from "../../core/diagnostics.ts";
import { attempt, evaluate } from "../hcl/evaluate.ts";
import { callFunction } from "../hcl/functions.ts";
import { access, expand } from "../hcl/operators.ts";
import type { Expression } from "../hcl/syntax.ts";
import {
  callArguments,
  findGap,
  Gap,
  isTermMap,
  map,
  Outputs,
  Residual,
  type Term,
  type TermMap,
  typeOf,
} from "../hcl/term.ts";
import type { Config } from "../terragrunt/config.ts";
import { BARE_SCOPE } from "../terragrunt/variable-file.ts";
import type { ExtraArguments } from "./extra-arguments.ts";
import type { Module, VariableKind } from "./module.ts";
import type { Unit } from "./unit.ts";

/** The names of the outputs of the unit in a folder, if its module could be read. */
export type OutputNames = (dir: string) => ReadonlySet<string> | undefined;

/** The values that Terragrunt's run ends up with. It passes inputs as `TF_VAR_`, which every var file overrides. */
export function translateInputs(
  unit: Unit,
  config: Config,
  module: Module,
  extra: ExtraArguments,
  outputsOf: OutputNames,
): TermMap {
  const spread = (term: Term, at: Position): TermMap => {
    const inputs = expand(term ?? {});
    if (isTermMap(inputs)) return inputs;
    const merged = callArguments(inputs, "merge");
    if (merged)
      return map(
        callFunction(
          "merge",
          merged.map((item) => spread(item, at)),
        ),
      );
    const names = inputs instanceof Outputs ? outputsOf(inputs.dir) : undefined;
    if (names) return Object.fromEntries([...names].map((name) => [name, access(inputs, name)]));
    unit.gaps.push(findGap(inputs) ?? new Gap("only a run knows the names of these inputs", at));
    return {};
  };

  const inputs = new Map(Object.entries(unit.part(unit.at, () => map(config.inputs(spread))) ?? {}));
  for (const [name, value] of extra.envVars)
    if (name.startsWith("TF_VAR_")) inputs.set(name.slice("TF_VAR_".length), value);
  for (const name of [...module.preset, ...extra.variables.keys()]) {
    if (inputs.delete(name) && !extra.variables.get(name)) {
      unit.note(
        `the input "${name}" is left out: a var file overrides it`,
        positionOf(name, config) ?? unit.at,
        "left-out",
      );
    }
  }
  for (const [name, given] of extra.variables) if (given) inputs.set(name, given.value);

  const declared = [...inputs].flatMap(([name, value]) => {
    const at = extra.variables.get(name)?.at ?? positionOf(name, config) ?? unit.at;
    const kind = module.variables.get(name);
    if (kind) return [[name, attempt(at, () => asReceived(value, kind, unit, at))]];
    if (!module.complete) return [[name, value]];
    unit.note(`the input "${name}" is left out where the module doesn't declare it`, at, "undeclared-input");
    return [];
  });
  return Object.fromEntries(declared);
}

/** Terragrunt writes a string as it is and anything else as JSON, and OpenTofu reads that text by the variable's type. */
function asReceived(value: Term, kind: VariableKind, unit: Unit, at: Position): Term {
  const type = typeOf(value);
  if (type === undefined || kind === "scalar") return value;
  if (kind === "structured") {
    if (type !== "string") return value;
    if (value instanceof Residual) return callFunction("jsondecode", [value]);
    const parsed = attempt(at, () =>
      evaluate(unit.repository.options.parser.expression(String(value), at.file), BARE_SCOPE),
    );
    return findGap(parsed) ? value : parsed;
  }
  if (type === "list" || type === "map") return callFunction("jsonencode", [value]);
  return kind === "untyped" ? callFunction("tostring", [value]) : value;
}

function positionOf(name: string, config: Config): Position | undefined {
  const written = config
    .layers()
    .toReversed()
    .flatMap(({ body }) => body.attributes.get("inputs") ?? []);
  const find = (expression: Expression): Position[] => {
    if (expression.kind === "call") return expression.args.toReversed().flatMap(find);
    if (expression.kind !== "map") return [];
    return expression.entries.flatMap(([key]) => (key.kind === "literal" && key.value === name ? [key.at] : []));
  };
  return written.flatMap(find)[0] ?? (written.find(({ kind }) => kind !== "map") ?? written[0])?.at;
}
