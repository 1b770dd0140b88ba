import { setTimeout as sleep } from "node:timers/promises";
import type { Api, KubeObject } from "./api.ts";

const PAUSE_MS = 300;

/** Calls `reconcile` over and over until the function that it returns is called. A round that fails is tried again. */
export function startController(reconcile: () => Promise<void>): () => Promise<void> {
  let running = true;
  const loop = (async () => {
    while (running) {
      await reconcile().catch(() => {});
      await sleep(PAUSE_MS);
    }
  })();
  return async () => {
    running = false;
    await loop;
  };
}

/**
 * There is no kubelet, so no pod ever runs. This reports Deployments as rolled out and Jobs as complete, unless an
 * image is tagged `broken`: such a Deployment never becomes available, and such a Job fails.
 */
export async function reportWorkloads(api: Api): Promise<void> {
  for (const deployment of (await api("GET", "/apis/apps/v1/deployments")).items) {
    const { namespace, name, generation } = deployment.metadata;
    if (deployment.status.observedGeneration === generation) continue;
    const { replicas } = deployment.spec;
    const up = isBroken(deployment) ? 0 : replicas;
    await api("PATCH", `/apis/apps/v1/namespaces/${namespace}/deployments/${name}/status`, {
      status: {
        observedGeneration: generation,
        replicas,
        updatedReplicas: replicas,
        readyReplicas: up,
        availableReplicas: up,
      },
    });
  }

  for (const job of (await api("GET", "/apis/batch/v1/jobs")).items) {
    if (job.status.startTime || job.spec.suspend) continue;
    const now = new Date().toISOString().replace(/\.\d+/, "");
    const ending = (types: string[], reason: string): object[] =>
      types.map((type) => ({ type, status: "True", reason }));
    const status = isBroken(job)
      ? { failed: 1, conditions: ending(["FailureTarget", "Failed"], "BackoffLimitExceeded") }
      : {
          succeeded: 1,
          completionTime: now,
          conditions: ending(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
        };
    const path = `/apis/batch/v1/namespaces/${job.metadata.namespace}/jobs/${job.metadata.name}/status`;
    await api("PATCH", path, { status: { startTime: now, ...status } });
  }
}

function isBroken(workload: KubeObject): boolean {
  return workload.spec.template.spec.containers.some(({ image }: KubeObject) => image.endsWith(":broken"));
}
