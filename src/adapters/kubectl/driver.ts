import { failure } from "../../core/diagnostics.ts";
import { parseJson, toPlain } from "../../core/json.ts";
import { shownAddress } from "../../host/sources/address.ts";
import type { Driver, DriverHost } from "../adapter.ts";
import { ownStateDriver } from "../own-state.ts";
import { keepKubeconfigChanges, selectContext } from "./kubeconfig.ts";
import { textAt } from "./objects.ts";
import { inputsNamed } from "./placeholders.ts";
import { runKubectl } from "./program.ts";
import { commitsOf } from "./remote-bases.ts";
import { KubectlSession } from "./session.ts";
import { settingsSchema } from "./settings.ts";
import { readSource, templatesOf } from "./source.ts";

export function kubectlDriver(host: DriverHost): Driver {
  return {
    ...ownStateDriver("kubectl"),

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

    async hookEnv(place) {
      return (await selectContext(place, settingsSchema.parse(toPlain(place.settings)), host)).env;
    },

    hookEnded: async (place) => keepKubeconfigChanges(place),

    async version(_settings, runner) {
      const args = ["version", "--client", "-o", "json"];
      const { ok, stdout, message } = await runKubectl(runner, args, { cwd: host.projectRoot, env: host.env });
      if (!ok) throw failure("kubectl-failed", `kubectl version failed\n${message}`);
      // A vendor's suffix, as in v1.34.1-eks-113cf36, would count as a pre-release and fall outside every range.
      const version = textAt(parseJson(stdout), "clientVersion", "gitVersion").replace(/^v|[-+].*/g, "");
      return { program: "kubectl", version };
    },

    prepare: async (job) => new KubectlSession(job, await job.copy(), host),
  };
}
