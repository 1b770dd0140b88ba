import { dirname, join } from "node:path";
import which from "which";
import { statOf } from "../../host/files.ts";
import type { Env, Runner } from "../../host/runner.ts";
import type { PulumiProject } from "./project.ts";

/**
 * Poetry names a project's environment after its path, so in a work copy it would find none. This asks it in the
 * user's own folder. It then takes VIRTUAL_ENV, which Pulumi sets for the program anyway.
 */
export async function poetryEnv(
  { runtime, options: { toolchain } }: PulumiProject,
  folder: string,
  { env, runner }: { readonly env: Env; readonly runner: Runner },
): Promise<Env> {
  if (runtime !== "python" || !statOf(folder)) return {};
  const isChosen = toolchain ? toolchain.toLowerCase() === "poetry" : nearest(folder, "poetry.lock") !== undefined;
  if (!isChosen || !(await which("poetry", { path: env.PATH, nothrow: true }))) return {};
  const { exitCode, stdout } = await runner.run("poetry", ["env", "info", "--path"], {
    cwd: folder,
    env,
    capture: true,
  });
  const found = stdout.trim().split("\n").at(-1);
  if (exitCode !== 0 || !found) return {};
  // Poetry ignores VIRTUAL_ENV while Conda's base environment is active.
  return { VIRTUAL_ENV: found, ...(env.CONDA_DEFAULT_ENV === "base" && { CONDA_DEFAULT_ENV: undefined }) };
}

/** pipenv names an environment after the path of its Pipfile. */
export function pipenvEnv(folder: string, env: Env): Env {
  return { PIPENV_PIPFILE: env.PIPENV_PIPFILE ?? nearest(folder, "Pipfile") };
}

function nearest(folder: string, name: string): string | undefined {
  if (statOf(join(folder, name))) return join(folder, name);
  return folder === dirname(folder) ? undefined : nearest(dirname(folder), name);
}
