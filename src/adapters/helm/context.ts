import { once } from "../../core/once.ts";
import type { ValueMap } from "../../core/values.ts";
import { askVersion } from "../../host/programs.ts";
import type { DriverHost, Job } from "../contract/index.ts";
import { parseArguments } from "../kubernetes/arguments.ts";
import type { Cluster, Objects } from "../kubernetes/cluster.ts";
import { type Context, contextFor } from "../kubernetes/context.ts";
import { isAsApplied } from "../kubernetes/drift.ts";
import type { StoredInventory } from "../kubernetes/inventory.ts";
import { kindsDefinedBy } from "../kubernetes/kinds.ts";
import { inNamespace } from "../kubernetes/manifests.ts";
import { addressOf, type Manifest, typeOf } from "../kubernetes/objects.ts";
import { unready } from "../kubernetes/readiness.ts";
import type { Flags } from "./arguments.ts";
import type { ReleaseName } from "./objects.ts";
import { type History, readHistory } from "./records.ts";
import { ownerLabel, type Release } from "./release.ts";
import { HELM } from "./spec.ts";

/** The field manager that Helm writes as. */
export const MANAGER = "helm";

/** A stack with an open connection to its cluster, and what Helm has recorded there. */
export interface ReleaseContext extends Context, History {
  readonly release: Release;
  readonly flags: Flags;
  /** Whether the release's last revision is the one that the stack deployed. */
  readonly isAsDeployed: boolean;
  /** Helm 4 applies on the server, except to a release that Helm 3 made. */
  isServerSide(): Promise<boolean>;
}

export async function openRelease(
  base: { readonly job: Job; readonly host: DriverHost; readonly cluster: Cluster; readonly flags: Flags },
  stored: StoredInventory | undefined,
  { name, namespace }: ReleaseName,
): Promise<ReleaseContext> {
  const { job, cluster } = base;
  const [context, history] = await inOrder([
    contextFor({ ...base, args: parseArguments([]), tool: "helm" }, stored, MANAGER),
    readHistory(cluster, { name, namespace }),
  ]);
  const { last } = history;
  const known = context.inventory.release;
  const release = { ...known, name, namespace, owner: known?.owner ?? ownerLabel(job.stack) };
  const isServerSide = once(async (): Promise<boolean> => {
    if (last && !last.isServerSide) return false;
    const { version } = await askVersion(HELM.name, [HELM], job.work.runner, {
      cwd: job.work.workDir,
      env: job.work.env,
    });
    return Number.parseInt(version, 10) >= 4;
  });
  const isAsDeployed = last?.status === "deployed" && last.number === known?.deployed?.revision;
  return { ...context, ...history, release, flags: base.flags, isAsDeployed, isServerSide };
}

/** The live objects that are as the last apply left them, and have not failed since. */
export function intactObjects({ inventory, isAsDeployed }: ReleaseContext, live: Objects): Objects {
  const intact = (isAsDeployed ? inventory.objects : []).flatMap((entry): [string, ValueMap][] => {
    const address = addressOf(entry.ref);
    const object = live.get(address);
    return object && isAsApplied(entry, object) && unready(object)?.state !== "failed" ? [[address, object]] : [];
  });
  return new Map(intact);
}

/** Settles each object's namespace. One of a kind that neither the cluster nor these CRDs define stays as it is written. */
export async function placeIn<T extends Manifest>(
  { cluster, release }: ReleaseContext,
  objects: readonly T[],
  definitions: readonly Manifest[] = [],
): Promise<T[]> {
  const defined = [...definitions, ...objects].flatMap(({ body }) => kindsDefinedBy(body));
  const scopes = new Map([...(await cluster.kinds()).all, ...defined].map((kind) => [typeOf(kind), kind.namespaced]));
  return objects.map((object) => {
    const isNamespaced = scopes.get(typeOf(object.ref));
    const own = isNamespaced === false ? "" : object.ref.namespace;
    return { ...object, ...inNamespace(object, own || (isNamespaced ? release.namespace : "")) };
  });
}

/** Like `Promise.all`, but it lets every process end, and throws the first problem in the list's order. */
export async function inOrder<const T extends readonly unknown[]>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  for (const outcome of await Promise.allSettled(work)) if (outcome.status === "rejected") throw outcome.reason;
  return Promise.all(work);
}
