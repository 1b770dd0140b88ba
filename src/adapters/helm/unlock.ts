import { failure } from "../../core/diagnostics.ts";
import type { DriverHost, ResolvedStack, StoredState, Workplace } from "../contract/index.ts";
import { parseArguments } from "../kubernetes/arguments.ts";
import { Cluster } from "../kubernetes/cluster.ts";
import { confirmCluster } from "../kubernetes/context.ts";
import { readStored } from "../kubernetes/inventory.ts";
import { connect } from "../kubernetes/kubeconfig.ts";
import { isPending, markFailed, readHistory } from "./records.ts";
import { otherOwner, ownerLabel, releaseName, releaseTaken, shownRelease } from "./release.ts";

/** Lets Helm go on after it was killed. A rollback would do that too, but changes objects and runs hooks. */
export async function unlockRelease(
  host: DriverHost,
  stack: Pick<ResolvedStack, "project" | "id" | "settings" | "positionOf">,
  work: Workplace,
  state: StoredState,
): Promise<string | undefined> {
  const cluster = new Cluster(work, await connect(stack, work, host, "helm"), parseArguments([]));
  const inventory = (await readStored(state))?.inventory;
  const { moved } = await confirmCluster(stack, { cluster, tool: "helm" }, inventory);
  const named = { name: releaseName(stack, inventory?.release), namespace: cluster.connection.namespace };
  const release = (!moved && inventory?.release) || named;
  const { last } = await readHistory(cluster, release);
  if (last === undefined || !isPending(last)) return undefined;
  const owner = otherOwner({ last }, { ...release, owner: inventory?.release?.owner ?? ownerLabel(stack) });
  if (owner !== undefined) throw releaseTaken(stack, release, owner);
  if (await markFailed(cluster, last)) {
    return `the ${last.status} of the release ${shownRelease(release)}: its revision ${last.number} now counts as failed`;
  }
  throw failure("still-running", `Helm is still at work on the release ${shownRelease(release)}`, {
    hint: "let it finish",
  });
}
