import { basename, join } from "node:path";
import pLimit from "p-limit";
import type { Claim } from "../host/data-dir.ts";
import { sha256 } from "../host/hashing.ts";
import { type Delivered, Delivery, type DeliveryOptions } from "./delivery.ts";
import { copyWithTimes, FileStore, type FileVersion } from "./file-store.ts";
import { footprintsOf, type Needs } from "./needs.ts";
import { Repository, type RepositoryOptions } from "./repository.ts";
import { StackView } from "./stack-view.ts";
import type { ReadingStack } from "./visibility.ts";
import type { StackCopy } from "./work-copy.ts";
import { type Activity, WriteTracker } from "./write-tracker.ts";

/**
 * The user's files, as one command sees them. They are read from disk until a run calls `freeze`. From then on the run
 * works on a snapshot, which only its own hooks and applies change.
 */
export class Checkout {
  repository: Repository;
  /** Rises whenever the snapshot changes. */
  generation = 0;
  #run?: { readonly claim: Claim; readonly store: FileStore; readonly tracker: WriteTracker };
  /** Only one stack at a time may change the snapshot, or open a view of it. */
  readonly #inTurn = pLimit(1);

  constructor(private readonly options: RepositoryOptions) {
    this.repository = new Repository(options);
  }

  /** Starts a snapshot. `read` must call `keep` with the needs of each stack. */
  async freeze(read: (keep: (needs: Needs) => void) => Promise<unknown>): Promise<void> {
    this.#run?.claim.release();
    const claim = this.options.data.claim("~snapshot");
    const store = new FileStore(claim.workDir);
    this.repository = new Repository(this.options, { lasting: store, forThisRun: new FileStore(claim.privateDir) });
    this.#run = { claim, store, tracker: new WriteTracker(this.repository) };
    await read((needs) => footprintsOf(this.repository, needs));
    store.prune();
  }

  /** Runs a hook or a tool, whose writes to the repository then count as the run's own. */
  during<T>(activity: Activity, work: () => Promise<T>): Promise<T> {
    return this.#run ? this.#run.tracker.during(activity, work) : work();
  }

  /** Adds to the snapshot what hooks and tools have written for a stack in the repository. Returns true if any had. */
  absorbWrites(needs: Needs, reader: ReadingStack): Promise<boolean> {
    return this.#inTurn(async () => {
      const tracker = this.#run?.tracker;
      if (!tracker?.writingFor(reader).length) return false;
      const { project: footprint } = footprintsOf(this.repository, needs);
      const any = await tracker.scan({ footprint, reader, needs });
      if (any) this.generation++;
      return any;
    });
  }

  view(needs: Needs, reader: ReadingStack): Promise<StackView> {
    const { repository } = this;
    if (!this.#run) return StackView.open(repository, needs, reader);
    return this.#inTurn(() => {
      // Another run in this checkout may have applied the stack while this one waited for its lock.
      for (const { path, downloaded } of repository.written().reload(reader.id)) {
        if (!downloaded) repository.snapshot.update(path);
      }
      return StackView.open(repository, needs, reader, footprintsOf(repository, needs));
    });
  }

  deliver(copy: StackCopy, options: DeliveryOptions): Promise<Delivered> {
    return this.#inTurn(async () => {
      const delivery = new Delivery(this.repository, options);
      return delivery.from(copy).finally(() => {
        if (delivery.changed) this.generation++;
      });
    });
  }

  /** A file that an expression reads. Undefined where there is none. */
  file(path: string): Promise<FileVersion | undefined> {
    return this.#inTurn(async () => {
      const { snapshot } = this.repository;
      const real = snapshot.real(path).path;
      if (!snapshot.holds(real)) this.repository.mayBeSecret.add(real);
      if (await this.#run?.tracker.check(real)) this.generation++;
      return snapshot.file(real);
    });
  }

  /** If a file has changed since the snapshot, makes a copy of the old version for another program to read. */
  async copyIfChanged(path: string): Promise<string | undefined> {
    const version = await this.file(path);
    const { snapshot } = this.repository;
    if (!this.#run || !version || !snapshot.differs(snapshot.real(path).path)) return undefined;
    const copy = join(this.#run.claim.privateDir, `${sha256(path).slice(0, 8)}-${basename(path)}`);
    copyWithTimes(version.stored(), copy);
    return copy;
  }
}
