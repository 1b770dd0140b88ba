import type { CiEnvironment, CloudCi } from "../clouds/ci.ts";
import { CLOUDS } from "../clouds/registry.ts";
import type { SettingsByCloud } from "../core/backend.ts";
import type { Graph } from "../graph/graph.ts";
import type { Backend } from "../state/backend.ts";
import type { Settings } from "./settings.ts";

/** What a pipeline must know of a project. */
export interface PipelineProject {
  readonly name: string;
  /** From the top of the repository, with forward slashes; `.` for the top itself. */
  readonly dir: string;
  readonly environments: readonly PipelineEnvironment[];
  /** In the order of an apply. */
  readonly graph: Graph;
  /** The programs that its stacks run, each with its range in `requires`. */
  readonly programs: ReadonlyMap<string, string | undefined>;
  /** The names that its files pass to `getenv`. */
  readonly variables: readonly string[];
}

export interface PipelineEnvironment {
  readonly name: string;
  readonly clouds: SettingsByCloud;
  readonly backend: Pick<Backend, "cloud" | "inCheckout">;
  readonly promoted: boolean;
}

export function cloudsByEnvironment({ environments }: PipelineProject): Map<string, SettingsByCloud> {
  return new Map(environments.map(({ name, clouds }) => [name, clouds]));
}

export interface CloudInUse {
  readonly ci: CloudCi;
  readonly environments: readonly CiEnvironment[];
  /** False where the jobs get the cloud's keys as secrets. */
  readonly logsIn: boolean;
}

/** The clouds that the environments name. An environment that names none counts as being in the first of them. */
export function cloudsInUse(project: PipelineProject, settings: Settings): CloudInUse[] {
  const uses = ({ clouds, backend }: PipelineEnvironment, name: string): boolean =>
    backend.cloud?.name === name || Object.keys(clouds[name] ?? {}).length > 0;
  const named = CLOUDS.filter(({ name }) => project.environments.some((environment) => uses(environment, name)));
  return (named.length > 0 ? named : [CLOUDS[0]]).map(({ name, ci }, index) => ({
    ci,
    environments: project.environments
      .filter((one) => uses(one, name) || (index === 0 && !named.some((cloud) => uses(one, cloud.name))))
      .map((one) => ({ name: one.name, settings: one.clouds[name] ?? {} })),
    logsIn: !ci.keyVariables.some((variable) => settings["pass-env"]?.includes(variable)),
  }));
}
