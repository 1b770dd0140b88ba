import { expression, literal, type Purpose } from "../../clouds/ci.ts";
import { keepsReceipts, type PipelineProject } from "../project.ts";
import type { Settings } from "../settings.ts";
import { wavesOf } from "../waves.ts";
import { SHELL_TEMP, type WorkflowStep, WorkflowSteps } from "./steps.ts";

const KINDS = ["plan", "apply", "promote", "drift"] as const;
type Kind = (typeof KINDS)[number];

type Job = Readonly<Record<string, unknown>>;

const IN = `${SHELL_TEMP}/in`;
const OUT = `${SHELL_TEMP}/out`;
const KEY = expression("matrix.key");
const WITH_LOGIN = { contents: "read", "id-token": "write" };
/** So that the change which deepens the graph still runs. */
const SPARE_WAVES = 1;

/** A repository has one project at its top, and any number below it. */
function pathOf({ name, dir }: PipelineProject, kind: Kind): string {
  return `.github/workflows/stackctl-${dir === "." ? "" : `${name}-`}${kind}.yml`;
}

export function githubPaths(project: PipelineProject): string[] {
  return KINDS.map((kind) => pathOf(project, kind));
}

export function githubWorkflows(project: PipelineProject, settings: Settings): Map<string, object> {
  const workflows = new Workflows(project, settings);
  const wanted = KINDS.filter((kind) => kind !== "promote" || project.environments.some(({ promoted }) => promoted));
  return new Map(wanted.map((kind) => [pathOf(project, kind), workflows[kind]()]));
}

class Workflows {
  readonly #steps: WorkflowSteps;
  readonly #branch: string;
  /** Their numbers, from 1. */
  readonly #waves: readonly number[];

  constructor(
    private readonly project: PipelineProject,
    private readonly settings: Settings,
  ) {
    this.#steps = new WorkflowSteps(project, settings);
    this.#branch = settings.branch ?? "main";
    const length = wavesOf(project.graph, { groupBy: "env" }).length + SPARE_WAVES;
    this.#waves = Array.from({ length }, (_, index) => index + 1);
  }

  plan(): object {
    const steps = this.#steps;
    const flags = `--plans "${IN}" --out-dir "${OUT}/plans" --report "${OUT}/records/$STACKCTL_JOB.json"`;
    const plan = steps.onStacks("Plan", "plan", flags, { STACKCTL_JOB: "matrix.key" });
    const jobs = this.#waves.map((wave) => {
      const job = this.#wave("plan", wave, wave > 1 ? [`plan_${wave - 1}`] : []);
      const work = [...this.#ready("plan"), steps.download("*"), plan, steps.upload(KEY)];
      return [`plan_${wave}`, { ...job, steps: work }] as const;
    });
    const list = this.#list(`--affected --json > "${OUT}/matrix.json"`);
    // Receipts tell whether a tag or branch has moved. A job that can't log in selects every stack that has one.
    const login = steps.login("read-all").map((step) => ({ ...step, "continue-on-error": true }));
    const listing = [...steps.start(), ...login, { run: `mkdir -p "${OUT}"` }, list, steps.upload("matrix")];
    const concurrency = {
      group: `stackctl-${this.project.name}-plan-${expression("github.event.number")}`,
      "cancel-in-progress": true,
    };
    return this.#workflow("plan", { pull_request: {} }, concurrency, {
      matrix: { permissions: WITH_LOGIN, ...this.#matrix(listing) },
      ...Object.fromEntries(jobs),
      report: this.#report(["matrix", ...jobs.map(([id]) => id)]),
    });
  }

  /** Each wave is planned once the one before is applied, so that whoever approves it sees real values. */
  apply(): object {
    const steps = this.#steps;
    const guards = Object.entries(GUARDS).map(([flag, description]) => {
      const input = flag.replace("-", "_");
      return { flag, description, input, variable: `STACKCTL_${input.toUpperCase()}` };
    });
    const flags = guards.map(({ flag, variable }) => `\${${variable}:+"--${flag}=$${variable}"}`).join(" ");
    const variables = Object.fromEntries(guards.map(({ variable, input }) => [variable, `inputs.${input}`]));
    const plan = steps.onStacks("Plan", "plan", `--out-dir "${OUT}" ${flags}`, variables);
    // The key that seals a rescue file is kept in the store.
    const seals = keepsReceipts(this.project);
    const apply = steps.onStacks("Apply", "apply", `--plans "${IN}" --allow-deferred ${flags}`, {
      ...variables,
      ...(seals && { STACKCTL_SEAL_RESCUE: "1" }),
    });
    const group = `stackctl-${this.project.name}-apply`;
    const environment = expression("matrix.environment");
    const jobs = this.#waves.flatMap((wave) => [
      [
        `plan_${wave}`,
        {
          ...this.#wave("plan", wave, wave > 1 ? [`apply_${wave - 1}`] : []),
          steps: [...this.#ready("plan"), plan, steps.upload(KEY)],
        },
      ],
      [
        `apply_${wave}`,
        {
          ...this.#wave("apply", wave, [`plan_${wave}`]),
          environment,
          concurrency: { group: `${group}-${environment}`, "cancel-in-progress": false },
          // GitHub's default would end an apply after six hours, also on a runner that allows more.
          "timeout-minutes": 24 * 60,
          steps: [
            steps.refuseOutdated(this.#branch),
            ...this.#ready("apply"),
            steps.download(KEY),
            { id: "apply", ...apply },
            ...(seals ? steps.keepRescue() : []),
          ],
        },
      ],
    ]);
    const inputs = Object.fromEntries(guards.map(({ input, description }) => [input, { description, type: "string" }]));
    const on = { push: { branches: [this.#branch] }, workflow_dispatch: { inputs } };
    const matrix = this.#matrix([
      ...this.#ready("read-all"),
      this.#list(keepsReceipts(this.project) ? "--pending" : "--all"),
    ]);
    // What is pending can be told only once the run before has ended. GitHub keeps the newest run that waits.
    return this.#workflow(
      "apply",
      on,
      { group, "cancel-in-progress": false },
      {
        matrix: { if: `github.ref == ${literal(`refs/heads/${this.#branch}`)}`, permissions: WITH_LOGIN, ...matrix },
        ...Object.fromEntries(jobs),
      },
    );
  }

  promote(): object {
    const steps = this.#steps;
    const options = this.project.environments.filter(({ promoted }) => promoted).map(({ name }) => name);
    const target = { description: "The environment to promote to", type: "choice", required: true, options };
    const token = expression("secrets.STACKCTL_PR_TOKEN || github.token");
    const promote = {
      "runs-on": this.#runner,
      permissions: { ...WITH_LOGIN, contents: "write", "pull-requests": "write" },
      steps: [
        ...steps.start({ ref: this.#branch, token }),
        ...steps.tools(),
        ...steps.login("read-all"),
        steps.run("Promote", `stackctl promote "$STACKCTL_TARGET" | tee "${SHELL_TEMP}-promotion.txt"`, {
          STACKCTL_TARGET: "inputs.target",
        }),
        {
          name: "Open a pull request",
          env: { TARGET: expression("inputs.target"), BASE: this.#branch, GH_TOKEN: token },
          run: OPEN_PULL_REQUEST,
        },
      ],
    };
    return this.#workflow("promote", { workflow_dispatch: { inputs: { target } } }, undefined, { promote });
  }

  /** A drift check uses applied outputs, so its waves wait for nothing. */
  drift(): object {
    const steps = this.#steps;
    const work = [...this.#ready("plan"), steps.onStacks("Look for drift", "drift", "--detailed-exitcode")];
    const on = { schedule: [{ cron: "17 3 * * *" }], workflow_dispatch: {} };
    return this.#workflow("drift", on, undefined, {
      matrix: this.#matrix([...steps.start(), this.#list("--all")]),
      ...Object.fromEntries(
        this.#waves.map((wave) => [`drift_${wave}`, { ...this.#wave("drift", wave, []), steps: work }]),
      ),
    });
  }

  get #runner(): string {
    return this.settings["runs-on"] ?? "ubuntu-latest";
  }

  #workflow(kind: Kind, on: object, concurrency: object | undefined, jobs: Readonly<Record<string, Job>>): object {
    const { name, dir } = this.project;
    const defaults = { run: { shell: "bash", "working-directory": dir } };
    return { name: `${name}: ${kind}`, on, permissions: { contents: "read" }, concurrency, defaults, jobs };
  }

  #ready(purpose: Purpose): WorkflowStep[] {
    return [...this.#steps.start(), ...this.#steps.tools(), ...this.#steps.login(purpose)];
  }

  #list(selection: string): WorkflowStep {
    const script = `stackctl matrix --github-output --max-waves ${this.#waves.length} ${selection}`;
    return { id: "matrix", ...this.#steps.run("List the jobs", script) };
  }

  #matrix(steps: readonly WorkflowStep[]): Job {
    const outputs = this.#waves.map((wave) => [`wave_${wave}`, expression(`steps.matrix.outputs.wave_${wave}`)]);
    return { "runs-on": this.#runner, outputs: Object.fromEntries(outputs), steps };
  }

  /** GitHub refuses an empty matrix, so an empty wave is skipped. Those after it are empty too. */
  #wave(verb: string, wave: number, after: readonly string[]): Job {
    const jobs = `needs.matrix.outputs.wave_${wave}`;
    return {
      name: `${verb} ${expression("matrix.name")}`,
      needs: ["matrix", ...after],
      if: `${jobs} != '[]'`,
      "runs-on": this.#runner,
      permissions: WITH_LOGIN,
      strategy: { "fail-fast": false, matrix: { include: expression(`fromJSON(${jobs})`) } },
    };
  }

  /** The one job that ends every pull request's run, and so the one to require. */
  #report(needs: readonly string[]): Job {
    const steps = this.#steps;
    const marker = `<!-- stackctl-project: ${this.project.name} -->`;
    const report = `stackctl report "${IN}" --matrix "${IN}/matrix.json" --footer "$FOOTER" --out "${SHELL_TEMP}/comment.md"
cat "${SHELL_TEMP}/comment.md" >> "$GITHUB_STEP_SUMMARY"`;
    const run = ["server_url", "repository"].map((key) => expression(`github.${key}`)).join("/");
    const footer = `[Plan](${run}/actions/runs/${expression("github.run_id")}) of ${expression("github.event.pull_request.head.sha")} ${marker}`;
    return {
      needs,
      // GitHub counts a required job that was skipped as passed.
      if: expression("always()"),
      "runs-on": this.#runner,
      permissions: { contents: "read", "pull-requests": "write" },
      env: { FOOTER: footer },
      steps: [
        ...steps.start(),
        steps.download("*"),
        { name: "Merge the results", run: report },
        {
          name: "Comment",
          // A fork's token can't write.
          if: expression("!cancelled() && github.event.pull_request.head.repo.full_name == github.repository"),
          uses: "actions/github-script@v8",
          env: { MARKER: marker },
          with: { script: COMMENT },
        },
        steps.run("Check that the workflows are up to date", "stackctl ci generate github --check"),
        {
          name: "Fail with any other job",
          if: "contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')",
          run: "exit 1",
        },
      ],
    };
  }
}

/** What a run that is started by hand may permit. */
const GUARDS = {
  "allow-destroy": "A stack that may lose resources, though it is protected",
  "allow-new": "A stack that may start with no state",
  acknowledge: "A stack whose killed apply has been checked",
  "skip-gate": "The reason to pass the promotion gate",
};

/** Without a report the comment still changes, so that an older plan is not taken for this commit's. */
const COMMENT = `const fs = require("node:fs");
const { RUNNER_TEMP, FOOTER, MARKER } = process.env;
const start = "<!-- stackctl-report -->";
const file = RUNNER_TEMP + "/stackctl/comment.md";
const body = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : start + "\\n## The plan did not run\\n\\n" + FOOTER;
const { issues } = github.rest;
const issue = { ...context.repo, issue_number: context.issue.number };
const comments = await github.paginate(issues.listComments, issue);
const ours = comments.find(
  (one) => one.user?.type === "Bot" && one.body.startsWith(start) && one.body.trimEnd().endsWith(MARKER),
);
if (ours) await issues.updateComment({ ...context.repo, comment_id: ours.id, body });
else await issues.createComment({ ...issue, body });`;

/** Indented, the release's values are code to Markdown. */
const OPEN_PULL_REQUEST = `file="live/$TARGET/env.yaml"
if git diff --quiet -- "$file"; then
  echo "There is nothing to promote."
  exit 0
fi
branch="stackctl/promote-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
git switch --create "$branch"
git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \\
  commit --message "Promote to $TARGET" -- "$file"
git push origin "$branch"
sed 's/^/    /' "${SHELL_TEMP}-promotion.txt" |
  gh pr create --base "$BASE" --head "$branch" --title "Promote to $TARGET" --body-file -`;
