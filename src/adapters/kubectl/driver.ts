import { failure } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import type { Driver, DriverHost } from "../adapter.ts";
import { ownStateDriver } from "../own-state.ts";
import { textAt } from "./objects.ts";
import { inputsNamed } from "./placeholders.ts";
import { runKubectl } from "./program.ts";
import { KubectlSession } from "./session.ts";
import { readSource, templatesOf } from "./source.ts";

export function kubectlDriver(host: DriverHost): Driver {
  return {
    ...ownStateDriver("kubectl"),

    async describe(module) {
      const names = templatesOf(await readSource(module, host.projectRoot)).flatMap(inputsNamed);
      return { inputs: new Map(names.map((name) => [name, { sensitive: false }])) };
    },

    async files(module) {
      return { source: (await readSource(module, host.projectRoot)).files, settings: [] };
    },

    async version(_settings, runner) {
      const args = ["version", "--client", "-o", "json"];
      const { ok, stdout, message } = await runKubectl(runner, args, { cwd: host.projectRoot, env: host.env });
      if (!ok) throw failure("kubectl-failed", `kubectl version failed\n${message}`);
      // A vendor's suffix, as in v1.34.1-eks-113cf36, would count as a pre-release and fall outside every range.
      const version = textAt(parseJson(stdout), "clientVersion", "gitVersion").replace(/^v|[-+].*/g, "");
      return { program: "kubectl", version };
    },

    prepare: async (job) => new KubectlSession(job, host),
  };
}
