import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { statOf } from "../../host/files.ts";
import type { Job } from "../adapter.ts";
import { toolFailure } from "./cli.ts";
import type { Workspace } from "./workspace.ts";

/** Pulumi has no check of its own short of running the program, which may need credentials. */
export async function validateProgram(job: Job, workspace: Workspace): Promise<void> {
  const { dir, project } = workspace;
  const place = await workspace.barePlace();
  // Any command checks Pulumi.yaml against Pulumi's own schema.
  const loaded = await job.runner.run("pulumi", ["stack", "ls", "--non-interactive"], { ...place, capture: true });
  if (loaded.exitCode !== 0) throw toolFailure("pulumi", loaded, job.id);
  if (!statOf(project.main)) {
    throw failure(
      "pulumi-bad-file",
      `Pulumi.yaml names the program ${relative(dir, project.main)}, which doesn't exist`,
    );
  }

  const compiler = project.runtime === "nodejs" && statOf(join(dir, "tsconfig.json")) && compilerFor(dir);
  if (!compiler) {
    job.runner.write("Only Pulumi.yaml was checked. With a tsconfig.json and TypeScript installed, types are too.\n");
    return;
  }
  const checked = await job.runner.run(process.execPath, [compiler, "--noEmit", "--skipLibCheck"], place);
  if (checked.exitCode !== 0) throw toolFailure("tsc", checked, job.id);
}

/** The program's own TypeScript, if it has one. */
function compilerFor(dir: string): string | undefined {
  try {
    return join(createRequire(join(dir, "index.js")).resolve("typescript/package.json"), "../bin/tsc");
  } catch {
    return undefined;
  }
}
