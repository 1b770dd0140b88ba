import type { Interfaces } from "@oclif/core";
import * as Args from "@oclif/core/args";
import * as Flags from "@oclif/core/flags";
import type { Query } from "../engine/index.ts";

const helpGroup = "SELECTION";
/** A flag that may be given again. Each use takes one value, so that it can't swallow a selector. */
export const repeatable = { multiple: true, multipleNonGreedy: true } as const;

export const selectorArgs = {
  selector: Args.string({
    description:
      "An id, an environment, a name, a glob, tool=NAME or label=KEY:VALUE. app... adds dependencies, ...app adds dependents, and !app leaves out.",
    ignoreStdin: true,
  }),
};

export const selectionFlags = {
  all: Flags.boolean({ description: "Every stack under the current folder.", helpGroup }),
  filter: Flags.string({
    description: "A selector, or for Terragrunt units one of Terragrunt's filters.",
    helpValue: "SELECTOR",
    helpGroup,
    ...repeatable,
  }),
  "queue-include-dir": Flags.string({ hidden: true, ...repeatable }),
  "queue-exclude-dir": Flags.string({ hidden: true, ...repeatable }),
  env: Flags.string({ description: "Only stacks of this environment.", helpValue: "NAME", helpGroup, ...repeatable }),
  affected: Flags.boolean({
    description: "Only stacks whose source or settings differ from the merge base, and their dependents.",
    helpGroup,
  }),
  base: Flags.string({
    description: "What --affected compares with, in place of the default branch. --affected=REF says both.",
    helpValue: "REF",
    dependsOn: ["affected"],
    helpGroup,
  }),
  pending: Flags.boolean({ description: "Only stacks with no matching receipt, and their dependents.", helpGroup }),
};

export type SelectionFlags = Interfaces.InferredFlags<typeof selectionFlags>;

export function queryOf(flags: SelectionFlags, words: readonly string[]): Query {
  return {
    selectors: words,
    filters: [
      ...(flags.filter ?? []),
      ...(flags["queue-include-dir"] ?? []).map((dir) => `{${dir}}`),
      ...(flags["queue-exclude-dir"] ?? []).map((dir) => `!{${dir}}`),
    ],
    all: flags.all,
    environments: flags.env,
    pending: flags.pending,
    affected: flags.affected ? { ref: flags.base } : undefined,
  };
}
