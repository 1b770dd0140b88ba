import { groupBy } from "../core/group-by.ts";
import { environmentOf } from "../core/ids.ts";
import { depths, type Graph, reachable, reversed, sortGraph } from "../graph/graph.ts";

export const GROUPINGS = ["env", "component", "stack"] as const;
export type Grouping = (typeof GROUPINGS)[number];

/** The stacks of one job, dependencies first. */
export type Group = readonly string[];
/** Jobs that may run at once, after all those of the wave before. */
export type Wave = readonly Group[];

type GroupOf = (id: string) => string;

/** GitHub's limit for a matrix. */
const MOST_JOBS = 256;

export function environmentsOf(group: Group): string[] {
  return [...new Set(group.map(environmentOf))].sort();
}

export interface WaveOptions {
  readonly groupBy: Grouping;
  /** To stay within it, more groups are split, if that is enough. */
  readonly maxWaves?: number;
  /** The edges that make a component, where the graph also has some that only order. */
  readonly dependencies?: Graph;
}

/** Every stack in exactly one job. */
export function wavesOf(graph: Graph, { groupBy, maxWaves = Infinity, dependencies = graph }: WaveOptions): Wave[] {
  const { order } = sortGraph(graph);
  if (groupBy === "stack") {
    const depth = depths(graph);
    const levels = partition(order, (id) => depth.get(id));
    return withinLimit(levels.map((level) => level.map((id) => [id])));
  }
  const groupOf = groupBy === "env" ? environmentOf : components(dependencies);
  const whole = withinLimit(inGroups(graph, order, groupOf, "fewest-jobs"));
  return whole.length > maxWaves ? withinLimit(inGroups(graph, order, groupOf, "fewest-waves")) : whole;
}

function partition<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  return [...groupBy(items, keyOf).values()];
}

/** Names each stack's component by one of its members. */
function components(graph: Graph): GroupOf {
  const dependents = reversed(graph);
  const bothWays = new Map([...graph].map(([id, edges]) => [id, edges.concat(dependents.get(id) ?? [])]));
  const first = new Map<string, string>();
  for (const id of graph.keys()) {
    if (!first.has(id)) for (const member of reachable(bothWays, [id])) first.set(member, id);
  }
  return (id) => first.get(id) ?? id;
}

/** A group waits until it can run whole. Only where groups wait for each other does part of one go ahead. */
function inGroups(
  graph: Graph,
  order: readonly string[],
  groupOf: GroupOf,
  aim: "fewest-jobs" | "fewest-waves",
): Wave[] {
  const dependents = reversed(graph);
  const elsewhere = (id: string, other: string): boolean => groupOf(id) !== groupOf(other);
  const awaited = (id: string): boolean => dependents.get(id)?.some((other) => elsewhere(id, other)) ?? false;
  const left = new Set(order);
  const waves: Wave[] = [];
  while (left.size > 0) {
    const ready = new Set<string>();
    const waiting = new Set<string>();
    for (const id of left) {
      const met = (other: string): boolean => !left.has(other) || (ready.has(other) && !elsewhere(id, other));
      if (graph.get(id)?.every(met)) ready.add(id);
      else waiting.add(groupOf(id));
    }
    const groups = partition([...ready], groupOf);
    const whole = ([id = ""]: Group): boolean => !waiting.has(groupOf(id));
    const split = aim === "fewest-waves" || !groups.some(whole);
    const wave = groups.filter((group) => whole(group) || (split && group.some(awaited)));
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
