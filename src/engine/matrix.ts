import { type Matrix, type MatrixOptions, matrixOf } from "../ci/matrix.ts";
import { withEdges } from "../ci/waves.ts";
import { gather } from "../core/diagnostics.ts";
import type { Graph } from "../graph/graph.ts";
import type { Selection } from "./select.ts";

export async function matrix(
  selection: Selection,
  options: MatrixOptions & { readonly promotionOrder?: boolean },
): Promise<Matrix> {
  const inUse = [...new Set(selection.stacks.map(({ environment }) => environment))];
  const aws = await gather(inUse.map(async (environment) => [environment.name, await environment.aws()] as const));
  return matrixOf(options.promotionOrder ? await promotionGraph(selection) : selection.graph, new Map(aws), options);
}

/** The graph, with each stack also after its namesake upstream, whose apply is the evidence for its own. */
export async function promotionGraph({ stacks, graph }: Pick<Selection, "stacks" | "graph">): Promise<Graph> {
  const upstream = new Map<string, string>();
  for (const { id, name, environment } of stacks) {
    const promotion = await environment.promotion();
    if (promotion) upstream.set(id, `${promotion.from}/${name}`);
  }
  return withEdges(graph, upstream);
}
