import type { Environment } from "../../config/model.ts";
import { type Diagnostic, error, Failure, gather } from "../../core/diagnostics.ts";
import { type Graph, sortGraph } from "../../graph/graph.ts";
import type { Context } from "./context.ts";
import { type Stack, stackOf } from "./stack.ts";

/** The longest cycle whose lines are all shown. */
const EDGES_SHOWN = 10;

export async function enabledStacks(
  context: Context,
  environments: Iterable<Environment> = context.project.environments.values(),
): Promise<Stack[]> {
  const definitions = [...environments].flatMap((environment) => environment.stacks);
  const enabled = await gather(definitions.map((definition) => definition.enabled()));
  return definitions.filter((_, index) => enabled[index]).map(({ id }) => stackOf(context, id));
}

/**
 * The given stacks and all that they depend on. No other stack is evaluated. A cycle is an error.
 * A Terragrunt unit has no edges if they can't be read.
 */
export async function graphOf(context: Context, stacks: readonly Stack[]): Promise<Graph> {
  const graph = new Map<string, readonly string[]>();
  const problems: Diagnostic[] = [];
  for (const { id } of stacks) graph.set(id, []);
  for (const id of graph.keys()) {
    try {
      const dependencies = (await stackOf(context, id).config.dependencies()).map((dependency) => dependency.id);
      graph.set(id, dependencies);
      for (const dependency of dependencies) if (!graph.has(dependency)) graph.set(dependency, []);
    } catch (thrown) {
      if (!(thrown instanceof Failure)) throw thrown;
      if (!context.project.stacks.get(id)?.isUnit) problems.push(...thrown.diagnostics);
    }
  }
  for (const cycle of sortGraph(graph).cycles) problems.push(await describeCycle(context, cycle));
  if (problems.length > 0) throw new Failure(problems);
  return graph;
}

async function describeCycle(context: Context, cycle: readonly string[]): Promise<Diagnostic> {
  const [first, ...rest] = await Promise.all(
    cycle.slice(0, Math.min(cycle.length - 1, EDGES_SHOWN)).map(async (id, index) => {
      const stack = stackOf(context, id);
      const edge = (await stack.config.dependencies()).find((dependency) => dependency.id === cycle[index + 1]);
      return { note: `${id} depends on ${cycle[index + 1]}`, at: edge?.at ?? stack.definition.at };
    }),
  );
  return error("cycle", `stacks depend on each other in a cycle: ${cycle.join(" → ")}`, {
    at: first?.at,
    related: rest,
    hint: "remove one of these references, or move what they share into a stack of its own",
  });
}
