import { mkdir, writeFile } from "node:fs/promises";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import which from "which";
import { statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { shellWord } from "../../host/shell.ts";
import type { Workplace } from "../contract/index.ts";
import type { PulumiProject } from "./project.ts";

/** A program's folder in the work copy, and the user's own. */
interface Folders {
  readonly copy: string;
  readonly own: string;
}

/** Makes Poetry or uv use the same environment in the work copy as in the user's own folder. */
export async function pythonEnv({ runtime, options }: PulumiProject, folders: Folders, work: Workplace): Promise<Env> {
  if (runtime !== "python" || !statOf(folders.own)) return {};
  const lockOf = (tool: string): string | undefined => nearest(folders.own, `${tool}.lock`);
  const tool = options.toolchain?.toLowerCase() ?? ["uv", "poetry"].find(lockOf);
  const program = (tool === "uv" || tool === "poetry") && (await which(tool, { path: work.env.PATH, nothrow: true }));
  if (!program) return {};
  const lock = lockOf(tool);
  if (tool === "uv") {
    // The copy has a link to uv's environment, if there is one yet.
    const exists =
      lock && statOf(options.virtualenv ? resolve(folders.own, options.virtualenv) : join(lock, "../.venv"));
    return exists ? installingFromOwn(program, "sync", folders, work) : {};
  }

  // Poetry names an environment after its project's path, so in the copy it would find none.
  const asked = await work.runner.run(tool, ["env", "info", "--path"], {
    cwd: folders.own,
    env: work.env,
    capture: true,
  });
  const found = asked.stdout.trim().split("\n").at(-1);
  if (asked.exitCode !== 0 || !found) return {};
  return {
    VIRTUAL_ENV: found,
    // Poetry ignores VIRTUAL_ENV while Conda's base environment is active.
    ...(work.env.CONDA_DEFAULT_ENV === "base" && { CONDA_DEFAULT_ENV: undefined }),
    // With no lock file, an install in the user's folder would write one there, even for a plan.
    ...(lock && (await installingFromOwn(program, "install", folders, work))),
  };
}

/**
 * Pulumi installs a program's packages before it runs it. In the copy, that would point the editable packages of the
 * user's environment at the copy. So a wrapper runs the install in the user's folder.
 */
async function installingFromOwn(program: string, command: string, folders: Folders, work: Workplace): Promise<Env> {
  const bin = join(work.privateDir, "python-bin");
  const script = `#!/bin/sh
if [ "$1" = ${command} ] && [ "$(pwd -P)" = ${shellWord(folders.copy)} ]; then cd ${shellWord(folders.own)} || exit; fi
exec ${shellWord(program)} "$@"
`;
  await mkdir(bin, { recursive: true });
  await writeFile(join(bin, basename(program)), script, { mode: 0o700 });
  return { PATH: [bin, work.env.PATH].join(delimiter) };
}

/** pipenv names an environment after the path of its Pipfile. */
export function pipenvEnv(folder: string, env: Env): Env {
  return { PIPENV_PIPFILE: env.PIPENV_PIPFILE ?? nearest(folder, "Pipfile") };
}

function nearest(folder: string, name: string): string | undefined {
  if (statOf(join(folder, name))) return join(folder, name);
  return folder === dirname(folder) ? undefined : nearest(dirname(folder), name);
}
