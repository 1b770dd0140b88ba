import type { Driver, DriverHost } from "../contract/index.ts";
import { ownStateDriver } from "../own-state.ts";
import { stackFiles } from "./files.ts";
import { AnsibleSession } from "./session.ts";
import { WorkFolder } from "./work-folder.ts";

export function createDriver(host: DriverHost): Driver {
  return {
    source: {
      describe: async () => ({}),
      files: async (module, { settings, env }) => stackFiles(host.projectRoot, module, settings, await env()),
    },
    state: ownStateDriver("ansible"),
    run: { prepare: async (job) => new AnsibleSession(job, new WorkFolder(host, job, await job.copy())) },
  };
}
