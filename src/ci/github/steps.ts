import { failure } from "../../core/diagnostics.ts";
import { sharedPlanRole } from "../advice.ts";
import type { Estate } from "../estate.ts";
import { hasKeys, type Settings } from "../settings.ts";
import { installers, installStackctl } from "../tools.ts";

export type Step = Readonly<Record<string, unknown>>;

/** GitHub pastes an expression into a script as code, so none stands in one: values reach a script through `env`. */
export function expression(text: string): string {
  return `\${{ ${text} }}`;
}

export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** Outside the checkout, so that it leaves the commit clean. */
export const SHELL_TEMP = "$RUNNER_TEMP/stackctl";
const TEMP = `${expression("runner.temp")}/stackctl`;

export type Purpose = "plan" | "apply" | "read-all";

function orElse(variable: string, value?: string): string {
  return value ? `${variable} || ${literal(value)}` : variable;
}

/** The regions that every account has turned on. Each newer one needs an opt-in. */
const ALWAYS_ON =
  /^(us-(east|west)-[12]|ca-central-1|sa-east-1|eu-(west-[123]|central-1|north-1)|ap-(south-1|northeast-[123]|southeast-[12]))$/;

/** Where the role that reads all environments logs in. Its account need not use any of their regions. */
function regionForAll(regions: readonly string[]): string {
  const otherPartition = regions.find((region) => /^(cn|us-gov|us-iso\w*|eusc)-/.test(region));
  return regions.find((region) => ALWAYS_ON.test(region)) ?? otherPartition ?? "us-east-1";
}

/** The steps that the workflows are made of. */
export class Steps {
  constructor(
    private readonly estate: Estate,
    private readonly settings: Settings,
  ) {
    if (estate.dir.includes("${{")) {
      throw failure("bad-folder", `GitHub would read the folder ${estate.dir} as an expression`, { hint: "rename it" });
    }
  }

  /** The whole history, and stackctl. */
  start(checkout: Step = { "persist-credentials": false }): Step[] {
    return [
      { uses: "actions/checkout@v6", with: { "fetch-depth": 0, ...checkout } },
      { uses: "actions/setup-node@v6", with: { "node-version": 24, "package-manager-cache": false } },
      { name: "Install stackctl", run: installStackctl(this.settings), "working-directory": "." },
    ];
  }

  tools(): Step[] {
    const install = installers(this.estate).map(({ program, action, script }) => ({
      name: `Install ${program}`,
      ...(action ?? { run: `bin="${SHELL_TEMP}-bin"\nmkdir -p "$bin"\n${script}\necho "$bin" >> "$GITHUB_PATH"` }),
    }));
    return [...install, ...(this.settings.setup ?? []).map((command) => this.run("Set up", command))];
  }

  /** As the role that plans or applies a matrix job's environment, or as one that reads them all. */
  #role(purpose: Purpose): string {
    return {
      plan: "vars.STACKCTL_PLAN_ROLE || matrix.plan_role",
      apply: "vars.STACKCTL_APPLY_ROLE || matrix.role",
      "read-all": orElse("vars.STACKCTL_PLAN_ROLE", sharedPlanRole(this.estate)),
    }[purpose];
  }

  /** The action's keys last an hour, which does for the short steps. It also tells a refused login from a failed run. */
  login(purpose: Purpose): Step[] {
    if (hasKeys(this.settings)) return [];
    // The action exports its region. An environment that names none must not deploy to another's.
    const regions = this.estate.environments.flatMap(({ aws }) => aws.region ?? []);
    const own = purpose === "read-all" ? literal(regionForAll(regions)) : "matrix.region";
    const region = `vars.AWS_REGION${regions.length === this.estate.environments.length ? ` || ${own}` : ""}`;
    const inputs = { "role-to-assume": expression(this.#role(purpose)), "aws-region": expression(region) };
    return [{ name: "Log in to AWS", uses: "aws-actions/configure-aws-credentials@v6", with: inputs }];
  }

  /** A script that reads the project, with these expressions as its variables. */
  run(name: string, script: string, variables: Readonly<Record<string, string>> = {}): Step {
    const names = this.settings["pass-env"] ?? [];
    const passed = names.map((key) => [key, `secrets.${key} || vars.${key}`] as const);
    const env = [...passed, ...Object.entries(variables)].map(([key, value]) => [key, expression(value)]);
    // GitHub gives a missing secret as empty text, which getenv() would take for the value.
    const unset = names.map((key) => `[ -n "$${key}" ] || unset ${key}\n`).join("");
    return { name, env: env.length > 0 ? Object.fromEntries(env) : undefined, run: unset + script };
  }

  /** Running an old run again would apply its commit over whatever has been merged since. */
  refuseOutdated(branch: string): Step {
    const script = `const { data } = await github.rest.repos.getBranch({ ...context.repo, branch: process.env.BRANCH });
if (data.commit.sha !== context.sha) {
  throw new Error("This run is of an older commit than " + process.env.BRANCH + ". Start the workflow by hand instead.");
}`;
    return {
      name: "Refuse to apply an old commit again",
      if: expression("github.run_attempt > 1"),
      uses: "actions/github-script@v8",
      env: { BRANCH: branch },
      with: { script },
    };
  }

  /**
   * Runs a command on a matrix job's stacks, with a login that stackctl renews. With `exec`, a cancelled job's signal
   * reaches stackctl.
   */
  onStacks(name: string, command: string, flags: string, variables: Readonly<Record<string, string>> = {}): Step {
    const script = `read -ra stacks <<< "\${STACKCTL_STACKS:?}"
mkdir -p "${SHELL_TEMP}/in"
exec stackctl ${command} "\${stacks[@]}" ${flags}`;
    const login = !hasKeys(this.settings) && {
      STACKCTL_GITHUB_ROLE: this.#role(command === "apply" ? "apply" : "plan"),
    };
    return this.run(name, script, { STACKCTL_STACKS: "join(matrix.stacks, ' ')", ...login, ...variables });
  }

  /** Keeps, encrypted, the state that a failed or cancelled apply could not save. Each attempt has its own artefact. */
  keepRescue(): Step[] {
    const when = expression("always() && (steps.apply.outcome == 'failure' || steps.apply.outcome == 'cancelled')");
    const name = `stackctl-rescue-${expression("matrix.key")}-attempt-${expression("github.run_attempt")}`;
    return [
      { name: "Seal unsaved state", if: when, run: `stackctl ci seal "${SHELL_TEMP}/rescue"` },
      {
        name: "Keep unsaved state",
        if: when,
        uses: "actions/upload-artifact@v7",
        with: { name, path: `${TEMP}/rescue`, "if-no-files-found": "ignore" },
      },
    ];
  }

  /** Keeps the folder `out`, also of a job that failed. */
  upload(name: string): Step {
    const inputs = { name: `stackctl-${name}`, path: `${TEMP}/out`, overwrite: true };
    return { if: expression("!cancelled()"), uses: "actions/upload-artifact@v7", with: inputs };
  }

  /** Merges what the jobs of these names kept into the folder `in`. */
  download(names: string): Step {
    const inputs = { pattern: `stackctl-${names}`, path: `${TEMP}/in`, "merge-multiple": true };
    return { uses: "actions/download-artifact@v8", with: inputs };
  }
}
