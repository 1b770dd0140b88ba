import { afterAll } from "vitest";
import type { Environment } from "../../lab/environment.ts";
import { type LabCluster, startCluster } from "../../lab/kubernetes/cluster.ts";
import { labEnv, tempDir } from "./lab.ts";

const started: LabCluster[] = [];
afterAll(() => Promise.all(started.map((running) => running.stop())));

/** A cluster of this test file's own, and `labEnv` with a `KUBECONFIG` that has the contexts. It stops with the file. */
export async function cluster(contexts = ["dev", "prod"]): Promise<LabCluster & { env: Environment }> {
  const running = await startCluster({ dir: tempDir(), env: labEnv(), contexts });
  started.push(running);
  return { ...running, env: labEnv({ KUBECONFIG: running.kubeconfig }) };
}
