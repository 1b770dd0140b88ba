import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Graph, reachable, reversed } from "../../src/graph/graph.ts";
import { walk } from "../../src/graph/walk.ts";
import { acyclicGraphs } from "./arbitrary.ts";

const never = () => false;
const tick = () => new Promise((resolve) => setImmediate(resolve));

describe("the walk", () => {
  test("keeps order and the limit, skips exactly the dependents of failures, and ends, whatever the timing", async () => {
    const cases = fc.tuple(
      acyclicGraphs,
      fc.integer({ min: 1, max: 5 }),
      fc.uniqueArray(fc.nat(20)),
      fc.boolean(),
      fc.scheduler(),
    );
    await fc.assert(
      fc.asyncProperty(cases, async ([graph, parallelism, failures, withAhead, scheduler]) => {
        const failing = new Set(failures.map((index) => `n${index}`));
        const ended = new Map<string, string>();
        const busy = new Set<string>();
        const work = async (node: string) => {
          expect(busy.has(node)).toBe(false);
          busy.add(node);
          expect(busy.size).toBeLessThanOrEqual(parallelism);
          await scheduler.schedule(Promise.resolve(node));
          busy.delete(node);
        };
        const end = (node: string, how: string) => {
          expect(ended.has(node)).toBe(false);
          ended.set(node, how);
        };
        await scheduler.waitFor(
          walk(graph, {
            parallelism,
            halted: never,
            ahead: withAhead ? work : undefined,
            skip: (node, blockedBy) => end(node, `skipped for ${ended.get(blockedBy!)}`),
            async visit(node) {
              for (const dependency of graph.get(node)!) expect(ended.get(dependency)).toBe("ok");
              await work(node);
              end(node, failing.has(node) ? "failed" : "ok");
              return !failing.has(node);
            },
          }),
        );
        expect(busy.size).toBe(0);
        const dependents = reversed(graph);
        const blocked = reachable(
          dependents,
          [...failing].flatMap((node) => dependents.get(node) ?? []),
        );
        for (const node of graph.keys()) {
          expect(ended.get(node)).toBe(blocked.has(node) ? "skipped for failed" : failing.has(node) ? "failed" : "ok");
        }
      }),
      { seed: 7, numRuns: 150 },
    );
  });

  test("has no barrier between levels", async () => {
    const graph: Graph = new Map(Object.entries({ slow: [], quick: [], next: ["quick"] }));
    let finishSlow = () => {};
    const order: string[] = [];
    await walk(graph, {
      parallelism: 2,
      halted: never,
      skip: () => {},
      async visit(node) {
        if (node === "slow")
          await new Promise<void>((resolve) => {
            finishSlow = resolve;
          });
        if (node === "next") setImmediate(finishSlow);
        return order.push(node) > 0;
      },
    });
    expect(order).toEqual(["quick", "next", "slow"]);
  });

  test("starts the longest path first", async () => {
    const graph: Graph = new Map(Object.entries({ alone: [], a: [], b: ["a"], c: ["b"] }));
    const order: string[] = [];
    await walk(graph, { parallelism: 1, halted: never, skip: () => {}, visit: async (node) => order.push(node) > 0 });
    expect(order.slice(0, 2)).toEqual(["a", "b"]);
  });

  test("once halted, starts nothing and waits for what runs", async () => {
    const graph: Graph = new Map(Object.entries({ a: [], b: [], c: [], d: ["a"] }));
    const events: string[] = [];
    await walk(graph, {
      parallelism: 2,
      halted: () => events.length > 0,
      skip: (node, blockedBy) => events.push(`skip ${node} ${blockedBy}`),
      visit: (node) => tick().then(() => events.push(node) > 0),
    });
    expect(events).toEqual(["a", "b", "skip c undefined", "skip d undefined"]);
  });

  test("throws an error only after the running nodes have ended", async () => {
    const graph: Graph = new Map(Object.entries({ a: [], b: [], c: [] }));
    const ended: string[] = [];
    const visit = async (node: string) => {
      if (node === "a") throw new Error("broken");
      return tick().then(() => ended.push(node) > 0);
    };
    await expect(walk(graph, { parallelism: 2, halted: never, skip: () => {}, visit })).rejects.toThrow("broken");
    expect(ended).toEqual(["b"]);
  });

  test("takes a chain 20,000 deep", async () => {
    const graph: Graph = new Map(Array.from({ length: 20_000 }, (_, at) => [`n${at}`, at > 0 ? [`n${at - 1}`] : []]));
    let skipped = 0;
    await walk(graph, {
      parallelism: 4,
      halted: never,
      skip: () => skipped++,
      visit: async (node) => node !== "n9999",
    });
    expect(skipped).toBe(10_000);
  });
});
