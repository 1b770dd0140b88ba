import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import type { CopiedFile } from "../config/module-settings.ts";
import { failure } from "../core/diagnostics.ts";
import { hasSecret, mapEntries, textOf, type ValueMap } from "../core/values.ts";
import { contains, isFolder } from "../host/files.ts";
import { CopiedTree } from "./copied-tree.ts";
import type { CopyEntry, CopyLayout, Folder } from "./layout.ts";
import { listNow } from "./snapshot.ts";

export interface CopyPlan {
  /** The user's folders of the module and of the project, with no symlink in them. */
  readonly dir: string;
  readonly root: string;
  readonly module: CopyLayout;
  /** Only where the module lies outside the project's tree, as a download does. */
  readonly project?: CopyLayout;
}

export interface CopyPlace {
  readonly workDir: string;
  readonly privateDir: string;
  /** The stack's `generate`. */
  readonly generated: ValueMap;
  /** Files that go under those. */
  readonly copied?: Readonly<Record<string, CopiedFile>>;
  readonly toolFiles?: RegExp;
}

/** The subfolder of a work folder that mirrors the module's tree. Don't rename it: state may hold paths into it. */
export const TREE = "tree";

/** A stack's private copy of the snapshot. */
export class StackCopy {
  readonly dir: string;
  readonly projectDir: string;
  readonly module: CopiedTree;
  readonly trees: readonly CopiedTree[];
  readonly #project?: CopiedTree;
  #plan: CopyPlan;
  #added: ValueMap = {};

  constructor(
    plan: CopyPlan,
    private readonly place: CopyPlace,
  ) {
    const workDir = realpathSync.native(place.workDir);
    const isToolFile = (name: string): boolean => place.toolFiles?.test(name) ?? false;
    this.#plan = plan;
    this.module = new CopiedTree(join(workDir, TREE), { ...plan.module, root: this.#withOurFiles() }, isToolFile);
    this.#project = plan.project && new CopiedTree(join(workDir, "project"), plan.project, isToolFile);
    this.trees = [this.module, ...(this.#project ? [this.#project] : [])];
    this.dir = this.module.copyOf(plan.dir);
    this.projectDir = (this.#project ?? this.module).copyOf(plan.root);
  }

  add(files: ValueMap): void {
    this.#added = files;
    this.module.update(this.#withOurFiles());
  }

  /** Brings in what a hook has written since the copy was made. */
  update(plan: CopyPlan): void {
    if (plan.module.top !== this.module.top || plan.project?.top !== this.#project?.top) return;
    this.#plan = plan;
    this.module.update(this.#withOurFiles());
    if (plan.project) this.#project?.update(plan.project.root);
  }

  original(path: string): string {
    return this.#treeOf(path)?.original(path) ?? path;
  }

  linksIn(path: string): string[] {
    const tree = this.#treeOf(path);
    if (tree === undefined) return [];
    const links = (at: string, item: CopyEntry): string[] => {
      if (item.kind === "link") return item.role === "repository" && contains(path, at) ? [at] : [];
      if (item.kind !== "folder" || !(contains(at, path) || contains(path, at))) return [];
      return [...item.entries].flatMap(([name, inner]) => links(join(at, name), inner));
    };
    return links(tree.dir, tree.root);
  }

  #treeOf(path: string): CopiedTree | undefined {
    return this.trees.find(({ dir }) => contains(dir, path));
  }

  #withOurFiles(): Folder {
    const { dir, module } = this.#plan;
    let { root } = module;
    const texts = mapEntries({ ...this.place.generated, ...this.#added }, (value) => {
      return { content: textOf(value) ?? "", secret: hasSecret(value), executable: false };
    });
    for (const [name, { content, secret, executable }] of Object.entries({ ...this.place.copied, ...texts })) {
      const path = join(dir, name);
      if (isAbsolute(name) || path === dir || !contains(dir, path)) {
        throw failure("bad-generate", `can't generate "${name}": it is not inside the module's folder`);
      }
      const item: CopyEntry = secret ? this.#privateFile(name, content) : { kind: "text", text: content, executable };
      root = insert(root, module.top, relative(module.top, path).split(sep), item, name);
    }
    return root;
  }

  #privateFile(name: string, text: string | Uint8Array): CopyEntry {
    const to = join(this.place.privateDir, "generated", name);
    mkdirSync(dirname(to), { recursive: true, mode: 0o700 });
    writeFileSync(to, text, { mode: 0o600 });
    return { kind: "link", to, role: "secret" };
  }
}

/** Adds a file to a layout. A linked folder above it becomes a real one, so nothing is written through the link. */
function insert(
  parent: CopyEntry | undefined,
  path: string,
  steps: readonly string[],
  item: CopyEntry,
  name: string,
): Folder {
  const [step = "", ...rest] = steps;
  const entries = new Map(parent?.kind === "folder" ? parent.entries : []);
  const linked = parent?.kind === "link" ? resolve(dirname(path), parent.to) : undefined;
  if (linked !== undefined && isFolder(linked)) {
    for (const inner of listNow(linked).keys()) {
      entries.set(inner, { kind: "link", to: join(linked, inner), role: "repository" });
    }
  } else if (parent !== undefined && parent.kind !== "folder") {
    throw failure("bad-generate", `can't generate "${name}": the module has a file where that needs a folder`);
  }
  entries.set(step, rest.length === 0 ? item : insert(entries.get(step), join(path, step), rest, item, name));
  return { kind: "folder", entries, attributes: parent?.kind === "folder" ? parent.attributes : undefined };
}
