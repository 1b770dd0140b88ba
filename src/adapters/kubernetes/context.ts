import { failure } from "../../core/diagnostics.ts";
import type { DriverHost, Job } from "../contract/index.ts";
import { type Arguments, parseArguments } from "./arguments.ts";
import { Cluster } from "./cluster.ts";
import type { Inventory, StoredInventory } from "./inventory.ts";
import { connect } from "./kubeconfig.ts";
import { addressOf, uidOf } from "./objects.ts";
import { managerFor } from "./ownership.ts";
import { type Settings, settingsOf } from "./spec.ts";

/** A stack with an open connection to its cluster. */
export interface Context extends StoredInventory {
  readonly host: DriverHost;
  readonly job: Job;
  readonly settings: Settings;
  readonly args: Arguments;
  readonly cluster: Cluster;
  /** What the stack applied to another cluster, before `accept_cluster`. */
  readonly abandoned: Inventory["objects"];
}

/** Connects to the stack's cluster. It refuses any other cluster than the one that the stack was applied to. */
export async function openContext(job: Job, host: DriverHost, stored: StoredInventory | undefined): Promise<Context> {
  const settings = settingsOf(job.stack);
  const args = parseArguments(job.args);
  const cluster = new Cluster(job.work, await connect(job.stack, job.work, host), args);
  const here = { uid: await cluster.uid(), server: cluster.connection.server };
  const before = stored?.inventory;
  const moved = before !== undefined && before.objects.length > 0 && !(await isSameCluster(before, here, cluster));
  const id = here.uid ?? here.server;
  if (moved && settings.accept_cluster !== id) {
    const describe = ({ server, uid }: Inventory["cluster"]): string => (uid ? `${server} (${uid})` : server);
    const places = `  applied to: ${describe(before.cluster)}\n  now:        ${describe(here)}`;
    throw failure("cluster-changed", `this is not the cluster that ${job.stack.id} was applied to\n${places}`, {
      at: job.stack.positionOf(["kubectl", settings.kubeconfig === undefined ? "context" : "kubeconfig"]),
      hint: `check the kubeconfig. If the cluster was replaced, set kubectl.accept_cluster to "${id}": what is in the old one is then left there`,
    });
  }
  const known = before?.objects ?? [];
  const inventory = {
    cluster: { ...here, uid: here.uid ?? (moved ? undefined : before?.cluster.uid) },
    manager: before?.manager ?? managerFor(job.stack.project, job.stack.id),
    objects: moved ? [] : known,
  };
  const outputs = stored?.outputs ?? {};
  return { host, job, settings, args, cluster, inventory, outputs, abandoned: moved ? known : [] };
}

async function isSameCluster(before: Inventory, here: Inventory["cluster"], cluster: Cluster): Promise<boolean> {
  if (before.cluster.uid && here.uid) return before.cluster.uid === here.uid;
  // An address alone proves little: two tunnels may share a port, and one cluster may have two names.
  const live = await cluster.get(before.objects.map(({ ref }) => ref));
  if (before.objects.some(({ ref, uid }) => uid === uidOf(live.get(addressOf(ref))))) return true;
  return before.cluster.server === here.server && before.objects.every(({ uid }) => uid === undefined);
}
