import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { type Failure, failure } from "../core/diagnostics.ts";
import { Git } from "./git.ts";

/** How the work tree differs from the commit where its branch began. Paths are absolute. */
export interface Divergence {
  /** The top of the repository. */
  readonly top: string;
  readonly commit: string;
  /** Added, changed or deleted, committed or not. */
  readonly changed: readonly string[];
  readonly anyDeleted: boolean;
}

/** With no ref, the branch that a pull request targets, or else the default branch. */
export async function divergence(git: Git, ref: string | undefined): Promise<Divergence> {
  const top = await git.ask("rev-parse", "--show-toplevel");
  if (top === undefined) {
    throw failure("no-repository", "--affected compares commits, and git finds no repository here", {
      hint: "run `git status` to see why; --pending needs no repository",
    });
  }
  const target = ref || (await defaultTarget(git));
  const commit = await git.ask("merge-base", "--end-of-options", target, "HEAD");
  if (commit === undefined) throw await noMergeBase(git, target);

  const whole = new Git(top, git.env);
  const [diff, untracked] = await Promise.all([
    whole.require("diff", "--name-status", "--no-renames", "-z", commit, "--"),
    whole.require("ls-files", "--others", "--exclude-standard", "-z"),
  ]);
  const fields = diff.split("\0");
  const paths = [...fields.filter((_, at) => at % 2 === 1), ...untracked.split("\0").filter(Boolean)];
  const anyDeleted = fields.some((field, at) => at % 2 === 0 && field === "D");
  return { top, commit, changed: paths.map((path) => join(top, path)), anyDeleted };
}

/** Writes a commit's files into a folder, without touching the repository's own index or work trees. */
export async function exportCommit(
  git: Git,
  { top, commit }: Pick<Divergence, "top" | "commit">,
  dir: string,
): Promise<string> {
  const tree = join(dir, "tree");
  // An empty `.git` makes the copy count as a repository's top folder.
  await mkdir(join(tree, ".git"), { recursive: true });
  const aside = new Git(top, { ...git.env, GIT_INDEX_FILE: join(dir, "index") });
  await aside.require("read-tree", "--no-sparse-checkout", commit);
  await aside.require("checkout-index", "--all", `--prefix=${tree}/`);
  return tree;
}

async function defaultTarget(git: Git): Promise<string> {
  const { GITHUB_BASE_REF, CI_MERGE_REQUEST_DIFF_BASE_SHA, CI_COMMIT_BRANCH, CI_DEFAULT_BRANCH } = git.env;
  if (GITHUB_BASE_REF) return `origin/${GITHUB_BASE_REF}`;
  if (CI_MERGE_REQUEST_DIFF_BASE_SHA) return CI_MERGE_REQUEST_DIFF_BASE_SHA;

  const [declared, current, refs] = await Promise.all([
    git.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD"),
    git.ask("symbolic-ref", "--short", "HEAD"),
    git.require("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin"),
  ]);
  // A shallow clone has one branch, which it takes for origin's HEAD.
  const shallow = await git.isShallow();
  const names = [CI_DEFAULT_BRANCH, !shallow && declared?.replace(/^origin\//, ""), "main", "master"];
  const candidates = names.flatMap((name) => (name ? [`origin/${name}`, name] : []));
  const target = candidates.find((name) => refs.split("\n").includes(name));
  if (target === undefined) {
    if (shallow) throw await noMergeBase(git, "the default branch");
    throw failure("no-merge-base", "the default branch can't be found", {
      hint: "name it, as --affected=origin/trunk",
    });
  }
  const branch = target.replace(/^origin\//, "");
  if (branch === (current ?? CI_COMMIT_BRANCH)) {
    const message = `this is ${branch}, the default branch, so --affected has nothing to compare with`;
    const hint = "use --pending for what is not applied yet, or name a commit, as --affected=HEAD~1";
    throw failure("on-default-branch", message, { hint });
  }
  return target;
}

async function noMergeBase(git: Git, target: string): Promise<Failure> {
  if (await git.isShallow()) {
    return failure("shallow-clone", `this clone is shallow, and holds no merge base with ${target}`, {
      hint: "run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`; in CI, set fetch-depth: 0 or GIT_DEPTH: 0",
    });
  }
  return failure("no-merge-base", `there is no merge base with "${target}"`, { hint: "check the name, or fetch it" });
}
