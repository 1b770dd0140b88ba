import { cached } from "../core/once.ts";
import { formatPath, Unknown, type ValuePath } from "../core/values.ts";
import { Evaluator } from "./evaluator.ts";
import type { Cell, Definition } from "./merge.ts";
import type { LayerEntry, Provenance } from "./model.ts";
import { childOf, childrenOf, type Node } from "./nodes.ts";
import type { StackLayers } from "./stack-layers.ts";
import { type Hiding, writeNode } from "./written.ts";

const writtenAs = ({ node, from }: Definition): Node => from ?? node;

/** What each layer says about a path, or about a parent of it. `cells` are the values along that path, from the top. */
export function layerEntries(cells: readonly Cell[], path: ValuePath, hiding: Hiding): LayerEntry[] {
  const [first, last] = [cells[0], cells.at(-1)] as [Cell, Cell];
  const setters = new Set(last.definitions.map(writtenAs));
  const winners = new Set([...last.used].map(writtenAs));
  const merged = new Set(cells.flatMap((cell) => [...cell.used].map(writtenAs)));
  const layers: LayerEntry[] = [];
  for (const entry of first.definitions) {
    let node = writtenAs(entry);
    let depth = first.path.length;
    let { tag } = node;
    for (; depth < last.path.length && !entry.from; depth++) {
      // An item of an appended list has moved from its written index.
      const child = childrenOf(node).find(
        (item) => node.kind === "list" && item === cells[depth]?.definitions[0]?.node,
      );
      const next = child ?? (node.kind === "list" && merged.has(node) ? undefined : childOf(node, path[depth] ?? ""));
      if (next === undefined) break;
      node = next;
      tag = next.tag ?? tag;
    }
    const cuts =
      node.kind === "value" ||
      ((tag === "replace" || (node.kind === "list" && !merged.has(node))) && layers.length > 0);
    const unread = node.kind === "text" && !merged.has(node);
    if (!(setters.has(node) || depth === last.path.length || cuts || unread)) continue;
    const text = writeNode(node, hiding);
    layers.push({
      at: node.at,
      role: entry.role,
      path: formatPath(path.slice(0, depth)),
      text,
      tag,
      won: winners.has(node),
    });
  }
  const final = layers.at(-1);
  return final && !last.isSet ? layers.with(-1, { ...final, won: true }) : layers;
}

function callsSecret(node: Node): boolean {
  if (node.kind !== "text") return childrenOf(node).some(callsSecret);
  return node.parts.some((part) => typeof part !== "string" && part.callsSecret);
}

/** Notes, while a value is evaluated, which other values and outputs each one reads. */
export class Trace {
  private readonly read = new Map<string, { readonly cell: Cell; readonly readers: Set<string> }>();
  private readonly outputs = new Map<string, Provenance["outputs"][number][]>();
  readonly evaluator: Evaluator;

  constructor(stack: StackLayers) {
    this.evaluator = new Evaluator({
      environment: stack.environment,
      stack,
      mode: {
        kind: "dependencies",
        outputs: async ({ stack: id, key = "*", at }) => {
          cached(this.outputs, this.reader(this.evaluator.active), () => []).push({ stack: id, key, at });
          return new Unknown();
        },
      },
      onTouch: (cell, waiting) => {
        const reader = this.reader(waiting);
        cached(this.read, formatPath(cell.path), () => ({ cell, readers: new Set() })).readers.add(reader);
      },
    });
  }

  /** Forgets what was read on the way down to a cell, except by the expressions that give part of its value. */
  async narrowTo(cell: Cell): Promise<void> {
    for (const { readers } of this.read.values()) readers.delete("");
    this.outputs.delete("");
    for (const { from } of cell.effective) if (from?.kind === "text") await this.evaluator.text(from);
  }

  /** The innermost named value that is being evaluated. The explained value itself is "". */
  private reader(waiting: readonly Cell[]): string {
    return waiting.map((cell) => formatPath(cell.path)).findLast((name) => this.read.has(name)) ?? "";
  }

  /** `own` is the explained value. Its own entries are not listed among its sources. */
  provenance(own: Cell, hidden: boolean): Pick<Provenance, "sources" | "outputs"> {
    const parents = new Set(Array.from(this.read.values(), ({ cell }) => formatPath(cell.path.slice(0, -1))));
    const isOwn = (cell: Cell): boolean => own.path.every((key, index) => cell.path[index] === key);
    // A map that was only passed through, or read entry by entry, is shown by those entries.
    const skipped = (name: string, cell: Cell): boolean =>
      isOwn(cell) || (parents.has(name) && cell.effective.every(({ node, via }) => node.kind === "map" && !via));
    const readBy = new Map<string, string[]>();
    for (const [name, { readers }] of this.read)
      for (const reader of readers) cached(readBy, reader, () => []).push(name);

    const hides = (cell: Cell): boolean => cell.definitions.some(({ node }) => callsSecret(node));
    const secret = new Set(
      Array.from(this.read).flatMap(([name, { cell }]) => (hides(cell) ? (readBy.get(name) ?? []) : [])),
    );
    if (hidden || hides(own)) for (const name of this.read.keys()) secret.add(name);
    for (const name of secret) for (const inner of readBy.get(name) ?? []) secret.add(inner);

    const seen = new Set<string>();
    const under = (reader: string): Pick<Provenance, "sources" | "outputs"> => {
      const sources: Provenance[] = [];
      const outputs = [...(this.outputs.get(reader) ?? [])];
      for (const name of readBy.get(reader) ?? []) {
        const cell = this.read.get(name)?.cell;
        if (cell === undefined || seen.has(name)) continue;
        seen.add(name);
        const inner = under(name);
        if (skipped(name, cell)) {
          for (const source of inner.sources) sources.push(source);
          for (const output of inner.outputs) outputs.push(output);
        } else
          sources.push({
            path: name,
            layers: layerEntries([cell], cell.path, secret.has(name) ? "all" : "secrets"),
            ...inner,
          });
      }
      return { sources, outputs };
    };
    return under("");
  }
}
