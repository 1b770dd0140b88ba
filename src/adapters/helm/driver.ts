import type { Driver, DriverHost, RunDriver } from "../contract/index.ts";
import { keepKubeconfigChanges, selectContext } from "../kubernetes/kubeconfig.ts";
import { ownStateDriver } from "../own-state.ts";
import { HelmSession } from "./session.ts";
import { Charts } from "./source.ts";
import { settingsOf } from "./spec.ts";
import { unlockRelease } from "./unlock.ts";

export function createDriver(host: DriverHost): Driver {
  const source = new Charts(host);
  const run: RunDriver = {
    prepare: async (job) => new HelmSession(job, host, source),
    hookEnv: async (stack, work) => (await selectContext(work, settingsOf(stack), host)).env,
    hookEnded: async (work) => keepKubeconfigChanges(work),
    unlock: (stack, work, state) => unlockRelease(host, stack, work, state),
  };
  return { source, state: ownStateDriver("helm"), run };
}
