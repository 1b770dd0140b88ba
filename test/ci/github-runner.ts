import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { STS } from "@aws-sdk/client-sts";
import { execa } from "execa";
import picomatch from "picomatch";
import { parse } from "yaml";
import { tempDir } from "../support/lab.ts";

export interface JobRun {
  id: string;
  name: string;
  result: "success" | "failure";
  environment?: string;
  /** What it logged in as. */
  role?: string;
  outputs: Record<string, string>;
  log: string;
}

export interface Trigger {
  /** The branch to check out, which is a pull request's own. */
  branch: string;
  pullRequest?: boolean;
  inputs?: Record<string, string>;
  /** Set where an earlier run, of this commit, is run again. */
  again?: { attempt: number; sha: string };
}

/**
 * Plays GitHub Actions. `run:` steps and scripts really run, each job in a new clone with a new home.
 * Jobs share the repository, the artefacts and whatever `env` points at. Actions are stood in for.
 */
export class GithubRunner {
  comments: { id: number; body: string; user: { type: string } }[] = [];
  /** The last run's, each a folder. */
  artefacts = new Map<string, string>();
  #runs = 0;

  constructor(
    private readonly origin: string,
    private readonly env: Record<string, string>,
    private readonly vars: Record<string, string> = {},
    /** Where a job that may ask for an OIDC token does so. */
    private readonly tokenEndpoint?: string,
  ) {}

  async run(file: string, trigger: Trigger): Promise<JobRun[]> {
    const workflow = parse((await execa("git", ["show", `${trigger.branch}:${file}`], { cwd: this.origin })).stdout);
    const head = { sha: "abc123", repo: { full_name: "acme/shop" } };
    const github = {
      ref: `refs/heads/${trigger.branch}`,
      repository: "acme/shop",
      server_url: "https://github.example",
      run_id: ++this.#runs,
      run_attempt: trigger.again?.attempt ?? 1,
      token: "token",
      event: { number: 7, pull_request: { head } },
    };
    this.artefacts = new Map();
    const ended: Record<string, { result: string; outputs: Record<string, string> }> = {};
    const runs: JobRun[] = [];
    for (const [id, job] of Object.entries<any>(workflow.jobs)) {
      const needs = Object.fromEntries((job.needs ?? []).map((name: string) => [name, ended[name]]));
      const context = { github, needs, vars: this.vars, secrets: {}, inputs: trigger.inputs ?? {} };
      const succeeded = Object.values<any>(needs).every(({ result }) => result === "success");
      ended[id] = { result: "skipped", outputs: {} };
      if (!holds(job.if, succeeded, context)) continue;
      const entries = job.strategy ? evaluate(unwrap(job.strategy.matrix.include), context) : [{}];
      if (entries.length < 1 || entries.length > 256) throw new Error(`GitHub refuses a matrix of ${entries.length}`);
      const own: JobRun[] = [];
      for (const matrix of entries) own.push(await this.#job(id, job, workflow, { ...context, matrix }, trigger));
      const result = own.every((one) => one.result === "success") ? "success" : "failure";
      ended[id] = { result, outputs: own[0]?.outputs ?? {} };
      runs.push(...own);
    }
    return runs;
  }

  async #job(id: string, job: any, workflow: any, outer: any, trigger: Trigger): Promise<JobRun> {
    const [workspace, temp] = [tempDir(), tempDir()];
    const context = { ...outer, runner: { temp }, steps: {} };
    for (const step of job.steps) if (step.id) context.steps[step.id] = { outcome: "skipped", outputs: {} };
    const name = fill(job.name ?? id, context);
    const run: JobRun = { id, name, result: "success", outputs: {}, log: "" };
    if (job.environment) run.environment = fill(job.environment, context);
    // A job has no credentials until it logs in.
    const { AWS_ACCESS_KEY_ID: _id, AWS_SECRET_ACCESS_KEY: _key, ...anonymous } = this.env;
    const env: Record<string, string> = {
      ...anonymous,
      HOME: tempDir(),
      CI: "true",
      GITHUB_ACTIONS: "true",
      GITHUB_WORKSPACE: workspace,
      GITHUB_BASE_REF: trigger.pullRequest ? "main" : "",
      GITHUB_RUN_ID: `${context.github.run_id}`,
      GITHUB_RUN_ATTEMPT: "1",
      GITHUB_STEP_SUMMARY: join(temp, "summary"),
      GITHUB_OUTPUT: join(temp, "output"),
      RUNNER_TEMP: temp,
      ...fillAll(job.env, context),
    };

    if (this.tokenEndpoint && job.permissions?.["id-token"] === "write") {
      env.ACTIONS_ID_TOKEN_REQUEST_URL = `${this.tokenEndpoint}?api-version=2.0`;
      env.ACTIONS_ID_TOKEN_REQUEST_TOKEN = "the-job-own-bearer";
    }

    for (const step of job.steps) {
      if (!holds(step.if, run.result === "success", context)) continue;
      const stepEnv = { ...env, ...fillAll(step.env, context) };
      if (step.uses) {
        const inputs = fillAll(step.with, context);
        if (step.uses.startsWith("aws-actions/")) {
          if (job.permissions?.["id-token"] !== "write") throw new Error(`${id} may not ask for a token`);
          run.role = inputs["role-to-assume"];
          if (run.role || !step["continue-on-error"]) Object.assign(env, await this.#login(inputs));
        } else {
          await this.#action(step.uses.split("@")[0], inputs, stepEnv, trigger).catch((thrown) => {
            if (!step.uses.startsWith("actions/github-script")) throw thrown;
            Object.assign(run, { result: "failure", log: `${run.log}${thrown.message}\n` });
          });
        }
        continue;
      }
      writeFileSync(join(temp, "output"), "");
      writeFileSync(join(temp, "step.sh"), fill(step.run, context));
      const cwd = join(workspace, step["working-directory"] ?? workflow.defaults.run["working-directory"]);
      const options = { cwd, env: stepEnv, extendEnv: false, reject: false, all: true, stdin: "ignore" } as const;
      const done = await execa("bash", ["--noprofile", "--norc", "-eo", "pipefail", join(temp, "step.sh")], options);
      run.log += `${done.all}\n`;
      if (done.failed) run.result = "failure";
      const lines = readFileSync(join(temp, "output"), "utf8").matchAll(/^(\w+)=(.*)$/gm);
      const outputs = Object.fromEntries([...lines].map((line) => line.slice(1)));
      if (step.id) context.steps[step.id] = { outputs, outcome: done.failed ? "failure" : "success" };
    }
    return { ...run, outputs: fillAll(job.outputs, context) };
  }

  async #login(inputs: Record<string, string>) {
    const credentials = { accessKeyId: "none", secretAccessKey: "none" };
    const sts = new STS({ endpoint: this.env.AWS_ENDPOINT_URL, region: inputs["aws-region"], credentials });
    const request = { RoleArn: inputs["role-to-assume"], RoleSessionName: "GitHubActions", WebIdentityToken: "token" };
    const { Credentials: keys } = await sts.assumeRoleWithWebIdentity(request);
    return {
      AWS_ACCESS_KEY_ID: keys?.AccessKeyId,
      AWS_SECRET_ACCESS_KEY: keys?.SecretAccessKey,
      AWS_SESSION_TOKEN: keys?.SessionToken,
      AWS_REGION: inputs["aws-region"],
    };
  }

  async #action(action: string, inputs: any, env: any, trigger: Trigger): Promise<void> {
    if (action === "actions/checkout") {
      const git = (...args: string[]) => execa("git", args, { cwd: env.GITHUB_WORKSPACE, env, extendEnv: false });
      await git("clone", "-q", `--branch=${inputs.ref ?? trigger.branch}`, this.origin, ".");
      await git("remote", "set-head", "origin", "--delete");
      if (trigger.pullRequest) await git("checkout", "-q", "--detach");
    } else if (action === "actions/upload-artifact") {
      if (/[/:"<>|*?\\]/.test(inputs.name)) throw new Error(`GitHub refuses the name ${inputs.name}`);
      if (!existsSync(inputs.path)) return;
      const kept = tempDir();
      cpSync(inputs.path, kept, { recursive: true });
      this.artefacts.set(inputs.name, kept);
    } else if (action === "actions/download-artifact") {
      for (const [name, kept] of this.artefacts) {
        if (!picomatch.isMatch(name, inputs.pattern)) continue;
        mkdirSync(inputs.path, { recursive: true });
        cpSync(kept, inputs.path, { recursive: true });
      }
    } else if (action === "actions/github-script") {
      await this.#script(inputs.script, env, trigger);
    } else if (!action.includes("/setup-")) throw new Error(`nothing stands in for ${action}`);
  }

  async #script(script: string, env: object, trigger: Trigger): Promise<void> {
    const issues = {
      listComments: async () => this.comments,
      createComment: async ({ body }: any) =>
        this.comments.push({ id: this.comments.length, body, user: { type: "Bot" } }),
      updateComment: async ({ comment_id, body }: any) => Object.assign(this.comments[comment_id] ?? {}, { body }),
    };
    const getBranch = async ({ branch }: any) => ({
      data: { commit: { sha: (await execa("git", ["rev-parse", branch], { cwd: this.origin })).stdout } },
    });
    const github = { rest: { issues, repos: { getBranch } }, paginate: (list: () => unknown) => list() };
    const context = { repo: { owner: "acme", repo: "shop" }, issue: { number: 7 }, sha: trigger.again?.sha };
    const body = new Function("require", "process", "github", "context", `return (async () => {${script}})()`);
    await body(createRequire(import.meta.url), { env }, github, context);
  }
}

const unwrap = (text: string) => text.replace(/^\$\{\{(.*)\}\}$/, "$1");

/** The expressions in use mean the same in JavaScript, once what is absent reads as empty. */
function evaluate(expression: string, context: any): any {
  const functions = {
    fromJSON: JSON.parse,
    join: (items: string[], separator: string) => items.join(separator),
    contains: (items: string[], item: string) => items.includes(item),
    always: () => true,
    cancelled: () => false,
    results: Object.values<any>(context.needs).map(({ result }) => result),
  };
  const scope = { ...context, ...functions };
  const code = expression.replaceAll("needs.*.result", "results");
  return new Function(...Object.keys(scope), `return ${code}`)(...Object.values(scope)) ?? "";
}

/** Without a status function, a condition also needs all before it to have succeeded. */
function holds(condition: string | undefined, succeeded: boolean, context: any): boolean {
  if (!succeeded && !/always|cancelled\(/.test(condition ?? "")) return false;
  return condition === undefined || Boolean(evaluate(unwrap(condition), context));
}

function fill(text: unknown, context: any): string {
  return String(text).replace(/\$\{\{(.*?)\}\}/g, (_, expression) => evaluate(expression, context));
}

function fillAll(map: object | undefined, context: any): Record<string, string> {
  return Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [key, fill(value, context)]));
}
