import type { DriftFindings } from "../contract/index.ts";
import { heading } from "../kubernetes/diff.ts";
import { findDrift } from "../kubernetes/drift.ts";
import type { ReleaseContext } from "./context.ts";
import { releaseAddress } from "./show.ts";

/** The drift of the release's objects, and any revision that the stack did not make. */
export async function findReleaseDrift(context: ReleaseContext): Promise<DriftFindings> {
  const { job, last, isAsDeployed } = context;
  const { release } = context.inventory;
  const found = await findDrift(context);
  if (isAsDeployed || release === undefined) return found;
  if (release.deployed === undefined) return { ...found, unjudged: found.unjudged ?? "the last apply did not finish" };

  const change = { address: releaseAddress(release), action: last ? "update" : "delete" } as const;
  const remark = last
    ? `changed outside: revision ${last.number} is ${last.status}, and the stack deployed ${release.deployed.revision}`
    : "uninstalled outside";
  const display = [job.work.runner.write(heading(change, remark)), ...found.display];
  return { ...found, changes: [change, ...found.changes], display };
}
