import { type Diagnostic, error } from "../core/diagnostics.ts";
import { meantInstead } from "../core/misspelling.ts";
import { cached } from "../core/once.ts";
import { formatPath, textOf } from "../core/values.ts";
import type { WrittenKey } from "./model.ts";
import { childOf, childrenOf, type MapNode, type Node } from "./nodes.ts";
import { type Reads, readsIn } from "./reads.ts";

/** The keys of some maps that are merged with each other. */
export function writtenKeys(nodes: readonly Node[]): (WrittenKey & { readonly nodes: readonly Node[] })[] {
  const maps = new Map<string, MapNode[]>();
  for (const node of new Set(nodes)) {
    if (node.kind === "map") for (const name of node.entries.keys()) cached(maps, name, () => []).push(node);
  }
  return Array.from(maps, ([name, owners]) => {
    const own = owners.map((map) => map.entries.get(name) as Node);
    const [first] = own as [Node];
    const isBeside = (other: string): boolean => owners.some((map) => map.entries.has(other));
    return { name, nodes: own, at: first.keyAt ?? first.at, isBeside };
  });
}

/**
 * Finds names that nothing in the project uses, and that look like a typo of one that is used. Such a name overrides
 * nothing, so the value that it was meant to replace would be deployed.
 */
export function misspeltNames(documents: readonly MapNode[]): Diagnostic[] {
  return [...misspeltValues(documents), ...misspeltTemplates(documents)];
}

const childrenAt = (nodes: readonly Node[], key: string): Node[] => nodes.flatMap((node) => childOf(node, key) ?? []);

function misspeltTemplates(documents: readonly MapNode[]): Diagnostic[] {
  const templates = childrenAt(documents, "templates");
  if (templates.length === 0) return [];
  const entries = [...templates, ...childrenAt(documents, "stacks")].flatMap(childrenOf);
  const parents = childrenAt([...childrenAt(documents, "defaults"), ...entries], "extends");
  const used = new Set(parents.flatMap((node) => (node.kind === "value" ? (textOf(node.value) ?? []) : [])));
  return writtenKeys(templates).flatMap(({ name, at, isBeside }) => {
    const meant = used.has(name) ? undefined : meantInstead(name, used, isBeside);
    if (meant === undefined) return [];
    return error("misspelt-name", `nothing extends the template "${name}", so it has no effect`, {
      at,
      hint: `did you mean "${meant}"? If not, remove it`,
    });
  });
}

function misspeltValues(documents: readonly MapNode[]): Diagnostic[] {
  const sections = (["vars", "release"] as const).map((key) => ({ key, nodes: childrenAt(documents, key) }));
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
    const right = meant === undefined ? asNestedKeys(name, reads) : `"${meant}"`;
    if (right === undefined) return [];
    return error("misspelt-name", `nothing reads ${formatPath([...path, name])}, so it has no effect`, {
      at,
      hint: `did you mean ${right}? If not, remove it`,
    });
  });
}

/** How to write a key such as `db.size`, if it is the path of a value that is read. YAML takes it for one name. */
function asNestedKeys(name: string, reads: readonly Reads[]): string | undefined {
  const [first = "", ...rest] = name.split(".");
  let level = reads.flatMap((one) => one.named.get(first) ?? []);
  for (const step of rest) level = level.flatMap((one) => (one.whole ? one : one.of(step)));
  return level.length === 0 ? undefined : `${first}: ${rest.reduceRight((inner, step) => `{${step}: ${inner}}`, "…")}`;
}
