import { dirname } from "node:path";
import { once } from "../core/once.ts";
import type { DataDir } from "../host/data-dir.ts";
import type { Git } from "../host/git.ts";
import { type FileStore, inPlace } from "./file-store.ts";
import { GitStatus } from "./git-status.ts";
import { MadeFiles } from "./made-files.ts";
import { Snapshot } from "./snapshot.ts";
import { WrittenFiles } from "./written-files.ts";

export interface RepositoryOptions {
  /** The project's root, with no symlink in it. */
  readonly root: string;
  readonly data: DataDir;
  readonly git: Git;
}

/** The user's files as one command knows them, with who wrote which. */
export class Repository {
  readonly startedAt = Date.now();
  readonly root: string;
  readonly snapshot: Snapshot;
  readonly git: GitStatus;
  readonly made: MadeFiles;
  /** The files that expressions and settings name. They may hold secrets, so their copies are removed after the run. */
  readonly mayBeSecret = new Set<string>();
  #written?: WrittenFiles;

  /** Without stores, files are read straight from disk. */
  constructor(
    private readonly options: RepositoryOptions,
    stores?: { readonly lasting: FileStore; readonly forThisRun: FileStore },
  ) {
    this.root = options.root;
    const storeFor = (path: string): FileStore | undefined =>
      this.mayBeSecret.has(path) ? stores?.forThisRun : stores?.lasting;
    this.snapshot = new Snapshot((path) => (stores ? storeFor(path)?.keep(path) : inPlace(path)));
    this.git = new GitStatus(options.git.env);
    this.made = new MadeFiles(options.root, options.data);
  }

  written(): WrittenFiles {
    this.#written ??= new WrittenFiles(this.root);
    return this.#written;
  }

  close(): void {
    this.#written?.prune();
  }

  /** The commit that was checked out when this was first asked. */
  readonly commit = once(() => this.options.git.ask("rev-parse", "--verify", "HEAD"));

  /** The files that a checkout, pull or commit has changed in git since then, and the folders that hold them. */
  async changedByGit(): Promise<Set<string>> {
    const commit = await this.commit();
    const paths = new Set(commit === undefined ? [] : await this.git.changedSince(this.root, commit));
    for (const path of paths) paths.add(dirname(path));
    return paths;
  }

  /** The first of these paths that a git operation has changed since the snapshot was taken. */
  async firstCheckedOut(paths: readonly string[]): Promise<string | undefined> {
    const { snapshot } = this;
    const byGit = await this.changedByGit();
    return paths.find((given) => {
      const { path } = snapshot.real(given);
      return byGit.has(path) && (!snapshot.holds(path) || snapshot.differs(path));
    });
  }
}
