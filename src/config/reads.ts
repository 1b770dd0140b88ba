import { cached } from "../core/once.ts";
import { textOf, type Value } from "../core/values.ts";
import type { Term } from "../expr/compile.ts";
import { childrenOf, type Node } from "./nodes.ts";

/** What expressions may read of a value, by their text alone. */
export class Reads {
  /** Whether it is used as a whole, so that every key below it counts as read. */
  whole = false;
  readonly named = new Map<string, Reads>();
  /** Keyed by a regular expression that matches whatever the computed key could be. */
  readonly computed = new Map<string, Reads>();

  /** What is read of one entry. It is empty if nothing reads that entry. */
  of(key: string): Reads[] {
    const matching = [...this.computed].filter(([pattern]) => new RegExp(`^${pattern}$`, "s").test(key));
    return [this.named.get(key) ?? [], matching.map(([, reads]) => reads)].flat();
  }
}

const constantText = (term: Term): string | undefined =>
  term.kind === "constant" ? textOf(term.value as Value) : undefined;

function patternOf(term: Term): string {
  const text = constantText(term);
  if (text !== undefined) return text.replace(/\W/g, "\\$&");
  if (term.kind === "choice") return `(?:${patternOf(term.yes)}|${patternOf(term.no)})`;
  const joins = term.kind === "apply" && term.name === "+" && term.operands.some(isText);
  return joins
    ? term.operands
        .map(patternOf)
        .join("")
        .replace(/(\.\*)+/g, ".*")
    : ".*";
}

function isText(term: Term): boolean {
  if (term.kind === "apply" && term.name === "+") return term.operands.some(isText);
  return term.kind === "constant" && typeof term.value === "string";
}

function partsOf(term: Term): readonly (Term | undefined)[] {
  switch (term.kind) {
    case "list":
      return term.items;
    case "map":
      return term.entries.flat();
    case "choice":
      return [term.test, term.yes, term.no];
    case "logic":
      return [term.left, term.right];
    case "apply":
    case "host":
      return term.operands;
    case "bind":
      return [term.value, term.body];
    case "loop":
      return [term.range, term.test, term.yields];
    default:
      return [];
  }
}

/** What all the expressions in some files read. The first key is a root's name, such as `vars`. */
export function readsIn(documents: Iterable<Node>): Reads {
  const top = new Reads();
  const entry = (map: Map<string, Reads>, key: string): Reads => cached(map, key, () => new Reads());

  /** The place that a term stands for, if it is a root or an entry of one. */
  function placeOf(term: Term): Reads | undefined {
    if (term.kind === "root") return entry(top.named, term.name);
    if (term.kind !== "select" && term.kind !== "has" && term.kind !== "in") {
      for (const part of partsOf(term)) if (part) use(part);
      return undefined;
    }
    use(term.key);
    const owner = placeOf(term.of);
    const key = constantText(term.key);
    const place = owner && (key === undefined ? entry(owner.computed, patternOf(term.key)) : entry(owner.named, key));
    return term.kind === "select" ? place : undefined;
  }

  function use(term: Term): void {
    const place = placeOf(term);
    if (place) place.whole = true;
  }

  const seen = new Set<Node | Term>();
  function visit(node: Node): void {
    if (node.kind === "value" || seen.has(node)) return;
    seen.add(node);
    for (const child of childrenOf(node)) visit(child);
    for (const part of node.kind === "text" ? node.parts : []) {
      if (typeof part === "string" || seen.has(part.term)) continue;
      seen.add(part.term);
      use(part.term);
    }
  }
  for (const document of documents) visit(document);
  return top;
}
