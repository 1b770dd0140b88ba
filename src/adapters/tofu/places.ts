import { join, relative, resolve } from "node:path";
import { contains } from "../../host/files.ts";
import type { Job, WorkCopy } from "../adapter.ts";
import type { Places } from "./messages.ts";
import { DATA_DIR } from "./module-records.ts";
import { OURS } from "./override.ts";
import { PREVIEW_MODULE } from "./preview.ts";

/** Leads from the tool's messages back to the user's files. `inputs` are in the order of their lines in our var file. */
export function placesOf(job: Job, copy: WorkCopy, projectRoot: string, inputs: readonly string[]): Places {
  const { dir } = copy;
  return {
    id: job.id,
    file: (path) => {
      const full = resolve(dir, path);
      const ours = [job.privateDir, join(dir, DATA_DIR)].some((folder) => contains(folder, full));
      if (ours || path.startsWith(OURS) || path.startsWith(PREVIEW_MODULE)) return undefined;
      if (Object.hasOwn(job.module.generated, path)) return undefined;
      if (contains(copy.projectDir, full)) return relative(copy.projectDir, full);
      return relative(projectRoot, copy.original(full));
    },
    input: ({ flat }) => {
      const line = /inputs\.tfvars\.json(?: line |:)(\d+)/.exec(flat)?.[1];
      const name =
        /^Invalid value for (?:input )?variable.*?\bvar\.([\w-]+)/.exec(flat)?.[1] ?? inputs[Number(line) - 2];
      return name !== undefined && Object.hasOwn(job.inputs, name) ? job.positionOf(["inputs", name]) : undefined;
    },
  };
}
