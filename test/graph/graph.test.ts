import fc from "fast-check";
import { expect, test } from "vitest";
import { type Graph, reachable, restricted, sortGraph } from "../../src/graph/graph.ts";
import { acyclicGraphs } from "./arbitrary.ts";

test("sorting puts each node once, after its dependencies", () => {
  fc.assert(
    fc.property(acyclicGraphs, (graph) => {
      const { order, cycles } = sortGraph(graph);
      expect(cycles).toEqual([]);
      expect(order.toSorted()).toEqual([...graph.keys()].sort());
      for (const [node, dependencies] of graph) {
        for (const dependency of dependencies) expect(order.indexOf(dependency)).toBeLessThan(order.indexOf(node));
      }
    }),
    { seed: 1 },
  );
});

test("each cycle is given as its path, without the nodes that only lead to it", () => {
  const graph: Graph = new Map(Object.entries({ top: ["a"], a: ["b"], b: ["c"], c: ["a"], self: ["self"] }));
  expect(sortGraph(graph).cycles).toEqual([
    ["a", "b", "c", "a"],
    ["self", "self"],
  ]);
});

test("a restricted graph orders two nodes exactly when the whole one did", () => {
  fc.assert(
    fc.property(acyclicGraphs, fc.uniqueArray(fc.nat(19), { maxLength: 15 }), (graph, picks) => {
      const keep = new Set(picks.map((pick) => `n${pick}`).filter((node) => graph.has(node)));
      const part = restricted(graph, keep);
      expect(new Set(part.keys())).toEqual(keep);
      for (const node of keep) {
        expect(reachable(part, [node])).toEqual(new Set([...reachable(graph, [node])].filter((one) => keep.has(one))));
      }
    }),
    { seed: 2 },
  );
});
