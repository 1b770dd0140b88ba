import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { attempt } from "../../host/expected.ts";
import { statOf } from "../../host/files.ts";
import type { Job } from "../contract/index.ts";
import { toolFailure } from "./cli.ts";
import type { WorkFolder } from "./work-folder.ts";

/** Pulumi has no check of its own short of running the program, which may need credentials. */
export async function validateProgram({ stack, work }: Job, folder: WorkFolder): Promise<void> {
  const { dir, project } = folder;
  const place = await folder.barePlace();
  // Any command checks Pulumi.yaml against Pulumi's own schema.
  const loaded = await work.runner.run("pulumi", ["stack", "ls", "--non-interactive"], { ...place, capture: true });
  if (loaded.exitCode !== 0) throw toolFailure("pulumi", loaded, stack.id);
  if (!statOf(project.main)) {
    const main = relative(dir, project.main);
    throw failure("pulumi-bad-file", `Pulumi.yaml names the program ${main}, which doesn't exist`);
  }

  const compiler = project.runtime === "nodejs" && statOf(join(dir, "tsconfig.json")) && compilerFor(dir);
  if (!compiler) {
    work.runner.write("Only Pulumi.yaml was checked. With a tsconfig.json and TypeScript installed, types are too.\n");
    return;
  }
  const checked = await work.runner.run(process.execPath, [compiler, "--noEmit", "--skipLibCheck"], place);
  if (checked.exitCode !== 0) throw toolFailure("tsc", checked, stack.id);
}

/** The program's own TypeScript, if it has one. */
function compilerFor(dir: string): string | undefined {
  return attempt(() => join(createRequire(join(dir, "index.js")).resolve("typescript/package.json"), "../bin/tsc"));
}
