import { basename, dirname } from "node:path";
import { contains } from "../host/files.ts";
import { lstatOf } from "./file-store.ts";
import { type Footprint, NEVER_COPIED } from "./footprint.ts";
import type { Standing } from "./git-status.ts";
import type { MadeFile } from "./made-files.ts";
import type { Repository } from "./repository.ts";
import type { Reader } from "./visibility.ts";

/** A program of this run that can write to the repository itself. */
export interface Activity {
  readonly stack: string;
  /** A hook runs in the repository. A tool runs in its copy, and gets out by a link, or `anywhere` by an absolute path. */
  readonly writer: "hook" | "tool" | "tool anywhere";
  /** Whether it runs after the stack's apply, which therefore never saw what it writes. */
  readonly late?: boolean;
}

interface Period extends Activity {
  readonly start: number;
  end: number;
}

export interface Interest {
  readonly footprint: Footprint;
  readonly reader: Reader;
  /** Files and folders that the tool reads. */
  readonly named: readonly string[];
}

interface PathsOfInterest extends Partial<Pick<Reader, "id">>, Pick<Interest, "named"> {
  /** Whether the stack names this very path. */
  awaited(path: string): boolean;
  /** Whether it would be a real file of the stack's copy. */
  counts(path: string): boolean;
}

/** The kernel stamps files from a clock that lags by up to one tick. */
const CLOCK_TICK_MS = 10;

/**
 * Takes into the snapshot what the run's own hooks and tools write to the repository, and leaves out what a person or
 * git changes meanwhile. The two are told apart by when a file changed, and by what git knows of it.
 */
export class Intake {
  readonly #periods: Period[] = [];
  /** A folder that was moved into place holds files from before. */
  readonly #newFolders = new Map<string, readonly Period[]>();

  constructor(private readonly repository: Repository) {}

  async during<T>(activity: Activity, work: () => Promise<T>): Promise<T> {
    const period = { ...activity, start: Date.now() - CLOCK_TICK_MS, end: Number.POSITIVE_INFINITY };
    this.#periods.push(period);
    return work().finally(() => {
      period.end = Date.now() + 1;
    });
  }

  /** The programs that may have written for a stack: any hook, its own tool, and those of its dependencies. */
  writingFor({ id, dependencies }: Reader): readonly Period[] {
    return this.#periods.filter(({ writer, stack }) => writer === "hook" || stack === id || dependencies.has(stack));
  }

  /** Returns whether anything was taken in. */
  scan({ footprint, reader, named }: Interest): Promise<boolean> {
    const paths = [...footprint.folders].flatMap((folder) => this.repository.snapshot.differencesIn(folder));
    const awaited = (path: string): boolean => footprint.files.has(path) || footprint.folders.has(path);
    return this.#take(paths, this.writingFor(reader), {
      id: reader.id,
      awaited,
      counts: (path) => footprint.covers(path),
      named,
    });
  }

  /** For one file that an expression reads. */
  async check(path: string): Promise<boolean> {
    if (this.#periods.length === 0 || !this.repository.snapshot.differs(path)) return false;
    return this.#take([path], this.#periods, { awaited: () => true, counts: () => true, named: [] });
  }

  async #take(paths: readonly string[], periods: readonly Period[], interest: PathsOfInterest): Promise<boolean> {
    const { snapshot, git, made } = this.repository;
    const suspects = paths.flatMap((path) => {
      const writers = NEVER_COPIED.test(basename(path)) ? [] : this.#writersOf(path, periods);
      return writers.length > 0 ? [{ path, writers }] : [];
    });
    if (suspects.length === 0) return false;
    const [standing, byGit] = await Promise.all([
      git.of(suspects.map(({ path }) => path)),
      this.repository.changedByGit(),
    ]);

    const contents = new Map<string, MadeFile>();
    let any = false;
    for (const { path, writers } of suspects) {
      const before = snapshot.kindOf(path);
      const generated = standing(path) === "ignored" || (made.get(path) !== undefined && !isTracked(standing(path)));
      const expected = interest.awaited(path) || !interest.counts(path) || this.#newFolders.has(dirname(path));
      // A tool that is not told where the repository is writes only where the copy has a link. Else it was a person.
      const plausible =
        writers.some(({ writer }) => writer !== "tool") || generated || (before === undefined && expected);
      if (!plausible || byGit.has(path)) continue;
      snapshot.update(path);
      any = true;
      if (snapshot.kindOf(path) === "folder") this.#newFolders.set(path, writers);
      // The tool would do something else with such a file, so the stack has a change to apply.
      const changesPlan = writers.every(({ late }) => late) && interest.named.some((one) => contains(one, path));
      if ((before !== undefined && !generated) || changesPlan || !interest.counts(path)) continue;
      const content = snapshot.kindOf(path) === "link" ? snapshot.target(path) : await snapshot.file(path)?.hash();
      const maker = writers.findLast(({ stack }) => stack === interest.id) ?? (writers.at(-1) as Period);
      if (content !== undefined) contents.set(path, { content, by: maker.stack });
    }
    made.add(contents);
    return any;
  }

  /** The programs that were running when a path last changed. */
  #writersOf(path: string, periods: readonly Period[]): readonly Period[] {
    let stats = lstatOf(path);
    for (let up = dirname(path); stats === undefined; up = dirname(up)) stats = lstatOf(up);
    const time = Number(stats.ctimeMs);
    // Some file systems keep whole seconds.
    const latest = stats.ctimeNs % 1_000_000_000n === 0n ? time + 999 : time;
    const running = periods.filter(({ start, end }) => start <= latest && time <= end);
    const isNew = this.repository.snapshot.kindOf(path) === undefined;
    return running.length === 0 && isNew ? (this.#newFolders.get(dirname(path)) ?? []) : running;
  }
}

function isTracked(standing: Standing): boolean {
  return standing === "committed" || standing === "edited";
}
