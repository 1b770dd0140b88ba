import { dirname, join, resolve } from "node:path";
import { cached } from "../core/once.ts";
import { contains } from "../host/files.ts";
import { Git, repositoryRoot } from "../host/git.ts";
import type { Env } from "../host/runner.ts";

/** `outside` is any path that no repository holds, or that git can't be asked about. */
export type FileStatus = "committed" | "edited" | "untracked" | "ignored" | "outside";

/** Gives the status of any path at or below those that git was asked about. */
export type StatusOf = (path: string) => FileStatus;

/** Keeps a command line well under any system's limit. */
const PATHS_AT_ONCE = 500;

/** Asks git for the status of files. Requests that are made in the same tick share one process. */
export class GitStatus {
  readonly #waiting = new Map<string, { readonly paths: Set<string>; readonly answer: Promise<StatusOf> }>();
  readonly #tops = new Map<string, string | undefined>();

  constructor(private readonly env: Env) {}

  /** Paths have no symlink in them. */
  async of(paths: readonly string[]): Promise<StatusOf> {
    const answers = new Map<string, Promise<StatusOf>>();
    for (const path of paths) {
      const top = this.#topOf(path);
      if (top === undefined) continue;
      const batch = cached(this.#waiting, top, () => ({ paths: new Set<string>(), answer: this.#askSoon(top) }));
      batch.paths.add(path);
      answers.set(top, batch.answer);
    }
    const known = await Promise.all([...answers].map(async ([top, answer]) => ({ top, statusOf: await answer })));
    known.sort((a, b) => b.top.length - a.top.length);
    return (path) => known.find(({ top }) => contains(top, path))?.statusOf(path) ?? "outside";
  }

  /** The files that differ between a commit and the one that is checked out now. */
  async changedSince(dir: string, commit: string): Promise<string[]> {
    const top = this.#topOf(dir) ?? dir;
    const names = await new Git(top, this.env).ask("diff", "--name-only", "--no-renames", "-z", commit, "HEAD", "--");
    return (names ?? "").split("\0").flatMap((name) => (name ? [join(top, name)] : []));
  }

  #topOf(path: string): string | undefined {
    return cached(this.#tops, path, () => repositoryRoot(path));
  }

  async #askSoon(top: string): Promise<StatusOf> {
    await new Promise(setImmediate);
    const paths = [...(this.#waiting.get(top)?.paths ?? [])];
    this.#waiting.delete(top);
    const git = new Git(top, { ...this.env, GIT_LITERAL_PATHSPECS: "1" });
    const listed = new Map<string, FileStatus>();
    for (let at = 0; at < paths.length; at += PATHS_AT_ONCE) {
      const options = ["--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all"];
      const answer = await git.ask("status", ...options, "--", ...paths.slice(at, at + PATHS_AT_ONCE));
      if (answer === undefined) return () => "outside";
      for (const line of answer.split("\0").filter(Boolean)) {
        const status = line.startsWith("!!") ? "ignored" : line.startsWith("??") ? "untracked" : "edited";
        listed.set(resolve(top, line.slice(3)), status);
      }
    }
    // Git names an ignored folder, and not what is in it.
    const statusOf: StatusOf = (path) => listed.get(path) ?? (path === top ? "committed" : statusOf(dirname(path)));
    return statusOf;
  }
}
