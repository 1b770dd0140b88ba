import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { failure } from "../core/diagnostics.ts";
import type { Env } from "./runner.ts";

/** The top of the repository that holds a folder. Starts no process. */
export function repositoryRoot(dir: string): string | undefined {
  if (existsSync(join(dir, ".git"))) return dir;
  return dirname(dir) === dir ? undefined : repositoryRoot(dirname(dir));
}

/** The repository around a project. Outside one, or without git, there is no commit. */
export class Git {
  constructor(
    readonly dir: string,
    readonly env: Env,
  ) {}

  /** Standard output, or undefined if git failed. */
  async ask(...args: string[]): Promise<string | undefined> {
    return repositoryRoot(this.dir) ? this.require(...args).catch(() => undefined) : undefined;
  }

  async require(...args: string[]): Promise<string> {
    const { execa } = await import("execa");
    const { failed, stdout, stderr, shortMessage } = await execa("git", ["--no-optional-locks", ...args], {
      cwd: this.dir,
      env: this.env,
      extendEnv: false,
      reject: false,
      stdin: "ignore",
    });
    if (failed) throw failure("git-failed", `git ${args[0]} failed\n${stderr || shortMessage}`);
    return stdout;
  }

  async head(): Promise<{ readonly commit: string; readonly dirty: boolean } | undefined> {
    const [commit, changes] = await Promise.all([
      this.ask("rev-parse", "--verify", "HEAD"),
      this.ask("status", "--porcelain", "--", "."),
    ]);
    return commit === undefined ? undefined : { commit, dirty: changes !== "" };
  }

  async isShallow(): Promise<boolean> {
    return (await this.ask("rev-parse", "--is-shallow-repository")) === "true";
  }

  /** True only where that is certain: a shallow clone can't tell. */
  async lacks(commit: string): Promise<boolean> {
    if (!/^[0-9a-f]{40,64}$/.test(commit)) return false;
    if ((await this.ask("rev-parse", "--is-shallow-repository")) !== "false") return false;
    return (await this.ask("merge-base", "--is-ancestor", commit, "HEAD")) === undefined;
  }
}
