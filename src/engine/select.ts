import { join, relative } from "node:path";
import type { Environment } from "../config/model.ts";
import { type Diagnostic, error, Failure, failure, gather, suggest } from "../core/diagnostics.ts";
import { environmentOf } from "../core/ids.ts";
import { once } from "../core/once.ts";
import { type Graph, reachable, restricted, reversed } from "../graph/graph.ts";
import { matches, parseSelector, type Selector } from "../graph/selectors.ts";
import { contains } from "../host/files.ts";
import { checkDefaultInputs } from "./misspelt-defaults.ts";
import type { Stack } from "./stack.ts";
import { enabledStacks, graphOf } from "./stack-graph.ts";
import type { Workspace } from "./workspace.ts";

export interface Query {
  readonly selectors: readonly string[];
  readonly environments?: readonly string[];
  /** Differs from the merge base with `ref`, or with the default branch. */
  readonly affected?: { readonly ref?: string };
  readonly pending?: boolean;
  /** The ids that an approval covers. */
  readonly within?: ReadonlySet<string>;
  /** For commands that change things: a bare name may match in one environment only. */
  readonly unambiguous?: boolean;
}

export interface Selection {
  /** In dependency order. */
  readonly stacks: readonly Stack[];
  /** Over these stacks alone. Two that are ordered through others stay ordered. */
  readonly graph: Graph;
  /** Those with a selected stack; with no selectors, all that the query covers. */
  readonly environments: readonly Environment[];
  /** Why `--affected` or `--pending` chose each. */
  readonly reasons: ReadonlyMap<string, string>;
  /** Such as the stacks that the branch deletes. */
  readonly warnings: readonly Diagnostic[];
}

/** The stacks that a narrowing flag picks by themselves, each with the reason. Their dependents come with them. */
export interface Picked {
  readonly reasons: ReadonlyMap<string, string>;
  readonly warnings?: readonly Diagnostic[];
}

export async function select(workspace: Workspace, query: Query): Promise<Selection> {
  workspace.project.checkSpelling();
  const scope = environmentsInScope(workspace, query.environments ?? []);
  const selectors = query.selectors.map(parseSelector);
  let stacks = await matchSelectors(workspace, scope, selectors, query.unambiguous ?? false);
  if (query.within) stacks = approvedOnly(stacks, query.within, query);
  const graph = await graphOf(workspace, stacks);
  // A misspelt default changes no stack, so narrowing would leave none whose plan could refuse it.
  if (query.affected || query.pending) await checkDefaultInputs(workspace, stacks, { download: false });

  const reasons = new Map<string, string>();
  const warnings: Diagnostic[] = [];
  const narrow = (picked: Picked): void => {
    const chosen = reachable(reversed(graph), picked.reasons.keys());
    stacks = stacks.filter(({ id }) => chosen.has(id));
    for (const { id } of stacks) {
      const through = graph.get(id)?.filter((dependency) => chosen.has(dependency));
      reasons.set(id, picked.reasons.get(id) ?? `depends on ${through?.join(", ")}`);
    }
    warnings.push(...(picked.warnings ?? []));
  };
  if (query.affected) {
    const { affectedStacks } = await import("./affected.ts");
    const withUpstream = [...graph.keys()].map((id) => workspace.stack(id));
    narrow(await affectedStacks(workspace, withUpstream, scope, query.affected.ref));
  }
  workspace.backends.workOn(stacks.map(({ environment }) => environment));
  if (query.pending) narrow(await (await import("./pending.ts")).pendingStacks(stacks));

  const selected = restricted(graph, new Set(stacks.map(({ id }) => id)));
  const whole = selectors.length === 0 && !query.affected && !query.within;
  // The environment of a deleted stack counts too, so that its orphan is reported.
  const touched = new Set([...selected.keys(), ...warnings.flatMap(({ stack }) => stack ?? [])].map(environmentOf));
  const environments = scope.filter(({ name }) => whole || touched.has(name));
  workspace.backends.workOn(environments);
  const ordered = [...selected.keys()].map((id) => workspace.stack(id));
  return { stacks: ordered, graph: selected, environments, reasons, warnings };
}

/** Selectors narrow an approval. A stack that is named outright, or a query that leaves nothing, must be covered. */
function approvedOnly(stacks: readonly Stack[], approved: ReadonlySet<string>, { selectors }: Query): Stack[] {
  const covered = stacks.filter(({ id }) => approved.has(id));
  const named = stacks.find(({ id }) => !approved.has(id) && selectors.includes(id));
  if (!named && (covered.length > 0 || selectors.length === 0)) return covered;
  throw failure("no-approval", `the saved plans don't cover ${named?.id ?? selectors.join(" ")}`, {
    hint: "plan it with --out-dir",
  });
}

/** For a command that takes one stack: an id, or a name that only one stack under the current folder has. */
export async function selectOne(workspace: Workspace, selector: string): Promise<Stack> {
  workspace.project.checkSpelling();
  const scope = environmentsInScope(workspace, []);
  const [stack, ...others] = await matchSelectors(workspace, scope, [parseSelector(selector)], false);
  if (!stack || others.length > 0) {
    throw failure("ambiguous-selector", `"${selector}" must name exactly one stack`, {
      hint: stack && `give an id, such as ${stack.id}`,
    });
  }
  workspace.backends.workOn([stack.environment]);
  return stack;
}

function environmentsInScope(workspace: Workspace, names: readonly string[]): Environment[] {
  const { root, cwd } = workspace.options;
  const all = [...workspace.project.environments.values()];
  const here = all.filter(({ dir }) => contains(cwd, join(root, dir)) || contains(join(root, dir), cwd));
  if (here.length === 0) {
    throw failure("no-stacks", `there is no environment under ${relative(root, cwd) || "live/"}`, {
      hint: all.length > 0 ? "run this from the project's root, or under live/" : "add one, as live/dev/env.yaml",
    });
  }
  if (names.length === 0) return here;
  const named = names.flatMap((name) => {
    const found = here.filter((environment) => `${environment.name}/`.startsWith(`${name}/`));
    if (found.length > 0) return found;
    throw failure("no-match", `${workspace.environment(name).name} is not under the current folder`, {
      hint: "run this from the project's root",
    });
  });
  return [...new Set(named)];
}

async function matchSelectors(
  workspace: Workspace,
  scope: readonly Environment[],
  selectors: readonly Selector[],
  unambiguous: boolean,
): Promise<Stack[]> {
  if (selectors.length === 0) return enabledStacks(workspace, scope);
  const definitions = scope.flatMap((environment) => environment.stacks);
  const dependents = once(async () => reversed(await graphOf(workspace, await enabledStacks(workspace, scope))));

  async function idsOf(selector: Selector): Promise<Iterable<string>> {
    const found: Stack[] = [];
    const disabled: string[] = [];
    const byTraits = selector.test.kind === "tool" || selector.test.kind === "label";
    for (const definition of definitions) {
      const { id, name, environment } = definition;
      if (byTraits && !(await definition.enabled())) continue;
      if (!(await matches(selector, { id, name, environment, traits: () => workspace.stack(id).outline() }))) continue;
      if (await definition.enabled()) found.push(workspace.stack(id));
      else disabled.push(id);
    }
    if (found.length === 0 && !(selector.leavesOut && disabled.length > 0)) {
      throw new Failure([noMatch(workspace, scope, selector, disabled)]);
    }
    if (unambiguous && !selector.leavesOut) checkUnambiguous(selector, found);
    const ids = found.map(({ id }) => id);
    return [
      ...(selector.withDependencies ? (await graphOf(workspace, found)).keys() : ids),
      ...(selector.withDependents ? reachable(await dependents(), ids) : []),
    ];
  }

  const matched = await gather(selectors.map(idsOf));
  const union = (leavesOut: boolean): Set<string> =>
    new Set(matched.flatMap((ids, index) => (selectors[index]?.leavesOut === leavesOut ? [...ids] : [])));
  const [taken, left] = [union(false), union(true)];
  if (selectors.every(({ leavesOut }) => leavesOut)) {
    return (await enabledStacks(workspace, scope)).filter(({ id }) => !left.has(id));
  }
  return definitions.filter(({ id }) => taken.has(id) && !left.has(id)).map(({ id }) => workspace.stack(id));
}

function checkUnambiguous({ test, text }: Selector, found: readonly Stack[]): void {
  if (test.kind !== "name" || !found.some(({ name }) => name === test.name)) return;
  const environments = [...new Set(found.map(({ environment }) => environment.name))];
  if (environments.length < 2) return;
  throw failure("ambiguous-selector", `"${text}" matches in several environments: ${environments.join(", ")}`, {
    hint: `name one, as ${found[0]?.id}, or all, as '*/${test.name}'`,
  });
}

function noMatch(
  workspace: Workspace,
  scope: readonly Environment[],
  { test, text }: Selector,
  disabled: readonly string[],
): Diagnostic {
  const message = `"${text}" matches no stack`;
  if (disabled.length > 0) return error("no-match", message, { hint: `${disabled.join(", ")} is disabled` });
  const listing = "`stackctl list` shows the stacks";
  if (test.kind !== "name") return error("no-match", message, { hint: listing });
  const { stacks, environments } = workspace.project;
  if (stacks.has(test.name) || environments.has(test.name)) {
    return error("no-match", message, { hint: "it lies outside the current folder, or outside --env" });
  }
  const names = scope.flatMap(({ name, stacks }) => [name, ...stacks.flatMap((stack) => [stack.id, stack.name])]);
  return error("no-match", message, { hint: suggest(test.name, new Set(names)) ?? listing });
}
