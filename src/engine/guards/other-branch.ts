import type { Project } from "../../config/model.ts";
import { ignoreFailure } from "../../core/diagnostics.ts";
import { nameOf } from "../../core/ids.ts";
import { isRemote } from "../../host/sources/index.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Context } from "../model/context.ts";
import { formerBackendsOf } from "../records/former-backends.ts";

/** How many branches, and how many earlier tips of this one, are looked at. */
const MOST_TIPS = 6;

/**
 * Whether an orphan is a stack that another branch has added, and not one that this branch has renamed. That its
 * commit is not on this branch shows nothing, as amending, rebasing and squashing all leave commits behind. So this
 * branch must never have had the stack, and another must still have it.
 */
export async function belongsToOtherBranch(context: Context, receipt: Receipt): Promise<boolean> {
  const { git } = context;
  const { id, commit, source } = receipt;
  if (commit === undefined || !(await git.lacks(commit))) return false;
  const branch = await git.branch();
  if (branch !== undefined && branch === receipt.branch) return false;

  const past = formerBackendsOf(context).projects();
  const anyHasIt = async (projects: readonly Project[]): Promise<boolean> => {
    const enabled = projects.map((project) => project.stacks.get(id)?.enabled().catch(ignoreFailure));
    return (await Promise.all(enabled)).some(Boolean);
  };
  const reflog = ["rev-list", "--walk-reflogs", `--max-count=${MOST_TIPS}`, `refs/heads/${branch}`, "--"];
  const formerTips = branch === undefined ? [] : await git.lines(...reflog);
  const name = nameOf(id).replace(/[^\w-]/g, ".");
  if (await anyHasIt([...(await past.versions(name)), ...(await past.all(formerTips))])) return false;

  const branches = async (...filter: string[]): Promise<{ tip: string; name: string }[]> => {
    const format = ["--sort=-committerdate", "--format=%(objectname) %(refname)", "--no-merged=HEAD", ...filter];
    return (await git.lines("for-each-ref", ...format, "refs/heads", "refs/remotes")).flatMap((line) => {
      const [, tip = "", name = ""] = /^(\w+) refs\/(?:heads|remotes\/[^/]+)\/(.+)$/.exec(line) ?? [];
      return name === branch || name === "HEAD" ? [] : { tip, name };
    });
  };
  // The branch that applied it may have been rebased since, and is then known only by its name.
  const named = (await branches()).filter((one) => one.name === receipt.branch);
  const others = named.length > 0 ? named : await branches(`--contains=${commit}`);
  for (const { tip } of others.slice(0, MOST_TIPS)) {
    if (!(await anyHasIt(await past.all([tip])))) continue;
    // If that branch added the module too, this one got it by a squash or a cherry-pick, along with the stack.
    const base = await git.ask("merge-base", tip, "HEAD");
    const has = async (at: string): Promise<boolean> =>
      (await git.ask("cat-file", "-e", `${at}:./${source}`)) !== undefined;
    if (isRemote(source) || base === undefined || (await has(base)) || !(await has(tip))) return true;
  }
  return false;
}
