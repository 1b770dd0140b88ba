import type { Driver, DriverHost } from "../adapter.ts";
import { ownStateDriver } from "../own-state.ts";
import { stackFiles } from "./files.ts";
import { PROGRAM, toolFailure } from "./run.ts";
import { AnsibleSession } from "./session.ts";
import { Workspace } from "./workspace.ts";

export function createDriver(host: DriverHost): Driver {
  return {
    ...ownStateDriver("ansible"),
    describe: async () => ({}),
    files: async (module, { settings, env }) => stackFiles(host.projectRoot, module, settings, await env()),
    prepare: async (job) => new AnsibleSession(await Workspace.open(host, job)),
    async version(_settings, runner) {
      const finished = await runner.run(PROGRAM, ["--version"], {
        cwd: host.projectRoot,
        env: host.env,
        capture: true,
      });
      const version = /\d+\.\d+\.\d+/.exec(finished.stdout)?.[0];
      if (version === undefined) throw toolFailure(`${PROGRAM} did not say which version it is`, finished);
      return { program: PROGRAM, version };
    },
  };
}
