import { depths, type Graph, reversed } from "./graph.ts";

export interface Walker {
  readonly parallelism: number;
  /** Resolves to whether the node's dependents may start. */
  visit(node: string): Promise<boolean>;
  /** Called in place of `visit`: with the node whose failure blocks it, or with none once the walk is halted. */
  skip(node: string, blockedBy: string | undefined): void;
  halted(): boolean;
  /** Optional early work on a node that still waits for dependencies. It uses an idle slot, and ends before `visit`. */
  readonly ahead?: (node: string) => Promise<void>;
}

/**
 * Visits or skips each node of an acyclic graph once. A node starts as soon as its own dependencies end, and among
 * those that are ready, the one with the longest path ahead goes first. An error halts the walk, and is thrown once
 * all that runs has ended.
 */
export async function walk(graph: Graph, walker: Walker): Promise<void> {
  const dependents = reversed(graph);
  const remaining = depths(dependents);
  const byUrgency = [...graph.keys()].sort((a, b) => (remaining.get(b) ?? 0) - (remaining.get(a) ?? 0));
  const rank = new Map(byUrgency.map((node, index) => [node, index]));
  /** The nodes that can start, the most urgent first. */
  const ready: string[] = [];
  /** The nodes that are neither started nor skipped, each with the number of things that it waits for. */
  const waiting = new Map(byUrgency.map((node) => [node, graph.get(node)?.length ?? 0]));
  // One iterator serves the whole walk, so each node gets early work at most once, and only while it is waiting.
  const early = waiting.keys();
  const errors: unknown[] = [];
  let running = 0;
  let wake = (): void => {};

  function wait(node: string, change: number): void {
    const count = waiting.get(node);
    if (count === undefined) return;
    waiting.set(node, count + change);
    if (count + change > 0) return;
    const before = ready.findLastIndex((other) => (rank.get(other) ?? 0) < (rank.get(node) ?? 0));
    ready.splice(before + 1, 0, node);
  }

  function ended(node: string, succeeded: boolean): void {
    if (succeeded) {
      for (const next of dependents.get(node) ?? []) wait(next, -1);
      return;
    }
    const blocked = [node];
    for (const cause of blocked) {
      for (const next of dependents.get(cause) ?? []) {
        if (!waiting.delete(next)) continue;
        blocked.push(next);
        walker.skip(next, node);
      }
    }
  }

  function nextWork(): Promise<void> | undefined {
    const node = ready.shift();
    if (node !== undefined) {
      waiting.delete(node);
      return walker.visit(node).then((succeeded) => ended(node, succeeded));
    }
    const guess = walker.ahead && early.next().value;
    if (guess === undefined) return undefined;
    wait(guess, 1);
    return walker.ahead?.(guess).then(() => wait(guess, -1));
  }

  for (const node of byUrgency) wait(node, 0);
  for (;;) {
    while (running < walker.parallelism && errors.length === 0 && !walker.halted()) {
      const work = nextWork();
      if (!work) break;
      running++;
      work
        .catch((thrown: unknown) => errors.push(thrown))
        .then(() => {
          running--;
          wake();
        });
    }
    if (running === 0) break;
    await new Promise<void>((resolve) => {
      wake = resolve;
    });
  }
  if (errors.length > 0) throw errors[0];
  for (const node of waiting.keys()) walker.skip(node, undefined);
}
