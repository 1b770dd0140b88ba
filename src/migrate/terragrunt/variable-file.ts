import { field, mapEntries, type Value, type ValueMap } from "../../core/values.ts";
import { type Expression, evaluate, type HclFunction, invalid } from "../../hcl/index.ts";
import { jsonObject } from "../../terragrunt/variable-file.ts";
import { SYMBOLIC } from "../symbolic/evaluate.ts";
import { Gap } from "../symbolic/term.ts";
import { MAY_BE_SECRET, WITHHELD, withoutStrings } from "./ignored-files.ts";
import type { MigratedRepository } from "./repository.ts";

const noCall: HclFunction = (_args, { name, at }) => {
  if (name === WITHHELD) return new Gap(MAY_BE_SECRET, at);
  throw invalid("no function can be called here");
};

/** An expression where OpenTofu allows no function, so that there is nothing to wait for. */
export function constant(expression: Expression, variables: ValueMap = {}): Value {
  const scope = { variable: (name: string) => field(variables, name), function: () => noCall, symbolic: SYMBOLIC };
  return evaluate(expression, scope) as Value;
}

/** A `.tfvars` or `.tfvars.json` file. */
export function readVariableFile(repository: MigratedRepository, file: string): ValueMap {
  const [text, ignored] = [repository.text(file), repository.isIgnored(file)];
  const at = { file: repository.relative(file), line: 1, column: 1 };
  if (file.endsWith(".json")) {
    return mapEntries(jsonObject(text, at), (value) => (ignored ? new Gap(MAY_BE_SECRET, at) : value));
  }
  const body = repository.parseCode(text, at.file);
  const { attributes } = ignored ? withoutStrings(body) : body;
  return mapEntries(Object.fromEntries(attributes), ({ expression }) => constant(expression));
}
