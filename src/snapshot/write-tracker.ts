import { basename, dirname } from "node:path";
import { contains } from "../host/files.ts";
import { inPlace, lstatOf } from "./file-store.ts";
import { type Footprint, NEVER_COPIED } from "./footprint.ts";
import type { FileStatus } from "./git-status.ts";
import type { MadeFile } from "./made-files.ts";
import type { Needs } from "./needs.ts";
import type { Repository } from "./repository.ts";
import type { ReadingStack } from "./visibility.ts";

/** A program of this run that can write to the repository itself. */
export interface Activity {
  readonly stack: string;
  /**
   * A hook runs in the repository. A tool runs in its copy, and can write to the repository through a link. With `tool
   * anywhere`, it also has an absolute path to it.
   */
  readonly writer: "hook" | "tool" | "tool anywhere";
  /** Whether it runs after the stack's apply, which therefore never saw what it writes. */
  readonly late?: boolean;
}

interface TimedActivity extends Activity {
  readonly start: number;
  end: number;
}

/** The stack that a scan is for. */
export interface ScanTarget {
  readonly footprint: Footprint;
  readonly reader: ReadingStack;
  readonly needs: Pick<Needs, "dir" | "folders" | "named">;
}

/** What is known of a path that has changed. */
interface ChangedPath {
  readonly isNew: boolean;
  /** Git ignores it, or a run has made it before. */
  readonly generated: boolean;
  /** The stack names this exact path, or its copy has only a link there. */
  readonly expected: boolean;
  /** It lies in one of the stack's modules. */
  readonly isCode: boolean;
}

/** A large file is not worth hashing for a stack that does not read it. */
const LARGEST_UNUSED_FILE = 2 ** 20;

/** The kernel stamps files from a clock that lags by up to one tick. */
const CLOCK_TICK_MS = 10;

/**
 * Adds to the snapshot what the run's own hooks and tools write to the repository. It leaves out what a person or git
 * changes meanwhile, going by when each file changed and by its status in git.
 */
export class WriteTracker {
  readonly #activities: TimedActivity[] = [];
  /** Who made each new folder. If it was moved into place, its files are older than the program that moved it. */
  readonly #newFolders = new Map<string, readonly TimedActivity[]>();

  constructor(private readonly repository: Repository) {}

  async during<T>(activity: Activity, work: () => Promise<T>): Promise<T> {
    const timed = { ...activity, start: Date.now() - CLOCK_TICK_MS, end: Number.POSITIVE_INFINITY };
    this.#activities.push(timed);
    return work().finally(() => {
      timed.end = Date.now() + 1;
    });
  }

  /** The programs that may have written for a stack: any hook, its own tool, and those of its dependencies. */
  writingFor({ id, dependencies }: ReadingStack): readonly TimedActivity[] {
    return this.#activities.filter(({ writer, stack }) => writer === "hook" || stack === id || dependencies.has(stack));
  }

  /** Returns whether anything was taken in. */
  scan(target: ScanTarget): Promise<boolean> {
    const paths = [...target.footprint.folders].flatMap((folder) => this.repository.snapshot.differencesIn(folder));
    return this.#take(paths, this.writingFor(target.reader), target);
  }

  /** Like `scan`, for one file that an expression reads. */
  async check(path: string): Promise<boolean> {
    return (
      this.#activities.length > 0 && this.repository.snapshot.differs(path) && this.#take([path], this.#activities)
    );
  }

  async #take(paths: readonly string[], activities: readonly TimedActivity[], target?: ScanTarget): Promise<boolean> {
    const { snapshot, git, made } = this.repository;
    const changes = paths.flatMap((path) => {
      const writers = NEVER_COPIED.test(basename(path)) ? [] : this.#writersOf(path, activities);
      return writers.length > 0 ? [{ path, writers }] : [];
    });
    if (changes.length === 0) return false;
    const [statusOf, byGit] = await Promise.all([
      git.of(changes.map(({ path }) => path)),
      this.repository.changedByGit(),
    ]);

    const { footprint, reader, needs } = target ?? {};
    const inAny = (folders: readonly string[], path: string): boolean => folders.some((one) => contains(one, path));
    const contents = new Map<string, MadeFile>();
    let any = false;
    for (const { path, writers } of changes) {
      const counts = footprint?.covers(path) ?? true;
      const awaited = footprint === undefined || footprint.files.has(path) || footprint.folders.has(path);
      const change: ChangedPath = {
        isNew: snapshot.kindOf(path) === undefined,
        generated: statusOf(path) === "ignored" || (made.get(path) !== undefined && !isTracked(statusOf(path))),
        expected: awaited || !counts || this.#newFolders.has(dirname(path)),
        isCode: needs !== undefined && inAny([needs.dir, ...needs.folders], path),
      };
      const likely = writers.filter((writer) => mayHaveWritten(writer, change, reader));
      const maker = likely.findLast(({ stack }) => stack === reader?.id) ?? likely.at(-1);
      if (maker === undefined || byGit.has(path)) continue;
      snapshot.update(path);
      any = true;
      if (snapshot.kindOf(path) === "folder") this.#newFolders.set(path, likely);

      // The file still counts as source if it is the user's own, or if the stack names it but it came after the apply.
      const tooLate = maker.stack === reader?.id && (maker.late || maker.writer !== "hook");
      if (!(change.isNew || change.generated) || (tooLate && inAny(needs?.named ?? [], path))) continue;
      if (!counts && (maker.writer === "tool" || Number(lstatOf(path)?.size) > LARGEST_UNUSED_FILE)) continue;
      const file = counts ? snapshot.file(path) : inPlace(path);
      const content = snapshot.kindOf(path) === "link" ? snapshot.target(path) : await file?.hash();
      if (content !== undefined) contents.set(path, { content, by: maker.stack });
    }
    made.add(contents);
    return any;
  }

  /** The programs that were running when a path last changed. */
  #writersOf(path: string, activities: readonly TimedActivity[]): readonly TimedActivity[] {
    let stats = lstatOf(path);
    for (let up = dirname(path); stats === undefined; up = dirname(up)) stats = lstatOf(up);
    const time = Number(stats.ctimeMs);
    // Some file systems keep whole seconds.
    const latest = stats.ctimeNs % 1_000_000_000n === 0n ? time + 999 : time;
    const running = activities.filter(({ start, end }) => start <= latest && time <= end);
    const isNew = this.repository.snapshot.kindOf(path) === undefined;
    return running.length === 0 && isNew ? (this.#newFolders.get(dirname(path)) ?? []) : running;
  }
}

/** A person may edit files during a long hook or apply, so a program is credited only with changes typical of it. */
function mayHaveWritten(
  { writer, stack, late }: TimedActivity,
  change: ChangedPath,
  reader: ReadingStack | undefined,
): boolean {
  const { isNew, generated, expected, isCode } = change;
  if (generated || (isNew && (expected || writer !== "tool"))) return true;
  const related = reader === undefined || stack === reader.id || reader.dependencies.has(stack);
  return writer === "hook" && related && !(late && isCode);
}

function isTracked(status: FileStatus): boolean {
  return status === "committed" || status === "edited";
}
