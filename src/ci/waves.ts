import { depths, type Graph, reachable, reversed, sortGraph } from "../graph/graph.ts";

export const GROUPINGS = ["env", "component", "stack"] as const;
export type Grouping = (typeof GROUPINGS)[number];

/** The stacks of one job, dependencies first. */
export type Group = readonly string[];
/** Jobs that may run at once, after all those of the wave before. */
export type Wave = readonly Group[];

/** GitHub's limit for a matrix. */
export const MOST_JOBS = 256;

export function environmentOf(id: string): string {
  return id.slice(0, id.lastIndexOf("/"));
}

export function environmentsOf(group: Group): string[] {
  return [...new Set(group.map(environmentOf))].sort();
}

/** Every stack in exactly one job. To stay within `mostWaves` it splits more environments, if that is enough. */
export function wavesOf(graph: Graph, grouping: Grouping, mostWaves = Number.POSITIVE_INFINITY): Wave[] {
  const { order } = sortGraph(graph);
  if (grouping === "component") return withinLimit(order.length > 0 ? [components(graph, order)] : []);
  if (grouping === "stack") {
    const depth = depths(graph);
    const levels = partition(order, (id) => depth.get(id));
    return withinLimit(levels.map((level) => level.map((id) => [id])));
  }
  const whole = withinLimit(byEnvironment(graph, order, "fewest-jobs"));
  return whole.length > mostWaves ? withinLimit(byEnvironment(graph, order, "fewest-waves")) : whole;
}

/** Adds those of the wished edges that close no cycle. */
export function withEdges(graph: Graph, wished: ReadonlyMap<string, string>): Graph {
  const extra = new Map([...wished].filter(([from, to]) => graph.has(to) && !graph.get(from)?.includes(to)));
  for (;;) {
    const joined = new Map([...graph].map(([id, edges]) => [id, edges.concat(extra.get(id) ?? [])]));
    const { cycles } = sortGraph(joined);
    if (cycles.length === 0) return joined;
    for (const cycle of cycles) {
      for (const [index, id] of cycle.entries()) if (extra.get(id) === cycle[index + 1]) extra.delete(id);
    }
  }
}

function partition<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  const parts = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!parts.get(key)?.push(item)) parts.set(key, [item]);
  }
  return [...parts.values()];
}

function components(graph: Graph, order: readonly string[]): Group[] {
  const dependents = reversed(graph);
  const bothWays = new Map([...graph].map(([id, edges]) => [id, edges.concat(dependents.get(id) ?? [])]));
  const first = new Map<string, string>();
  for (const id of order) if (!first.has(id)) for (const member of reachable(bothWays, [id])) first.set(member, id);
  return partition(order, (id) => first.get(id));
}

/** An environment waits until it can run whole. Only where environments wait for each other does part of one go ahead. */
function byEnvironment(graph: Graph, order: readonly string[], aim: "fewest-jobs" | "fewest-waves"): Wave[] {
  const dependents = reversed(graph);
  const elsewhere = (id: string, other: string): boolean => environmentOf(id) !== environmentOf(other);
  const awaited = (id: string): boolean => dependents.get(id)?.some((other) => elsewhere(id, other)) ?? false;
  const left = new Set(order);
  const waves: Wave[] = [];
  while (left.size > 0) {
    const ready = new Set<string>();
    const waiting = new Set<string>();
    for (const id of left) {
      const met = (other: string): boolean => !left.has(other) || (ready.has(other) && !elsewhere(id, other));
      if (graph.get(id)?.every(met)) ready.add(id);
      else waiting.add(environmentOf(id));
    }
    const groups = partition([...ready], environmentOf);
    const whole = groups.filter(([id = ""]) => !waiting.has(environmentOf(id)));
    const stuck = aim === "fewest-waves" || whole.length === 0;
    const wave = groups.filter((group) => whole.includes(group) || (stuck && group.some(awaited)));
    for (const id of wave.flat()) left.delete(id);
    waves.push(wave);
  }
  return waves;
}

/**
 * Jobs of one wave and one environment share a job until the whole run is within the limit. Those of different
 * environments never do, as their credentials differ: where they are too many, the wave becomes several.
 */
function withinLimit(waves: readonly Wave[]): Wave[] {
  const alike = waves.map((wave) => partition(wave, (group) => environmentsOf(group).join(" ")));
  const sizes = alike.flat().map((groups) => groups.length);
  const jobs = (size: number): number => sizes.reduce((sum, count) => sum + Math.ceil(count / size), 0);
  let size = 1;
  while (jobs(size) > Math.max(MOST_JOBS, sizes.length)) size += 1;
  return alike.flatMap((wave) => {
    const shared = wave.flatMap((groups) => chunks(groups, size).map((some) => some.flat()));
    return chunks(shared, MOST_JOBS);
  });
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  const count = Math.ceil(items.length / size);
  return Array.from({ length: count }, (_, index) => items.slice(index * size, (index + 1) * size));
}
