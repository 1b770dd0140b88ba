import satisfies from "semver/functions/satisfies.js";
import minVersion from "semver/ranges/min-version.js";
import { ADAPTERS } from "../adapters/registry.ts";
import { type CiRecipe, CONFTEST, SOPS } from "../host/programs.ts";
import type { PipelineProject } from "./project.ts";
import type { Settings } from "./settings.ts";

interface Installer {
  readonly program: string;
  readonly script: string;
  readonly action?: object;
}

/** By what users call each program. A tool's default program goes by the tool's name. */
const RECIPES = new Map<string, CiRecipe | undefined>([
  ...ADAPTERS.flatMap(({ name, programs }) => programs.map((one, at) => [at === 0 ? name : one.name, one.ci] as const)),
  ...[SOPS, CONFTEST].map(({ name, ci }) => [name, ci] as const),
]);

/** What the stacks need, and no generated step installs. */
export function notInstalled({ programs }: Pick<PipelineProject, "programs">): string[] {
  return [...programs.keys()].flatMap((program) =>
    RECIPES.get(program) ? (RECIPES.get(program)?.leavesOut ?? []) : program,
  );
}

/** Versions are exact, so that a plan and its apply run the same one. */
export function installers({ programs }: Pick<PipelineProject, "programs">): Installer[] {
  return [...RECIPES].flatMap(([program, recipe]) => {
    if (recipe === undefined || !programs.has(program)) return [];
    const range = programs.get(program) ?? "*";
    const version = satisfies(recipe.tested, range) ? recipe.tested : (minVersion(range)?.version ?? recipe.tested);
    return { program, script: recipe.script(version), action: recipe.action?.(version) };
  });
}

/** stackctl is in no package registry, and whatever has its name there is someone else's. So there is no default. */
export function installStackctl({ install }: Settings): string {
  return (
    install ??
    `if ! command -v stackctl > /dev/null; then
  echo "stackctl is not on this runner. Say how to install it: stackctl ci generate --install COMMAND" >&2
  exit 1
fi`
  );
}
