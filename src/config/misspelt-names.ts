import { type Diagnostic, error } from "../core/diagnostics.ts";
import { meantInstead } from "../core/misspelling.ts";
import { kept } from "../core/once.ts";
import { formatPath } from "../core/values.ts";
import type { WrittenKey } from "./model.ts";
import { childOf, type MapNode, type Node } from "./nodes.ts";
import { type Reads, readsIn } from "./reads.ts";

/** The keys of some maps that are merged with each other. */
export function writtenKeys(nodes: readonly Node[]): (WrittenKey & { readonly nodes: readonly Node[] })[] {
  const maps = new Map<string, MapNode[]>();
  for (const node of new Set(nodes)) {
    if (node.kind === "map") for (const name of node.entries.keys()) kept(maps, name, () => []).push(node);
  }
  return Array.from(maps, ([name, owners]) => {
    const own = owners.map((map) => map.entries.get(name) as Node);
    const [first] = own as [Node];
    const isBeside = (other: string): boolean => owners.some((map) => map.entries.has(other));
    return { name, nodes: own, at: first.keyAt ?? first.at, isBeside };
  });
}

/**
 * The keys under `vars` and `release` that no expression of the project reads, and that look like a slip for one that
 * is read. Such a key overrides nothing, so the value that it was to replace would be deployed.
 */
export function misspeltNames(documents: readonly MapNode[]): Diagnostic[] {
  const sections = (["vars", "release"] as const).map((key) => ({
    key,
    nodes: documents.flatMap((document) => childOf(document, key) ?? []),
  }));
  if (sections.every(({ nodes }) => nodes.length === 0)) return [];
  const reads = readsIn(documents);
  return sections.flatMap(({ key, nodes }) => check([key], nodes, reads.of(key)));
}

function check(path: readonly string[], nodes: readonly Node[], reads: readonly Reads[]): Diagnostic[] {
  if (reads.length === 0 || reads.some(({ whole }) => whole)) return [];
  const named = reads.flatMap((one) => [...one.named.keys()]);
  return writtenKeys(nodes).flatMap(({ name, at, isBeside, nodes: own }) => {
    const below = reads.flatMap((one) => one.of(name));
    if (below.length > 0) return check([...path, name], own, below);
    const meant = meantInstead(name, named, isBeside);
    if (meant === undefined) return [];
    return error("misspelt-name", `nothing reads ${formatPath([...path, name])}, so it has no effect`, {
      at,
      hint: `did you mean "${meant}"? If not, remove it`,
    });
  });
}
