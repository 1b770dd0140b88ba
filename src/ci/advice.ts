import { type Code, type Diagnostic, warning } from "../core/diagnostics.ts";
import type { Estate, EstateEnvironment } from "./estate.ts";
import { rolesOf } from "./matrix.ts";
import { hasKeys, type Settings } from "./settings.ts";
import { notInstalled } from "./tools.ts";

export type Provider = "github" | "gitlab";

/** The plan role that every environment has, if there is one. */
export function sharedPlanRole({ environments }: Estate): string | undefined {
  const [role, ...others] = new Set(environments.map(({ aws }) => rolesOf(aws).plan_role));
  return others.length === 0 ? role : undefined;
}

/** What a pipeline needs that no generated file can give it. */
export function advice(provider: Provider, estate: Estate, settings: Settings): Diagnostic[] {
  const found: Diagnostic[] = [];
  const about = (code: Code, names: readonly string[], message: string, hint: string): void => {
    if (names.length > 0) found.push(warning(code, `${message}: ${names.join(", ")}`, { hint }));
  };
  const where = (test: (environment: EstateEnvironment) => unknown): string[] =>
    estate.environments.filter(test).map(({ name }) => name);

  if (settings.install === undefined) {
    const hint =
      "run `npm pack` in stackctl's folder, commit the file, and pass --install 'npm install --global ./FILE'";
    found.push(warning("ci-no-install", "the jobs expect stackctl on the runner, and fail without it", { hint }));
  }
  const local = where(({ localState }) => localState);
  about("local-state-in-ci", local, "local state ends with its job", "set state.bucket");
  const profiled = where(({ aws }) => aws.profile);
  about("ci-profile", profiled, "a runner has no AWS profiles, and aws.profile is set", "set aws.role in its place");
  if (settings.setup === undefined) {
    about("ci-setup", notInstalled(estate), "the jobs don't install", "pass --setup COMMAND");
  }
  if (provider === "github") {
    const unpassed = estate.variables.filter((name) => !settings["pass-env"]?.includes(name));
    about("ci-variable", unpassed, "the jobs don't set what getenv reads", "pass --pass-env NAME for each");
  }
  if (hasKeys(settings)) return found;

  const writers = where(({ aws }) => aws.role && !aws.planRole);
  const hint = "set aws.plan_role to a role that can only read";
  about("ci-no-plan-role", writers, "code that is not merged yet would be planned under aws.role", hint);
  // GitHub's first job reads every environment, to find what is pending.
  const oneForAll = provider === "github" && sharedPlanRole(estate) === undefined;
  about(
    "ci-role",
    where(({ aws }) => oneForAll || !rolesOf(aws).plan_role),
    "jobs that only read need a role that reaches",
    "set the variable STACKCTL_PLAN_ROLE to a role that may assume each plan_role, or that can read by itself",
  );
  const roleless = where(({ aws }) => !rolesOf(aws).role);
  about("ci-role", roleless, "there is no role to apply as", "set aws.role, or the variable STACKCTL_APPLY_ROLE");
  const regionless = where(({ aws }) => !aws.region);
  about("ci-region", regionless, "there is no region to log in to", "set aws.region, or the variable AWS_REGION");
  return found;
}
