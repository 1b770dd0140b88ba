import { join, relative, resolve } from "node:path";
import type { Environment, StackDefinition } from "../../config/model.ts";
import { type Diagnostic, diagnosticsOf, ignoreFailure, warning } from "../../core/diagnostics.ts";
import { type Graph, reachable } from "../../graph/graph.ts";
import { parseSelector } from "../../graph/selectors.ts";
import { contains } from "../../host/files.ts";
import { applyFilters } from "../../terragrunt/filter.ts";
import { filtersInFiles } from "../../terragrunt/invocation.ts";
import type { Context } from "../model/context.ts";
import { type Stack, stackOf } from "../model/stack.ts";
import { enabledStacks, graphOf } from "../model/stack-graph.ts";
import { matchSelectors } from "./match.ts";
import { type Query, selectorsOf } from "./query.ts";

// Terragrunt's units are chosen by Terragrunt's rules: by the current folder, by its filters, and by `exclude`.

/** In a unit's folder a command means that unit. `--filter` has Terragrunt's grammar for units, and ours for the rest. */
export async function matchWithUnits(context: Context, scope: readonly Environment[], query: Query): Promise<Stack[]> {
  const { filters = [], all, affected, plansDir, environments } = query;
  const wide = all || affected || plansDir || environments || selectorsOf(query).length > 0;
  const here = wide ? undefined : await unitHere(context);
  if (here) return [stackOf(context, here.id)];
  const selectors = query.selectors.map((text) => parseSelector(text, (word) => unitPath(context, word)));
  const matched = await matchSelectors(context, scope, selectors, query.unambiguous);
  if (selectors.length > 0 && filters.length === 0) return matched;
  const units = matched.filter(({ definition }) => definition.isUnit);
  const others = matched.filter(({ definition }) => !definition.isUnit);
  return [...(await filterOthers(context, scope, others, filters)), ...(await filterUnits(context, units, filters))];
}

/** A filter that is no selector of ours, or that names no stack, is about units: it takes none of these, and leaves none out. */
async function filterOthers(
  context: Context,
  scope: readonly Environment[],
  stacks: readonly Stack[],
  filters: readonly string[],
): Promise<Stack[]> {
  if (stacks.length === 0) return [];
  const match = async (text: string): Promise<Stack[]> => matchSelectors(context, scope, [parseSelector(text)]);
  const answers = await Promise.all(
    filters.map(async (text) => {
      const found = await match(text).catch(ignoreFailure);
      return { adds: !text.startsWith("!"), found: found && new Set(found) };
    }),
  );
  const adding = answers.filter(({ adds }) => adds);
  return stacks.filter(
    (stack) =>
      (adding.length === 0 || adding.some(({ found }) => found?.has(stack))) &&
      answers.every(({ adds, found }) => adds || (found?.has(stack) ?? true)),
  );
}

/** The unit whose folder is the current one. */
export async function unitHere({ project, root, cwd }: Context): Promise<StackDefinition | undefined> {
  const unit = project.stacks.get(relative(root, cwd) || ".");
  return unit?.isUnit && (await unit.enabled()) ? unit : undefined;
}

/** The id of the unit, or the folder of units, that a word names: from the current folder, or else from the root. */
export function unitPath({ project, root, cwd }: Context, word: string): string | undefined {
  const units = [...project.stacks.values()].filter(({ isUnit }) => isUnit);
  const paths = word === "" ? [] : [cwd, root].map((from) => relative(root, resolve(from, word)) || ".");
  return paths.find((path) => units.some(({ id }) => `${id}/`.startsWith(`${path}/`)));
}

/** Those of these units that the filters choose, with any that a graph expression adds from elsewhere. */
async function filterUnits(context: Context, units: readonly Stack[], given: readonly string[]): Promise<Stack[]> {
  const { root, cwd, env } = context;
  const stacksOf = (ids: readonly string[]): Stack[] => ids.map((id) => stackOf(context, id));
  const chosen = await applyFilters(
    [...given, ...filtersInFiles(cwd, env)],
    units.map(({ id }) => id),
    {
      root,
      cwd,
      source: async (id) => {
        const { source } = await stackOf(context, id).config.outline();
        return contains(root, resolve(root, source)) && !source.includes(":")
          ? relative(join(root, id), join(root, source))
          : source;
      },
      reading: async (id) => (await stackOf(context, id).definition.reading?.()) ?? [],
      graph: async (ids) => graphOf(context, ids ? stacksOf(ids) : await enabledStacks(context)),
      async changed(ids, ref) {
        const { affectedStacks } = await import("./affected.ts");
        const stacks = stacksOf(ids);
        const broken = await brokenAmong(stacks, false);
        const whole = stacks.filter(({ id }) => !broken.has(id));
        const { reasons } = await affectedStacks(context, whole, [], ref);
        return ids.filter((id) => reasons.has(id) || broken.has(id));
      },
    },
  );
  return stacksOf(chosen);
}

/** Leaves out the units that say so. One that was named runs all the same, unless it forbids that too. */
export async function withoutExcluded(
  stacks: readonly Stack[],
  graph: Graph,
  named: (stack: Stack) => boolean,
): Promise<{ stacks: Stack[]; warnings: Diagnostic[] }> {
  const reasons = new Map<string, Diagnostic>();
  for (const stack of stacks) {
    const { id, definition } = stack;
    const exclusion = await definition.excluded?.().catch(ignoreFailure);
    if (!exclusion || (named(stack) && !exclusion.evenAlone)) continue;
    const { at, dependencies } = exclusion;
    const others = dependencies === "all" ? reachable(graph, [id]) : dependencies ? (graph.get(id) ?? []) : [];
    for (const other of others)
      reasons.set(other, warning("excluded", `${other} is left out along with ${id}`, { at }));
    reasons.set(id, warning("excluded", `${id} is left out by its own settings`, { at }));
  }
  return {
    stacks: stacks.filter(({ id }) => !reasons.has(id)),
    warnings: stacks.flatMap(({ id }) => reasons.get(id) ?? []),
  };
}

/** What is wrong with each unit that can't be read. With `locate`, finding its state is part of reading it. */
export async function brokenAmong(
  stacks: readonly Stack[],
  locate: boolean,
): Promise<Map<string, readonly Diagnostic[]>> {
  const broken = new Map<string, readonly Diagnostic[]>();
  await Promise.all(
    stacks.map(async ({ id, definition, config, state }) => {
      if (!definition.isUnit) return;
      try {
        await config.outline();
        await config.dependencies();
        await definition.excluded?.();
        if (locate) await state.access();
      } catch (thrown) {
        broken.set(
          id,
          diagnosticsOf(thrown).map((problem) => ({ ...problem, stack: id })),
        );
      }
    }),
  );
  return broken;
}
