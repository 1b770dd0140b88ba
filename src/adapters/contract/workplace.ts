import type { ValueMap } from "../../core/values.ts";
import type { Env, Runner } from "../../host/runner.ts";

/** A private folder and the means to run a tool in it. */
export interface Workplace {
  /** No other run uses it meanwhile. It is kept between runs, so nothing secret may stay in it. */
  readonly workDir: string;
  /** For files that hold secrets, plan files among them. Private, at a stable path, and removed when the run ends. */
  readonly privateDir: string;
  /** The caller's environment, with the stack's identity and `env_vars` added. */
  readonly env: Env;
  readonly runner: Runner;
}

/**
 * A stack's private copy of the run's snapshot, in the repository's layout, with its generated files. All that
 * `StackFiles` lists is real, and other paths are links to the repository. A tool reads users' files only from here.
 * What an apply or `exec` writes here is delivered to the repository afterwards.
 */
export interface WorkCopy {
  /** The module's folder. It has no symlink in its path. */
  readonly dir: string;
  /** The project's root, against which paths in settings are resolved. */
  readonly projectDir: string;
  /**
   * Adds stackctl's own files by their paths from `dir`, and removes those of the previous call. A secret file is a
   * link into the private folder. None of them is delivered to the repository.
   */
  add(files: ValueMap): void;
  /** Maps a path in the copy to the user's own. Any other path is returned as it is. */
  original(path: string): string;
  /** The links to the repository at or below a path of the copy. Many programs skip links. */
  linksIn(path: string): string[];
}

/** Where a command runs, and with which variables. */
export interface CommandPlace {
  readonly cwd: string;
  readonly env: Env;
}
