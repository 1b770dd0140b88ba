import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../src/host/hashing.ts";
import { filesHolding, project } from "../support/cli.ts";
import { labEnv } from "../support/lab.ts";

const FILES = {
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": `vars: {mode: quiet}
stacks:
  app:
    source: module
    inputs: {command: "true", name: web, token: '\${getenv("API_TOKEN")}', pin: 4711-4711, dir: '\${project.dir}'}
    env_vars:
      MODE: \${vars.mode}
      JOB: \${getenv("JOB")}
      KEY: \${secret(getenv("API_TOKEN"))}
      LITERAL: \${secret("hunter2")}
    generate: {note.txt: 'from \${project.dir}'}
    hooks:
      after_apply: [[touch, '\${project.dir}/applied']]
    timeout: 10m
`,
  "module/main.tf": `variable "command" {}
variable "name" {}
variable "token" {}
variable "pin" { sensitive = true }
variable "dir" {}
resource "terraform_data" "first" { input = "\${var.dir}/files" }
resource "terraform_data" "this" {
  input = "\${var.name}-\${terraform_data.first.id}"
  provisioner "local-exec" {
    command     = var.command
    environment = { TOKEN = var.token, PIN = var.pin }
  }
}
`,
};
const ENV = "live/dev/env.yaml";

test("an approval binds what steers the apply, and what rightly differs between jobs by its expression", async () => {
  const planner = project(FILES, labEnv({ API_TOKEN: "token-of-the-plan", JOB: "1" }));
  await planner.ok("plan --out-dir plans");
  const plans = join(planner.root, "plans");
  for (const secret of ["token-of-the-plan", "hunter2", "4711-4711"]) {
    const { salt } = JSON.parse(planner.read("plans/dev/app.approval.json"));
    for (const form of [secret, sha256(`${salt}"${secret}"`)]) expect(filesHolding(plans, form)).toEqual([]);
  }

  const shop = project(FILES, labEnv({ API_TOKEN: "token-of-the-apply", JOB: "2" }));
  async function refused(...edits: [string, string][]) {
    for (const [from, to] of edits) shop.edit(ENV, from, to);
    const { diagnostics, statuses } = await shop.json(["apply", "--plans", plans]);
    shop.write(FILES);
    expect([statuses, shop.exists("ran"), shop.exists("applied")]).toEqual([{ "dev/app": "failed" }, false, false]);
    return diagnostics.map(({ message }: { message: string }) => message).join("\n");
  }

  const hooks = ["before_plan", "before_apply", "on_error"].map((name) => `      ${name}: [[touch, ran]]\n`).join("");
  const settings = await refused(
    ["    hooks:\n", `    hooks:\n${hooks}`],
    ["      after_apply: [[touch, '${project.dir}/applied']]\n", ""],
    ["mode: quiet", "mode: loud"],
    ['getenv("JOB")', 'getenv("HOME")'],
    ["hunter2", "hunter3"],
    ["from ${", "to ${"],
    ["timeout: 10m", "policy: rules\n    tofu: {binary: terraform}\n    aws: {region: eu-west-1}"],
  );
  const names = ["hooks.before_plan", "hooks.before_apply", "hooks.on_error", "hooks.after_apply", "env_vars.MODE"];
  names.push("env_vars.JOB", "env_vars.LITERAL", 'generate["note.txt"]', "policy", "tofu.binary", "aws.region");
  for (const name of names) expect(settings).toContain(name);

  const inputs = await refused(['command: "true"', `command: touch ${shop.root}/ran`], ["name: web", "name: db"]);
  expect(inputs).toContain("the input command has changed");
  expect(inputs).toContain("the input name has changed");

  shop.edit(ENV, "timeout: 10m", "timeout: 20m");
  shop.edit(ENV, "    hooks:\n", "    hooks:\n      before_destroy: [[touch, ran]]\n");
  expect((await shop.ok(["apply", "--plans", plans, "--", "-parallelism=2"])).statuses).toEqual({
    "dev/app": "applied",
  });
  expect(shop.exists("applied")).toBe(true);
});

test("a hook that uses an output is bound by its expression while that is unknown, and else by its value", async () => {
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    [ENV]: `stacks:
  db: {source: db}
  app: {source: app, hooks: {before_apply: [[touch, '\${outputs.db.id}']]}}
`,
    "db/main.tf": 'resource "terraform_data" "this" {}\noutput "id" { value = terraform_data.this.id }\n',
    "app/main.tf": 'resource "terraform_data" "this" {}\n',
  });
  await shop.ok("plan --out-dir plans");
  shop.edit(ENV, "[[touch,", "[[mkdir,");
  const edited = await shop.json("apply --plans plans --allow-deferred");
  expect([edited.statuses, edited.codes]).toEqual([{ "dev/db": "applied", "dev/app": "failed" }, ["beyond-approval"]]);
  shop.edit(ENV, "[[mkdir,", "[[touch,");
  await shop.ok("apply dev/app --plans plans --allow-deferred");

  await shop.ok("plan dev/app --out-dir later");
  await shop.ok("apply dev/db --yes -- -replace=terraform_data.this");
  expect((await shop.json("apply --plans later")).diagnostics).toMatchObject([
    { message: "hooks.before_apply of dev/app has changed since its plan was approved", line: 3 },
  ]);
});

test("a Terraform action is a change: it is listed, and held to its approved arguments", async () => {
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    [ENV]: `stacks:\n  app: {source: module, tofu: {binary: terraform}, inputs: {file: '\${getenv("FILE")}'}}\n`,
    "module/main.tf": `variable "file" {}
action "local_command" "notify" {
  config {
    command   = "touch"
    arguments = [var.file]
  }
}
resource "terraform_data" "this" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.notify]
    }
  }
}
`,
  });
  const touching = (name: string) => ({ env: { FILE: join(shop.root, name) } });
  const { stdout } = await shop.run("plan --out-dir plans", touching("approved"));
  expect(stdout).toContain("1 to create, 1 to invoke");
  const refused = await shop.json("apply --plans plans", touching("other"));
  expect(refused.diagnostics[0].message).toContain(
    "action.local_command.notify (after_create of terraform_data.this): arguments[0] was approved as",
  );
  await shop.ok("apply --plans plans", touching("approved"));
  expect([shop.exists("approved"), shop.exists("other")]).toEqual([true, false]);
});
