import { failure } from "../../core/diagnostics.ts";
import type { DriverHost, Job } from "../adapter.ts";
import { type Arguments, parseArguments } from "./arguments.ts";
import { Cluster } from "./cluster.ts";
import type { Inventory, Stored } from "./inventory.ts";
import { connect } from "./kubeconfig.ts";
import { addressOf, uidOf } from "./objects.ts";
import { managerFor } from "./ownership.ts";
import type { Settings } from "./settings.ts";

/** A stack, face to face with its cluster. */
export interface Context extends Stored {
  readonly host: DriverHost;
  readonly job: Job;
  readonly settings: Settings;
  readonly args: Arguments;
  readonly cluster: Cluster;
  /** What the stack applied to another cluster, before `accept_cluster`. */
  readonly abandoned: Inventory["objects"];
}

/** Reaches the stack's cluster, and refuses to go on in another than the one that it was applied to. */
export async function openContext(
  job: Job,
  settings: Settings,
  stored: Stored | undefined,
  host: DriverHost,
): Promise<Context> {
  const args = parseArguments(job.args);
  const cluster = new Cluster(job, await connect(job, settings, host), args);
  const here = { uid: await cluster.uid(), server: cluster.connection.server };
  const before = stored?.inventory;
  const moved = before !== undefined && before.objects.length > 0 && !(await isSameCluster(before, here, cluster));
  const id = here.uid ?? here.server;
  if (moved && settings.accept_cluster !== id) {
    const describe = ({ server, uid }: Inventory["cluster"]): string => (uid ? `${server} (${uid})` : server);
    const places = `  applied to: ${describe(before.cluster)}\n  now:        ${describe(here)}`;
    throw failure("cluster-changed", `this is not the cluster that ${job.id} was applied to\n${places}`, {
      at: job.positionOf(["kubectl", settings.kubeconfig === undefined ? "context" : "kubeconfig"]),
      hint: `check the kubeconfig. If the cluster was replaced, set kubectl.accept_cluster to "${id}": what is in the old one is then left there`,
    });
  }
  const known = before?.objects ?? [];
  return {
    host,
    job,
    settings,
    args,
    cluster,
    inventory: {
      cluster: { ...here, uid: here.uid ?? (moved ? undefined : before?.cluster.uid) },
      manager: before?.manager ?? managerFor(job.project, job.id),
      objects: moved ? [] : known,
    },
    outputs: stored?.outputs ?? {},
    abandoned: moved ? known : [],
  };
}

async function isSameCluster(before: Inventory, here: Inventory["cluster"], cluster: Cluster): Promise<boolean> {
  if (before.cluster.uid && here.uid) return before.cluster.uid === here.uid;
  // An address alone proves little: two tunnels may share a port, and one cluster may have two names.
  const live = await cluster.get(before.objects.map(({ ref }) => ref));
  if (before.objects.some(({ ref, uid }) => uid === uidOf(live.get(addressOf(ref))))) return true;
  return before.cluster.server === here.server && before.objects.every(({ uid }) => uid === undefined);
}
