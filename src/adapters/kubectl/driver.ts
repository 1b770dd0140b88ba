import { shownAddress } from "../../host/sources/address.ts";
import type { Driver, DriverHost, RunDriver, SourceDriver } from "../contract/index.ts";
import { keepKubeconfigChanges, selectContext } from "../kubernetes/kubeconfig.ts";
import { settingsOf } from "../kubernetes/spec.ts";
import { ownStateDriver } from "../own-state.ts";
import { inputsNamed } from "./placeholders.ts";
import { commitsOf } from "./remote-bases.ts";
import { KubectlSession } from "./session.ts";
import { readSource, templatesOf } from "./source.ts";

export function createDriver(host: DriverHost): Driver {
  const source: SourceDriver = {
    async describe(module) {
      const names = templatesOf(await readSource(module, host.projectRoot)).flatMap(inputsNamed);
      return { inputs: new Map(names.map((name) => [name, { sensitive: false }])) };
    },
    async files(module) {
      const { files, folders, named } = await readSource(module, host.projectRoot);
      return { source: files, settings: [], folders, named };
    },
    async revisions(module, stack) {
      const { remoteBases } = await readSource(module, host.projectRoot);
      const commits = remoteBases.length > 0 ? await commitsOf(remoteBases, host, await stack.env()) : [];
      return Object.fromEntries(commits.map(({ address, commit }) => [shownAddress(address), commit]));
    },
  };
  const run: RunDriver = {
    prepare: async (job) => new KubectlSession(job, await job.copy(), host),
    hookEnv: async (stack, work) => (await selectContext(work, settingsOf(stack), host)).env,
    hookEnded: async (work) => keepKubeconfigChanges(work),
  };
  return { source, state: ownStateDriver("kubectl"), run };
}
