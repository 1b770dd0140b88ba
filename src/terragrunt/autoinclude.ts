import { dirname, join } from "node:path";
import { failure, type Position } from "../core/diagnostics.ts";
import type { Value, ValueMap } from "../core/values.ts";
import {
  andThen,
  attempt,
  type Block,
  blocksOf,
  type Eventually,
  type Expression,
  evaluateLazily,
  expressionsIn,
  HclError,
  invalid,
  type Lazy,
  partsOf,
  referencesOf,
  type Scope,
} from "../hcl/index.ts";
import type { Borrowed, Layer } from "./layer.ts";
import { AUTOINCLUDE_FILE, type Component, type ParsedFile, type Repository } from "./repository.ts";
import { checkShape, UNIT } from "./schema.ts";

/** A part of an expression that Terragrunt replaces with its value in the stack file. */
interface Filled {
  readonly part: Expression;
  /** Inside a call, a part that fails in the stack file is left to the unit. */
  readonly inCall: boolean;
}

/** The block as the file that Terragrunt would write into the unit's folder. Its positions stay those of the stack file. */
export function autoincludeFile(block: Block, { text }: ParsedFile, dir: string): ParsedFile {
  checkShape(block, UNIT, "autoinclude", block.at);
  return { path: join(dir, AUTOINCLUDE_FILE), text, body: block, at: block.at };
}

/**
 * What an `autoinclude` block takes from its stack file. Terragrunt works out `config_path` there, and each part of
 * another expression that has no call and no `dependency` in it. The rest is evaluated as part of the unit.
 */
export function fromStackFile(block: Block, stack: Layer): Borrowed {
  const { repository } = stack.reading;
  const scope: Scope = {
    ...stack.scope,
    variable: (name, at) =>
      name === "unit" || name === "stack"
        ? referencesTo(repository, componentsAt(repository, dirname(stack.file.path), name))
        : stack.scope.variable(name, at),
  };
  const paths = blocksOf(block, "dependency").map(({ attributes }) => attributes.get("config_path")?.expression);
  const filled = new Map<Position, Filled>();
  const others = { attributes: block.attributes, blocks: block.blocks.filter(({ type }) => type !== "dependency") };
  for (const expression of expressionsIn(others)) findFilled(expression, false, filled);

  const holdsThere = ({ part, inCall }: Filled): Eventually<boolean> =>
    !inCall ||
    attempt(
      () => andThen(evaluateLazily(part, scope), () => true),
      (thrown) => {
        if (thrown instanceof HclError) return false;
        throw thrown;
      },
    );
  return {
    scopeOf: (expression) => (paths.includes(expression) ? scope : undefined),
    variable(name, at): Eventually<Value | Lazy | undefined> {
      const found = filled.get(at);
      if (found) return andThen(holdsThere(found), (holds) => (holds ? scope.variable(name, at) : undefined));
      if (!["local", "unit", "stack"].includes(name) || (name === "local" && blocksOf(block, "locals").length > 0)) {
        return undefined;
      }
      throw invalid(`Terragrunt leaves this expression to the unit, where there is no "${name}"`, {
        hint: "give the unit this in its values, and read it from values here",
      });
    },
  };
}

export function refuseIncludeIn({ top }: Layer): void {
  const [include] = top.blocks("include");
  if (include) throw failure("unsupported-unit", "an autoinclude can't include a file", { at: include.at });
}

/** Notes each variable that is taken from the stack file, by its position. */
function findFilled(part: Expression, inCall: boolean, filled: Map<Position, Filled>): void {
  const inside = withAllParts(part);
  if (
    !inside.some(({ kind }) => kind === "call") &&
    !referencesOf(part).some(({ steps }) => steps[0] === "dependency")
  ) {
    for (const { kind, at } of inside) if (kind === "variable") filled.set(at, { part, inCall });
  } else if (part.kind === "object") {
    for (const [, value] of part.entries) findFilled(value, inCall, filled);
  } else if (["template", "tuple", "conditional", "call"].includes(part.kind)) {
    for (const inner of partsOf(part)) findFilled(inner, inCall || part.kind === "call", filled);
  }
}

function withAllParts(expression: Expression): Expression[] {
  return [expression, ...partsOf(expression).flatMap(withAllParts)];
}

function componentsAt(repository: Repository, dir: string, type: string): Component[] {
  return (repository.components.get(dir) ?? []).filter((component) => component.type === type);
}

/** The variable `unit` or `stack`. A stack also has its own units and stacks, by their labels. */
function referencesTo(repository: Repository, components: readonly Component[]): ValueMap {
  return Object.fromEntries(
    components.map(({ type, label, dir }) => {
      const inside = type === "stack" ? (repository.components.get(dir) ?? []) : [];
      return [label, { ...referencesTo(repository, inside), name: label, path: dir }];
    }),
  );
}
