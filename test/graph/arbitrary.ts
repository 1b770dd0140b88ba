import fc from "fast-check";
import type { Graph } from "../../src/graph/graph.ts";

/** Graphs over `n0`, `n1`, …, whose edges point at lower numbers and whose keys are in the opposite order. */
export const acyclicGraphs: fc.Arbitrary<Graph> = fc
  .array(fc.array(fc.nat(), { maxLength: 3 }), { maxLength: 20, size: "max" })
  .map((picks) => {
    const entries = picks.map(
      (own, at) => [`n${at}`, at === 0 ? [] : [...new Set(own.map((pick) => `n${pick % at}`))]] as const,
    );
    return new Map(entries.reverse());
  });
