import { warnAbout } from "../clouds/ci.ts";
import { type Diagnostic, warning } from "../core/diagnostics.ts";
import { cloudsInUse, type PipelineProject } from "./project.ts";
import type { Settings } from "./settings.ts";
import { notInstalled } from "./tools.ts";

export type Provider = "github" | "gitlab";

/** What a pipeline needs that no generated file can give it. */
export function advice(provider: Provider, project: PipelineProject, settings: Settings): Diagnostic[] {
  const found: Diagnostic[] = [];
  const about = (...warned: Parameters<typeof warnAbout>): number => found.push(...warnAbout(...warned));
  if (settings.install === undefined) {
    const hint =
      "run `npm pack` in stackctl's folder, commit the file, and pass --install 'npm install --global ./FILE'";
    found.push(warning("ci-no-install", "the jobs expect stackctl on the runner, and fail without it", { hint }));
  }
  const local = project.environments.filter(({ backend }) => backend.inCheckout).map(({ name }) => name);
  about("local-state-in-ci", local, "local state ends with its job", "set state.bucket");
  if (settings.setup === undefined) {
    about("ci-setup", notInstalled(project), "the jobs don't install", "pass --setup COMMAND");
  }
  if (provider === "github") {
    const unpassed = project.variables.filter((name) => !settings["pass-env"]?.includes(name));
    about("ci-variable", unpassed, "the jobs don't set what getenv reads", "pass --pass-env NAME for each");
  }
  return found.concat(
    ...cloudsInUse(project, settings).map(({ ci, environments, logsIn }) => ci.advice(environments, provider, logsIn)),
  );
}
