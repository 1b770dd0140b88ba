/** Maps each node to its dependencies, which are keys too. No function here recurses, so any depth is safe. */
export type Graph = ReadonlyMap<string, readonly string[]>;

function edges(graph: Graph, node: string): readonly string[] {
  return graph.get(node) ?? [];
}

export function reversed(graph: Graph): Graph {
  const result = new Map<string, string[]>([...graph.keys()].map((node) => [node, []]));
  for (const [node, dependencies] of graph) for (const dependency of dependencies) result.get(dependency)?.push(node);
  return result;
}

/** Dependencies first, and otherwise in the graph's own order. Each cycle is a path that ends where it began. */
export function sortGraph(graph: Graph): { readonly order: string[]; readonly cycles: string[][] } {
  const order: string[] = [];
  const cycles: string[][] = [];
  const state = new Map<string, "open" | "done">();
  const inCycle = new Set<string>();
  for (const start of graph.keys()) {
    if (state.has(start)) continue;
    const path = [{ node: start, next: 0 }];
    state.set(start, "open");
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const dependency = edges(graph, top.node)[top.next++];
      if (dependency === undefined) {
        state.set(top.node, "done");
        order.push(top.node);
        path.pop();
      } else if (!state.has(dependency)) {
        state.set(dependency, "open");
        path.push({ node: dependency, next: 0 });
      } else if (state.get(dependency) === "open" && !inCycle.has(top.node)) {
        const loop = path.slice(path.findLastIndex(({ node }) => node === dependency)).map(({ node }) => node);
        for (const node of loop) inCycle.add(node);
        cycles.push([...loop, dependency]);
      }
    }
  }
  return { order, cycles };
}

/** The given nodes, and all that they lead to. */
export function reachable(graph: Graph, from: Iterable<string>): Set<string> {
  const found = new Set(from);
  for (const node of found) for (const dependency of edges(graph, node)) found.add(dependency);
  return found;
}

/** The graph of the kept nodes, dependencies first. A path through dropped nodes becomes an edge. */
export function restricted(graph: Graph, keep: ReadonlySet<string>): Graph {
  const nearest = new Map<string, readonly string[]>();
  for (const node of sortGraph(graph).order) {
    const kept = edges(graph, node).flatMap((next) => (keep.has(next) ? next : edges(nearest, next)));
    nearest.set(node, [...new Set(kept)]);
  }
  return new Map([...nearest].filter(([node]) => keep.has(node)));
}

/** For each node, the number of edges on its longest path down. */
export function depths(graph: Graph): Map<string, number> {
  const result = new Map<string, number>();
  for (const node of sortGraph(graph).order) {
    result.set(
      node,
      edges(graph, node).reduce((deepest, next) => Math.max(deepest, (result.get(next) ?? 0) + 1), 0),
    );
  }
  return result;
}
