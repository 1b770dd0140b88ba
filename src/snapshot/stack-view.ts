import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { once } from "../core/once.ts";
import { contains } from "../host/files.ts";
import type { FileVersion } from "./file-store.ts";
import type { Footprint } from "./footprint.ts";
import type { StatusOf } from "./git-status.ts";
import { type CopyLayout, layOut } from "./layout.ts";
import type { Footprints, Needs } from "./needs.ts";
import type { Repository } from "./repository.ts";
import type { RealPath } from "./snapshot.ts";
import { type ReadingStack, runsSameCode, type Visibility, versionInRepository, visibilityOf } from "./visibility.ts";
import type { CopyPlan } from "./work-copy.ts";

/** A file's hashes, one for each digest of a stack's source. A hash is undefined where that version has no file. */
export interface FileHashes {
  readonly path: string;
  /** What the stack's tool finds there. */
  readonly seen?: string;
  /** The file before hooks and applies wrote to it, unless what they wrote was committed. */
  readonly source?: string;
  /** The file before hooks and applies wrote to it, even if that was committed. */
  readonly beforeRuns?: string;
  /** The file as it is in the repository, which is all that another checkout can know. */
  readonly asItStands?: string;
  /** Whether the code names it, or the tool loads it by itself. */
  readonly named: boolean;
  readonly ignored: boolean;
  /** Whose apply or hook wrote what the stack sees. */
  readonly writtenBy?: { readonly id: string; readonly inCopy: boolean };
}

interface Pinned extends RealPath {
  readonly version?: FileVersion;
}

const fewAtOnce = pLimit(32);

/** One stack's files at one moment. Its digests and its work copy both come from here, so they always agree. */
export class StackView {
  readonly #pinned: ReadonlyMap<string, Pinned>;

  private constructor(
    private readonly repository: Repository,
    readonly needs: Needs,
    /** Which version the stack sees of each file that stacks have written. */
    readonly visibilities: ReadonlyMap<string, Visibility>,
    /** The work copy to make. It is absent for a command that runs no tool. */
    readonly plan?: CopyPlan,
  ) {
    this.#pinned = new Map(needs.counted.map((path) => [path, this.#pin(path)]));
  }

  /** Nothing may change the snapshot until this has returned. */
  static async open(
    repository: Repository,
    needs: Needs,
    reader: ReadingStack,
    footprints?: Footprints,
  ): Promise<StackView> {
    const { snapshot } = repository;
    const counted = once(() => new Set(needs.counted.map((path) => snapshot.real(path).path)));
    // Release 0.1 counted all files in a stack's folders, so its receipts are compared with more than is counted today.
    const reached = once(() => [needs.dir, ...needs.folders, ...needs.written].map((path) => snapshot.real(path).path));
    const relevant = [...repository.written().byPath()].filter(([path, versions]) => {
      if (footprints === undefined) return counted().has(path) || reached().some((one) => contains(one, path));
      const related = versions.some(({ writer }) => runsSameCode(reader, writer) || reader.dependencies.has(writer.id));
      return contains(footprints.project.top, path) && (related || footprints.project.covers(path));
    });
    const statusOf = await repository.git.of(relevant.map(([path]) => path));
    const visibilities = new Map<string, Visibility>();
    for (const [path, versions] of relevant) {
      const content = await snapshot.file(path)?.hash();
      const committed = content !== undefined && statusOf(path) === "committed";
      visibilities.set(path, visibilityOf(reader, versions, { content, committed }));
    }
    const plan = footprints && (await planOf(repository, needs, reader, footprints, visibilities));
    return new StackView(repository, needs, visibilities, plan);
  }

  async contents(paths: readonly string[], statusOf: StatusOf): Promise<FileHashes[]> {
    const { made, snapshot, git } = this.repository;
    const real = (path: string): string => snapshot.real(path).path;
    const namedPaths = new Set(this.needs.named.map(real));
    const isNamed = (path: string): boolean =>
      namedPaths.has(path) || (path !== dirname(path) && isNamed(dirname(path)));
    // If git ignores a whole module, it was fetched or built. Its files are then the only source, so they count.
    const fetched = [this.needs.dir, ...this.needs.folders]
      .map(real)
      .filter((folder) => statusOf(folder) === "ignored");
    const files = paths.map((path) => {
      const pinned = this.#pinned.get(path) ?? this.#pin(path);
      const steps = [...pinned.links, pinned.path];
      return { path, pinned, steps, madeSteps: steps.filter((step) => made.get(step) !== undefined) };
    });
    const madeStatusOf = await git.of(files.flatMap(({ madeSteps }) => madeSteps));

    return fewAtOnce.map(files, async ({ path, pinned, steps, madeSteps }): Promise<FileHashes> => {
      const named = isNamed(pinned.path);
      const inFetched = fetched.some((folder) => contains(folder, pinned.path));
      const ignored = !named && !inFetched && steps.some((step) => statusOf(step) === "ignored");
      const hash = await pinned.version?.hash();
      const plain = { path, named, ignored, seen: hash, source: hash, beforeRuns: hash, asItStands: hash };

      const visibility = this.visibilities.get(pinned.path);
      if (visibility && visibility.sees !== "repository") {
        const { writer, content, replaced } = visibility.file;
        const before = { ...plain, seen: replaced, source: replaced, beforeRuns: replaced };
        return visibility.sees === "written"
          ? { ...before, seen: content, writtenBy: { id: writer.id, inCopy: true } }
          : before;
      }
      const shown = visibility && versionInRepository(this.repository.written().byPath().get(pinned.path) ?? [], hash);
      if (shown) return { ...plain, beforeRuns: shown.replaced, writtenBy: { id: shown.writer.id, inCopy: true } };

      const step = madeSteps.find((one) => one !== pinned.path || made.get(one)?.content === hash);
      if (step === undefined) return plain;
      const writtenBy = { id: made.get(step)?.by ?? "", inCopy: false };
      return {
        ...plain,
        source: madeStatusOf(step) === "committed" ? hash : undefined,
        beforeRuns: undefined,
        writtenBy,
      };
    });
  }

  #pin(path: string): Pinned {
    const { snapshot } = this.repository;
    const real = snapshot.real(path);
    return { ...real, version: snapshot.file(real.path) };
  }
}

async function planOf(
  repository: Repository,
  needs: Needs,
  reader: ReadingStack,
  { dir, module, project, mentions }: Footprints,
  visibilities: ReadonlyMap<string, Visibility>,
): Promise<CopyPlan> {
  const { snapshot, root } = repository;
  const stored = repository.written();
  const versions = new Map<string, FileVersion | undefined>();
  for (const [path, visibility] of visibilities) {
    project.add(path, { packages: false });
    // A clone that a stack made needs its empty folders too.
    if (path.endsWith("/.git/HEAD")) project.add(dirname(path), { packages: false });
    if (visibility.sees === "repository") continue;
    const { writer, content, replaced } = visibility.file;
    versions.set(path, stored.content({ id: writer.id, path }, visibility.sees === "written" ? content : replaced));
  }
  for (const file of stored.of(reader.id).filter(({ downloaded }) => downloaded)) {
    const path = join(dir, file.path);
    // Another release of the module may have a file of its own there.
    if (!contains(module.top, path) || (await snapshot.file(path)?.hash()) !== file.replaced) continue;
    module.addWayTo(path);
    versions.set(path, stored.content({ id: reader.id, path: file.path }, file.content));
  }
  const written = new Set([...versions.keys(), ...needs.written.map((path) => snapshot.real(path).path)]);
  const options = { dir, versions, written, hidden: hiddenFolders(visibilities), namesInCode: () => mentions.names() };
  const layout = (footprint: Footprint): CopyLayout => layOut(snapshot, footprint, options);
  return { dir, root, module: layout(module), project: module === project ? undefined : layout(project) };
}

/** The folders that other stacks made for files that this one can't see. A script might skip work if they existed. */
function hiddenFolders(visibilities: ReadonlyMap<string, Visibility>): Set<string> {
  const folders = new Set<string>();
  for (const [path, visibility] of visibilities) {
    const depth = visibility.sees === "replaced" ? visibility.file.new_folders : undefined;
    if (depth) folders.add(join(path, "../".repeat(depth - 1), ".."));
  }
  const seen = [...visibilities].flatMap(([path, { sees }]) => (sees === "replaced" ? [] : [path]));
  return new Set([...folders].filter((folder) => !seen.some((path) => contains(folder, path))));
}
