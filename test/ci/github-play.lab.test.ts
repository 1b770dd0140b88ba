import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { s3Root } from "../support/chain.ts";
import { project } from "../support/cli.ts";
import { tempDir } from "../support/lab.ts";
import { moto } from "../support/moto.ts";
import { GithubRunner, type JobRun } from "./github-runner.ts";
import { ACCOUNTS, shopFiles, withStackctl } from "./support.ts";

const DIR = "my infra";
const READER = "arn:aws:iam::999999999999:role/ci-reader";
const workflow = (kind: string) => `.github/workflows/stackctl-shop-${kind}.yml`;
const role = (name: keyof typeof ACCOUNTS, which: string) => `arn:aws:iam::${ACCOUNTS[name]}:role/${which}`;

function expectJobs(runs: JobRun[], expected: string[]) {
  const names = runs.map(({ name, result }) => (result === "success" ? name : `${name} failed`));
  expect(names, runs.map(({ name, log }) => `== ${name}\n${log}`).join("\n")).toEqual(expected);
}

test("the workflows plan, apply, promote and apply in prod, and end where one run-all apply does", async () => {
  const { env } = await moto();
  const opened = join(tempDir(), "pull-request");
  const runnerEnv = withStackctl(env, { gh: `#!/bin/sh\n{ echo "$@"; cat; } > '${opened}'\n` });
  const repo = project({ "README.md": "shop\n" }, env);
  const here = { cwd: DIR };
  const origin = tempDir();
  repo.commit();
  repo.git("clone", "-q", "--bare", ".", origin);
  repo.git("remote", "add", "origin", origin);
  const vars: Record<string, string> = {};
  const github = new GithubRunner(origin, runnerEnv, vars);

  // A pull request brings the whole project. Its branch's name is a command, were it ever pasted into a script.
  const branch = "x$(exit${IFS}9);false";
  repo.git("switch", "-q", "-c", branch);
  repo.write(shopFiles(s3Root().bucket, `${DIR}/`));
  await repo.ok("ci generate github", here);
  repo.commit();
  repo.git("push", "-q", "origin", branch);
  github.comments.push({
    id: 0,
    user: { type: "User" },
    body: "<!-- stackctl-report --> <!-- stackctl-project: shop -->",
  });
  const planned = await github.run(workflow("plan"), { branch, pullRequest: true });
  expectJobs(planned, ["matrix", "plan shared", "plan dev", "plan prod", "report"]);
  expect(planned.map((job) => job.role)).toEqual([
    // No one role can read all environments yet, and the first job goes on without.
    "",
    role("shared", "read-only"),
    role("dev", "read-only"),
    role("prod", "read-only"),
    undefined,
  ]);
  expect(github.comments).toHaveLength(2);
  expect(github.comments[1]?.body).toMatch(/^<!-- stackctl-report -->\n/);
  expect(github.comments[1]?.body).toContain("dev.shop.example");
  expect(github.comments[1]?.body).toContain("the promotion gate stops prod/app");

  // The plan that was split over three machines is the plan of one.
  const whole = tempDir();
  await repo.ok(["plan", "--out-dir", whole], here);
  const ofTheJob = ["created", "salt", "digest", "root"];
  const approval = (dir = "", id = "") =>
    JSON.parse(readFileSync(join(dir, `${id}.approval.json`), "utf8"), (key, value) =>
      ofTheJob.includes(key) ? undefined : value,
    );
  for (const [key, id] of Object.entries({ "1-1": "shared/dns", "2-1": "dev/app", "3-1": "prod/app" })) {
    expect(approval(github.artefacts.get(`stackctl-${key}`), `plans/${id}`)).toEqual(approval(whole, id));
  }

  // The merge applies in order, up to the gate.
  vars.STACKCTL_PLAN_ROLE = READER;
  repo.git("push", "-q", "origin", `${branch}:main`);
  const merged = await github.run(workflow("apply"), { branch: "main" });
  const upToProd = ["matrix", "plan shared", "apply shared", "plan dev", "apply dev", "plan prod"];
  expectJobs(merged, [...upToProd, "apply prod failed"]);
  expect(merged.at(-1)?.log).toContain("error[gate]");
  expect(merged.map(({ environment, role }) => [environment, role])).toEqual([
    [undefined, READER],
    ...(["shared", "dev", "prod"] as const).flatMap((name) => [
      [undefined, READER],
      [name, role(name, "deploy")],
    ]),
  ]);

  // A promotion is a pull request, and its merge applies only prod.
  expectJobs(await github.run(workflow("promote"), { branch: "main", inputs: { target: "prod" } }), ["promote"]);
  const pullRequest = readFileSync(opened, "utf8");
  expect(pullRequest).toMatch(/^pr create --base main --head \S+ --title Promote to prod .*\n {4}[\s\S]*shop:2/);
  repo.git("pull", "-q", "--ff-only", "origin", pullRequest.split(" ")[5] ?? "");
  expect(repo.git("diff", "--name-only", "HEAD~")).toBe(`${DIR}/live/prod/env.yaml`);
  repo.git("push", "-q", "origin", "HEAD:main");
  expectJobs(await github.run(workflow("apply"), { branch: "main" }), ["matrix", "plan prod", "apply prod"]);

  const single = project(shopFiles(s3Root().bucket), env);
  single.write({ "live/prod/env.yaml": repo.read(`${DIR}/live/prod/env.yaml`) });
  await single.ok("run-all apply --yes --skip-gate reference");
  const outputs = JSON.parse((await repo.run("output --json", here)).stdout);
  expect(outputs).toEqual(await single.outputs());
  expect(outputs["prod/app"].running).toEqual({
    host: "prod.shop.example",
    image: "shop:2",
    zone: "zone of shop.example",
  });

  // With nothing pending or affected there is no job, and the same comment says so.
  expectJobs(await github.run(workflow("apply"), { branch: "main" }), ["matrix"]);
  repo.write({ "README.md": "the shop\n" });
  repo.commit();
  repo.git("push", "-q", "origin", branch);
  expectJobs(await github.run(workflow("plan"), { branch, pullRequest: true }), ["matrix", "report"]);
  expect(github.comments).toHaveLength(2);
  expect(github.comments[1]?.body).not.toContain("dev/app");
  expectJobs(await github.run(workflow("apply"), { branch }), []);

  expectJobs(await github.run(workflow("drift"), { branch: "main" }), [
    "matrix",
    "drift shared",
    "drift dev",
    "drift prod",
  ]);
}, 900_000);

test("a graph that outgrows the committed workflows fails the pull request, and the comment says why", async () => {
  const { env } = await moto();
  const repo = project(shopFiles("unused"), env);
  await repo.ok("ci generate github");
  repo.commit();
  repo.git("switch", "-q", "-c", "deeper");
  const after = (id: string) => `stacks:\n  dns: {source: modules/dns, depends_on: [${id}]}\n`;
  repo.write({ "live/a/env.yaml": after("shared/dns"), "live/b/env.yaml": after("a/dns") });
  repo.write({
    "live/c/env.yaml": after("b/dns"),
    "live/d/env.yaml": after("c/dns"),
    "live/e/env.yaml": after("d/dns"),
  });
  repo.commit();

  const github = new GithubRunner(repo.root, withStackctl(env));
  const runs = await github.run(".github/workflows/stackctl-plan.yml", { branch: "deeper", pullRequest: true });
  expectJobs(runs, ["matrix failed", "report failed"]);
  expect(github.comments[0]?.body).toContain("these stacks need 5 waves, and there is room for 4");
});
