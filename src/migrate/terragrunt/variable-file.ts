import type { Position } from "../../core/diagnostics.ts";
import { mapEntries } from "../../core/values.ts";
import { decodeJson } from "../hcl/encoding.ts";
import { evaluate, type Scope } from "../hcl/evaluate.ts";
import { callFunction } from "../hcl/functions.ts";
import { Gap, map, Stuck, type TermMap } from "../hcl/term.ts";
import type { Repository } from "./repository.ts";

/** A scope with no names in it. */
export const BARE_SCOPE: Scope = {
  variable(name) {
    throw new Stuck(`there is no variable "${name}"`, "error");
  },
  call: callFunction,
};

/** People keep secrets in files that git ignores, and the new files are meant to be committed. */
export function literalsOf(repository: Repository, file: string): ((at: Position) => Gap) | undefined {
  if (!repository.isIgnored(file)) return undefined;
  return (at) => new Gap("this value is in a file that git ignores, so it may be a secret", at);
}

/** A `.tfvars` or `.tfvars.json` file, or a unit's values. */
export function readVariableFile(repository: Repository, file: string): TermMap {
  const literal = literalsOf(repository, file);
  if (file.endsWith(".json")) {
    const at = repository.topOf(file);
    return mapEntries(map(decodeJson(repository.read(file))), (value) => literal?.(at) ?? value);
  }
  const { attributes } = repository.parse(file);
  return Object.fromEntries(
    [...attributes].map(([name, value]) => [name, evaluate(value, { ...BARE_SCOPE, literal })]),
  );
}
