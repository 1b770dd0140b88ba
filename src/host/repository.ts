import { relative, resolve } from "node:path";
import { cached } from "../core/once.ts";
import { type Git, isCommitId, repositoryRoot } from "./git.ts";
import { sha256 } from "./hashing.ts";

/** Identifies a project's repository. It is the same in every clone, and after history is rewritten. */
export interface RepositoryIdentity {
  /**
   * A digest of the address of `origin`. Without that remote it is of the repository's path, the origin of its clones.
   */
  readonly address: string;
  /** The digest of its own path, which was its address before it had a remote. */
  readonly path: string;
  /** The project's folder in it. */
  readonly folder: string;
  /** When its first commit was written, which amending leaves as it is. A shallow clone can't tell. */
  readonly began?: string;
}

const known = new WeakMap<Git, Promise<RepositoryIdentity | undefined>>();

export function repositoryOf(git: Git): Promise<RepositoryIdentity | undefined> {
  return cached(known, git, () => identify(git));
}

async function identify(git: Git): Promise<RepositoryIdentity | undefined> {
  const top = repositoryRoot(git.dir);
  if (top === undefined) return undefined;
  const [origin, shallow, began] = await Promise.all([
    git.ask("config", "--get", "remote.origin.url"),
    git.isShallow(),
    git.ask("log", "--no-show-signature", "--first-parent", "--max-parents=0", "--format=%aI", "HEAD"),
  ]);
  const digest = (address: string): string => sha256(pathOfAddress(address, top)).slice(0, 32);
  const folder = relative(top, git.dir);
  return { address: digest(origin || top), path: digest(top), folder, began: shallow ? undefined : began };
}

/** Leaves out the host and the login, which differ between a laptop's clone over SSH and CI's over HTTPS. */
export function pathOfAddress(address: string, top: string): string {
  const remote = /^(?!file:)(?:[\w+]+:\/\/[^/]*|[^/:]+:)\/*(.*)$/.exec(address)?.[1];
  return (remote?.toLowerCase() ?? resolve(top, address.replace(/^file:\/\//, ""))).replace(/\/*(\.git)?\/*$/, "");
}

/** Whether the commit is one of this repository's. A shallow clone also knows the parents that it lacks. */
export async function knowsCommit(git: Git, commit: string): Promise<boolean> {
  if (!isCommitId(commit)) return false;
  const boundary = await git.lines("log", "--no-show-signature", "--all", "--max-parents=0", "--format=raw");
  if (boundary.includes(`parent ${commit}`)) return true;
  return (await git.ask("cat-file", "-e", commit)) !== undefined;
}
