import { existsSync } from "node:fs";
import { isAbsolute, posix, resolve } from "node:path";
import { globSync, isDynamicPattern } from "tinyglobby";
import { error, failure, type Position } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { formatPath, textOf } from "../core/values.ts";
import { LIMITS, pastLimit } from "../expr/limits.ts";
import { type Documents, ENVIRONMENT_FILE, PROJECT_FILE } from "./document.ts";
import { childOf, childrenOf, type MapNode, type Node, type Problems } from "./nodes.ts";
import type { FileKind } from "./schema.ts";

function kindOf(file: string): FileKind {
  if (file === PROJECT_FILE) return "project";
  return file.startsWith("live/") && posix.basename(file) === ENVIRONMENT_FILE ? "environment" : "layer";
}

/** The files of one folder have no order, so two of them can't set the same value. */
function checkPeers(nodes: readonly Node[], path: readonly string[], problems: Problems): void {
  if (nodes.length < 2) return;
  const merges = (node: Node): node is MapNode => node.kind === "map" && node.tag === undefined;
  if (nodes.every(merges)) {
    const byKey = new Map<string, Node[]>();
    for (const { entries } of nodes) {
      for (const [key, child] of entries) cached(byKey, key, () => []).push(child);
    }
    if (path.length === 0) byKey.delete("import");
    for (const [key, children] of byKey) checkPeers(children, [...path, key], problems);
    return;
  }
  const whole = Math.max(
    1,
    nodes.findIndex((node) => !merges(node)),
  );
  const [first, second] = [nodes[0], nodes[whole]] as [Node, Node];
  problems.add(
    error("peer-conflict", `${formatPath(path)} is set by both ${first.at.file} and ${second.at.file}`, {
      at: second.keyAt,
      related: [{ note: "also set here", at: first.keyAt ?? first.at }],
      hint: "the files of one folder have no order: set it in one, or import the lower one",
    }),
  );
}

/** Turns each folder's files into documents in merge order, with their imports below them. */
export class Layers {
  private readonly expanded = new Map<readonly string[], readonly MapNode[]>();
  private readonly matches = new Map<string, readonly string[]>();

  constructor(
    private readonly documents: Documents,
    private readonly problems: Problems,
  ) {}

  /** Lowest first. A file that is reached twice counts once, at its lowest place. */
  stack(layers: readonly (readonly string[])[]): MapNode[] {
    return [...new Set(layers.flatMap((files) => this.layer(files)))];
  }

  private layer(files: readonly string[]): readonly MapNode[] {
    return cached(this.expanded, files, () => {
      const peers = files.map((file) => this.documents.get(file, kindOf(file)));
      const below = new Set<MapNode>();
      for (const peer of peers) this.addImports(peer, [peer.at.file], below);
      const unordered = peers.filter((peer) => !below.has(peer));
      checkPeers(unordered, [], this.problems);
      return [...below, ...unordered];
    });
  }

  private addImports(document: MapNode, chain: readonly string[], into: Set<MapNode>): void {
    const list = childOf(document, "import");
    for (const item of list?.kind === "list" ? childrenOf(list) : []) {
      const pattern = item.kind === "value" ? textOf(item.value) : undefined;
      if (!pattern) continue;
      for (const file of this.problems.attempt(() => this.filesFor(pattern, document.at.file, item.at)) ?? []) {
        this.problems.attempt(() => this.addImport(file, item.at, chain, into));
      }
    }
  }

  private addImport(file: string, at: Position, chain: readonly string[], into: Set<MapNode>): void {
    if (kindOf(file) !== "layer") {
      throw failure("invalid-import", `${file} can't be imported`, { at, hint: "move what is shared to its own file" });
    }
    if (chain.includes(file)) {
      const loop = [...chain.slice(chain.indexOf(file)), file];
      throw failure("import-cycle", `these files import each other: ${loop.join(" → ")}`, { at });
    }
    if (chain.length > LIMITS.importDepth) throw pastLimit("imports go too deep", LIMITS.importDepth, "levels", { at });
    const document = this.documents.get(file, "layer", at);
    if (into.has(document)) return;
    this.addImports(document, [...chain, file], into);
    into.add(document);
  }

  private filesFor(written: string, importer: string, at: Position): readonly string[] {
    const hint = `paths are relative to the folder of ${PROJECT_FILE}`;
    if (isAbsolute(written)) throw failure("invalid-import", `${written} is an absolute path`, { at, hint });
    const { root } = this.documents;
    const pattern = posix.normalize(written);
    if (existsSync(resolve(root, pattern))) return [pattern];
    const files = cached(this.matches, pattern, () =>
      isDynamicPattern(pattern) ? globSync(pattern, { cwd: root, expandDirectories: false }).sort() : [],
    );
    if (files.length === 0) throw failure("missing-import", `no file matches the import "${written}"`, { at, hint });
    return files.filter((file) => file !== importer);
  }
}
