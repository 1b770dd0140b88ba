import type { Environment } from "../../config/model.ts";
import { type Diagnostic, Failure, failure } from "../../core/diagnostics.ts";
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
  readonly environments?: readonly string[];
  /** Differs from the merge base with `ref`, or with the default branch. */
  readonly affected?: { readonly ref?: string };
  readonly pending?: boolean;
  /** A folder of saved plans. They choose the stacks, and the rest of the query narrows that choice. */
  readonly plansDir?: string;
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
  /** The saved plans that the query named. */
  readonly approvals?: ReadonlyMap<string, Approval>;
}

export async function select(opened: Context, query: Query): Promise<Selection> {
  const approvals = query.plansDir === undefined ? undefined : await savedPlans(opened, query.plansDir, query);
  opened.project.checkSpelling();
  const scope = environmentsInScope(opened, query.environments ?? []);
  const selectors = query.selectors.map(parseSelector);
  const matched = await matchSelectors(opened, scope, selectors, query.unambiguous ?? false);
  let stacks = approvals ? approvedOnly(matched, approvals, query) : matched;
  const graph = await graphOf(opened, stacks);
  if (query.affected || query.pending) {
    // A misspelt default changes no stack, so narrowing would leave none whose plan could refuse it.
    const problems = await misspeltDefaults({ context: opened, stacks }, { download: false });
    if (problems.length > 0) throw new Failure(problems);
  }

  const reasons = new Map<string, string>();
  const warnings: Diagnostic[] = [];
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
    const affected = await affectedStacks(opened, withUpstream, scope, query.affected.ref);
    narrow(affected.reasons);
    warnings.push(...(affected.warnings ?? []));
  }

  const whole = selectors.length === 0 && !query.affected && !approvals;
  const environmentsOf = (): Environment[] => {
    // The environment of a deleted stack counts too, so that its orphan is reported.
    const ids = [...stacks.map(({ id }) => id), ...warnings.flatMap(({ stack }) => stack ?? [])];
    const touched = new Set(ids.map(environmentOf));
    return scope.filter(({ name }) => whole || touched.has(name));
  };
  const context = targeting(opened, environmentsOf());
  if (query.pending) {
    const { pendingStacks } = await import("./pending.ts");
    narrow(await pendingStacks(stacks.map(({ id }) => stackOf(context, id))));
  }

  const selected = restricted(graph, new Set(stacks.map(({ id }) => id)));
  const ordered = [...selected.keys()].map((id) => stackOf(context, id));
  return { context, stacks: ordered, graph: selected, environments: environmentsOf(), reasons, warnings, approvals };
}

async function savedPlans({ project }: Context, dir: string, { selectors }: Query): Promise<Map<string, Approval>> {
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
function approvedOnly(
  stacks: readonly Stack[],
  approved: ReadonlyMap<string, Approval>,
  { selectors }: Query,
): Stack[] {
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
  const [stack, ...others] = await matchSelectors(context, scope, [parseSelector(selector)], false);
  if (!stack || others.length > 0) {
    throw failure("ambiguous-selector", `"${selector}" must name exactly one stack`, {
      hint: stack && `give an id, such as ${stack.id}`,
    });
  }
  return targetStack(context, stack.id);
}
