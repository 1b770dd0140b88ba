import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { contains, readIfThere, statOf } from "../../host/files.ts";
import type { Job, WorkCopy } from "../adapter.ts";
import { LOCK_FILE } from "./initialise.ts";

/** A stack's provider lock file. The one in the work copy is `init`'s to change, and reaches the user only by `exec`. */
export class LockFile {
  /** The user's, as it was when the run began. */
  readonly content: Buffer | undefined;
  /** Where the user keeps it, whether or not there is one. */
  readonly path: string;
  /** What is at `path`. The module's own stands in for a `lock_file` that does not exist yet. */
  readonly #atPath: Buffer | undefined;
  readonly #inCopy: string;

  constructor(
    { module }: Pick<Job, "module">,
    copy: WorkCopy,
    private readonly projectRoot: string,
    private readonly setting: string | undefined,
  ) {
    const own = join(module.dir, LOCK_FILE);
    this.#inCopy = join(copy.dir, LOCK_FILE);
    this.path = setting === undefined ? own : resolve(projectRoot, setting);
    // Where the user has none, the copy has the one that `init` made in an earlier run.
    const inModule = statOf(own) || LOCK_FILE in module.generated ? readIfThere(this.#inCopy) : undefined;
    const named =
      setting !== undefined && statOf(this.path) ? readIfThere(resolve(copy.projectDir, setting)) : undefined;
    this.#atPath = setting === undefined ? inModule : named;
    this.content = named ?? inModule;
  }

  get isMissing(): boolean {
    return this.setting !== undefined && this.#atPath === undefined;
  }

  /** Runs a command, and then does to the user's lock file what it did to the copy's. */
  async keepChanges<T>(command: () => Promise<T>): Promise<T> {
    const before = statOf(this.#inCopy);
    const usersBefore = readIfThere(this.path)?.toString();
    try {
      return await command();
    } finally {
      const after = statOf(this.#inCopy);
      const touched = after?.ino !== before?.ino || after?.mtimeMs !== before?.mtimeMs;
      if (touched) this.#deliver(readIfThere(this.#inCopy), usersBefore);
    }
  }

  #deliver(updated: Buffer | undefined, usersBefore: string | undefined): void {
    const { path, projectRoot } = this;
    const users = readIfThere(path)?.toString();
    if (users === updated?.toString()) return;
    if (this.setting === undefined && contains(join(projectRoot, ".stackctl"), path)) {
      throw failure("no-lock-file", "the lock file was updated, but a fetched module can't keep it", {
        hint: "set tofu.lock_file to a path in the project, and run the command again",
      });
    }
    if (users !== usersBefore) {
      throw failure("lock-file-changed", `${relative(projectRoot, path)} was edited while the command updated it`, {
        hint: "that edit was kept: run the command again",
      });
    }
    if (updated === undefined) rmSync(path, { force: true });
    else {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, updated);
    }
  }
}
