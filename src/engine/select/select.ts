import type { Environment } from "../../config/model.ts";
import { type Diagnostic, Failure, failure, ignoreFailure } from "../../core/diagnostics.ts";
import { environmentOf } from "../../core/ids.ts";
import { type Graph, reachable, restricted, reversed } from "../../graph/graph.ts";
import { parseSelector } from "../../graph/selectors.ts";
import type { Approval } from "../../state/approval.ts";
import type { Context } from "../model/context.ts";
import { targeting } from "../model/context.ts";
import { misspeltDefaults } from "../model/misspelt-defaults.ts";
import { type Stack, stackOf, targetStack } from "../model/stack.ts";
import { graphOf } from "../model/stack-graph.ts";
import { environmentsInScope, matchSelectors } from "./match.ts";

export interface Query {
  readonly selectors: readonly string[];
  readonly filters?: readonly string[];
  readonly environments?: readonly string[];
  /** All that is under the current folder, even if that folder is a unit's. */
  readonly all?: boolean;
  /** For commands that run the tools, which leave out the units that ask for that. */
  readonly runs?: boolean;
  /** Differs from the merge base with `ref`, or with the default branch. */
  readonly affected?: { readonly ref?: string };
  readonly pending?: boolean;
  /** A folder of saved plans. They choose the stacks, and the rest of the query narrows that choice. */
  readonly plansDir?: string;
  /** For a destroy: the stacks must be named, or be the unit of the current folder. */
  readonly mustName?: boolean;
  /** For commands that change things: a bare name may match in one environment only. */
  readonly unambiguous?: boolean;
}

export interface Selection {
  /** It has the selected environments as its targets. */
  readonly context: Context;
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
  /** The selected units that can't be read, with their errors. They are in `graph`, and not in `stacks`. */
  readonly broken: ReadonlyMap<string, readonly Diagnostic[]>;
  /** The saved plans that the query named. */
  readonly approvals?: ReadonlyMap<string, Approval>;
}

export async function select(opened: Context, query: Query): Promise<Selection> {
  const approvals = query.plansDir === undefined ? undefined : await savedPlans(opened, query.plansDir, query);
  opened.project.checkSpelling();
  const units = await unitRules(opened);
  if (query.mustName && !query.all && !approvals && selectorsOf(query).every((text) => text.startsWith("!"))) {
    if (selectorsOf(query).length > 0 || !(await units?.unitHere(opened))) {
      throw failure("usage", "destroy needs to be told which stacks", {
        hint: "name them, or pass --all for every stack under the current folder",
      });
    }
  }
  const scope = environmentsInScope(opened, query.environments ?? []);
  const matched = await (units ? matchWithUnits(opened, scope, query, units) : match(opened, scope, query));
  let stacks = approvals ? approvedOnly(matched, approvals, query) : matched;
  const graph = await graphOf(opened, stacks);
  const warnings: Diagnostic[] = [];
  if (units && query.runs) {
    const named = ({ id }: Stack): boolean => !query.all && matched.length === 1 && matched[0]?.id === id;
    const left = await units.withoutExcluded(stacks, graph, named);
    stacks = left.stacks;
    warnings.push(...left.warnings);
  }
  if (query.affected || query.pending) {
    // A misspelt default changes no stack, so narrowing would leave none whose plan could refuse it.
    const problems = await misspeltDefaults({ context: opened, stacks }, { download: false });
    if (problems.length > 0) throw new Failure(problems);
  }

  const reasons = new Map<string, string>();
  // The stacks that a flag picks bring their dependents with them.
  const narrow = (picked: ReadonlyMap<string, string>): void => {
    const chosen = reachable(reversed(graph), picked.keys());
    stacks = stacks.filter(({ id }) => chosen.has(id));
    for (const { id } of stacks) {
      const through = graph.get(id)?.filter((dependency) => chosen.has(dependency));
      reasons.set(id, picked.get(id) ?? `depends on ${through?.join(", ")}`);
    }
  };
  if (query.affected) {
    const { affectedStacks } = await import("./affected.ts");
    const withUpstream = [...graph.keys()].map((id) => stackOf(opened, id));
    const unreadable = await units?.brokenAmong(withUpstream, false);
    const readable = withUpstream.filter(({ id }) => !unreadable?.has(id));
    const affected = await affectedStacks(opened, readable, scope, query.affected.ref);
    narrow(new Map([...affected.reasons, ...cannotTell(unreadable)]));
    warnings.push(...(affected.warnings ?? []));
  }

  const whole = selectorsOf(query).length === 0 && !query.affected && !approvals;
  // The environment of a deleted stack counts too, so that its orphan is reported.
  const deletedFrom = new Set(warnings.flatMap(({ stack }) => (stack ? environmentOf(stack) : [])));
  const environmentsOf = (some: readonly Stack[]): Environment[] => {
    const used = new Set(some.map(({ environment }) => environment));
    const counts = (one: Environment): boolean => !one.stacks[0]?.isUnit && (whole || deletedFrom.has(one.name));
    return [...new Set([...scope.filter((one) => used.has(one) || counts(one)), ...used])];
  };
  const context = targeting(opened, environmentsOf(stacks));
  stacks = stacks.map(({ id }) => stackOf(context, id));
  const broken = (await units?.brokenAmong(stacks, context.access !== "offline" || query.runs === true)) ?? new Map();
  if (query.pending) {
    const { pendingStacks } = await import("./pending.ts");
    narrow(new Map([...(await pendingStacks(stacks.filter(({ id }) => !broken.has(id)))), ...cannotTell(broken)]));
  }

  const selected = restricted(graph, new Set(stacks.map(({ id }) => id)));
  const ordered = [...selected.keys()].flatMap((id) => (broken.has(id) ? [] : stackOf(context, id)));
  const environments = environmentsOf(ordered);
  return { context, stacks: ordered, graph: selected, environments, reasons, warnings, approvals, broken };
}

type UnitRules = typeof import("./units.ts");

async function unitRules({ project }: Context): Promise<UnitRules | undefined> {
  return project.hasUnits ? import("./units.ts") : undefined;
}

function selectorsOf({ selectors, filters = [] }: Query): string[] {
  return [...selectors, ...filters];
}

function match(context: Context, scope: readonly Environment[], query: Query): Promise<Stack[]> {
  const selectors = selectorsOf(query).map((text) => parseSelector(text));
  return matchSelectors(context, scope, selectors, query.unambiguous ?? false);
}

/** In a unit's folder a command means that unit. `--filter` has Terragrunt's grammar for units, and ours for the rest. */
async function matchWithUnits(
  context: Context,
  scope: readonly Environment[],
  query: Query,
  units: UnitRules,
): Promise<Stack[]> {
  const { filters = [], all, affected, plansDir, environments } = query;
  const wide = all || affected || plansDir || environments || selectorsOf(query).length > 0;
  const here = wide ? undefined : await units.unitHere(context);
  if (here) return [stackOf(context, here.id)];
  const selectors = query.selectors.map((text) => parseSelector(text, (word) => units.unitPath(context, word)));
  const matched = await matchSelectors(context, scope, selectors, query.unambiguous ?? false);
  if (selectors.length > 0 && filters.length === 0) return matched;
  const own = new Set(matched.filter(({ definition }) => !definition.isUnit));
  const ours = async (): Promise<Stack[]> =>
    (await match(context, scope, { selectors: filters })).filter((one) => own.has(one));
  const chosen = own.size > 0 ? await ours().catch(ignoreFailure) : [];
  return [
    ...(chosen ?? []),
    ...(await units.filterUnits(
      context,
      matched.filter((one) => !own.has(one)),
      filters,
    )),
  ];
}

function cannotTell(broken: ReadonlyMap<string, unknown> = new Map()): [string, string][] {
  return [...broken.keys()].map((id) => [id, "it can't be read"]);
}

async function savedPlans({ project }: Context, dir: string, query: Query): Promise<Map<string, Approval>> {
  const selectors = selectorsOf(query);
  const approvals = await (await import("../../state/approval.ts")).loadApprovals(dir, project.name);
  if (approvals.size === 0) {
    throw failure("no-approval", `${dir} holds no saved plan`, { hint: "name the folder that plan --out-dir wrote" });
  }
  for (const id of approvals.keys()) {
    if (selectors.length > 0 || (await project.stacks.get(id)?.enabled())) continue;
    throw failure("beyond-approval", `${dir} approves ${id}, which is not an enabled stack here`, {
      hint: "check out the commit that was planned, or plan again into an empty folder",
    });
  }
  return approvals;
}

/** Selectors narrow an approval. A stack that is named outright, or a query that leaves nothing, must be covered. */
function approvedOnly(stacks: readonly Stack[], approved: ReadonlyMap<string, Approval>, query: Query): Stack[] {
  const selectors = selectorsOf(query);
  const covered = stacks.filter(({ id }) => approved.has(id));
  const named = stacks.find(({ id }) => !approved.has(id) && selectors.includes(id));
  if (!named && (covered.length > 0 || selectors.length === 0)) return covered;
  throw failure("no-approval", `the saved plans don't cover ${named?.id ?? selectors.join(" ")}`, {
    hint: "plan it with --out-dir",
  });
}

/** For a command that takes one stack: an id, or a name that only one stack under the current folder has. */
export async function selectOne(context: Context, selector: string): Promise<Stack> {
  context.project.checkSpelling();
  const scope = environmentsInScope(context, []);
  const units = await unitRules(context);
  const path = units?.unitPath(context, selector);
  if (selector === "." && path === undefined) throw failure("usage", "name a stack, as this folder is no unit's");
  // A unit's path also names the units below it, but here it can only mean that one.
  if (path !== undefined && (await context.project.stacks.get(path)?.enabled())) return targetStack(context, path);
  const [stack, ...others] = await matchSelectors(context, scope, [parseSelector(selector, () => path)], false);
  if (!stack || others.length > 0) {
    throw failure("ambiguous-selector", `"${selector}" must name exactly one stack`, {
      hint: stack && `give an id, such as ${stack.id}`,
    });
  }
  return targetStack(context, stack.id);
}
