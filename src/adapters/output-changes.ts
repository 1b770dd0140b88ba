import type { Change } from "../core/results.ts";
import { sameValue } from "../core/stored-value.ts";
import { field, type ValueMap } from "../core/values.ts";

/** How a stack's outputs change, for tools that don't list that themselves. An unknown one counts as changed. */
export function outputChanges(before: ValueMap, after: ValueMap): Change[] {
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].sort().flatMap((name): Change[] => {
    const [address, old, now] = [`output.${name}`, field(before, name), field(after, name)];
    if (now === undefined) return [{ address, action: "delete" }];
    if (old === undefined) return [{ address, action: "create", after: now }];
    return sameValue(old, now) ? [] : [{ address, action: "update", after: now }];
  });
}

/** Numbers a name from its second use on, as `name #2`. `counts` holds how often each name has been used. */
export function numbered(name: string, counts: Map<string, number>): string {
  const count = (counts.get(name) ?? 0) + 1;
  counts.set(name, count);
  return count > 1 ? `${name} #${count}` : name;
}
