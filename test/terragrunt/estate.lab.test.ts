import { randomBytes } from "node:crypto";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { filesHolding, project, resourceChanges } from "../support/cli.ts";
import { labEnv, tempDir } from "../support/lab.ts";
import { moto } from "../support/moto.ts";
import { INCLUDE } from "./support.ts";

function repository(files, env = labEnv()) {
  const repo = project({ ".gitignore": ".terragrunt-*\n*.log\n", ...files }, env);
  repo.commit();
  const terragrunt = (dir, words) =>
    execa("terragrunt", words.split(" "), {
      cwd: join(repo.root, dir),
      env: { ...env, TG_NON_INTERACTIVE: "true" },
      extendEnv: false,
    });
  return { ...repo, terragrunt };
}

test("Terragrunt and stackctl take turns on one estate", async () => {
  const { env, endpoint } = await moto();
  const name = `tg-${randomBytes(4).toString("hex")}`;
  const repo = repository(
    {
      "root.hcl": `remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }
  config = {
    bucket         = "${name}-\${get_aws_account_id()}"
    key            = "\${path_relative_to_include()}/tofu.tfstate"
    region         = "us-east-1"
    dynamodb_table = "${name}"
    endpoints      = { s3 = "${endpoint}", dynamodb = "${endpoint}" }
    use_path_style = true
    skip_bucket_enforced_tls = true
    skip_bucket_root_access  = true
  }
}
terraform_version_constraint = ">= 1.6"
inputs = { tags = { team = get_env("TEAM"), note = "a<b" }, cidr = "from inputs", undeclared = true }
`,
      "modules/net/main.tf": `variable "cidr" { type = string }
variable "tags" {}
resource "terraform_data" "this" { input = [var.cidr, var.tags, filesha256("logo.bin")] }
output "id" { value = terraform_data.this.id }
output "cidr" { value = var.cidr }
`,
      "live/.net/terragrunt.hcl": `${INCLUDE}terraform { source = "../../modules//net" }\n`,
      "live/.net/terraform.tfvars": 'cidr = "10.0.0.0/16"\n',
      "live/.net/logo.bin": Buffer.from([0xff, 0, 0xfe]),
      "live/.net/extra.tf": 'resource "terraform_data" "extra" {}\n',
      "live/terragrunt.stack.hcl":
        'unit "app" {\n  source = "../catalog/app"\n  path = "app"\n  values = { size = "small" }\n}\n',
      "catalog/app/main.tf": `variable "url" { type = string }
resource "terraform_data" "this" { input = var.url }
output "url" { value = var.url }
`,
      "catalog/app/terragrunt.hcl": `${INCLUDE}dependency "net" {
  config_path  = "../../.net"
  mock_outputs = { id = "mock", cidr = "mock" }
}
inputs = { url = "\${dependency.net.outputs.id}/\${dependency.net.outputs.cidr}/\${values.size}" }
`,
    },
    { ...env, TEAM: "core" },
  );
  const [net, app] = ["live/.net", "live/.terragrunt-stack/app"];
  const clean = { [net]: "unchanged", [app]: "unchanged" };

  const first = await repo.ok("run-all plan");
  expect(first.statuses).toEqual({ [net]: "planned", [app]: "planned" });
  expect(first.text).not.toContain("mock");
  expect(repo.exists("live/.terragrunt-stack")).toBe(false);

  await repo.terragrunt("live", "run --all --backend-bootstrap -- apply");
  expect((await repo.ok("run-all plan --detailed-exitcode")).statuses).toEqual(clean);

  repo.edit("live/.net/terraform.tfvars", "10.0.", "10.1.");
  const applied = await repo.ok("run-all apply --yes");
  expect([net, app].map((id) => resourceChanges(applied.stack(id)))).toEqual([
    ["update terraform_data.this"],
    ["update terraform_data.this"],
  ]);
  await repo.terragrunt("live", "run --all -- plan -detailed-exitcode");

  repo.edit("live/terragrunt.stack.hcl", "small", "large");
  await repo.terragrunt("live", "run --all --filter ./.terragrunt-stack/app -- apply");
  const again = await repo.ok("run-all apply --yes");
  expect([again.statuses, again.codes]).toEqual([clean, []]);
  expect((await repo.outputs(app))[app].url).toMatch(/\/10\.1\.0\.0\/16\/large$/);
  expect(repo.git("status", "--porcelain").split("\n")).toEqual([
    " M live/.net/terraform.tfvars",
    " M live/terragrunt.stack.hcl",
  ]);
});

test("a secret from sops is no change to an estate that Terragrunt applied, and is never shown or saved", async () => {
  const env = labEnv({ SOPS_AGE_KEY_FILE: join(tempDir(), "key") });
  const repo = repository(
    {
      "app/secrets.yaml": "password: correct-horse\n",
      "app/main.tf": `variable "password" { type = string }
resource "terraform_data" "this" { input = "admin:\${var.password}" }
`,
      "app/terragrunt.hcl": 'inputs = yamldecode(sops_decrypt_file("secrets.yaml"))\n',
    },
    env,
  );
  const { stderr } = await execa("age-keygen", ["-o", env.SOPS_AGE_KEY_FILE], { env, extendEnv: false });
  const encrypt = ["--encrypt", "--in-place", "--age", /age1\w+/.exec(stderr)[0], join(repo.root, "app/secrets.yaml")];
  await execa("sops", encrypt, { env, extendEnv: false });
  await repo.terragrunt("app", "apply -auto-approve");
  expect((await repo.ok("run-all plan")).statuses).toEqual({ app: "unchanged" });

  repo.edit("app/main.tf", "admin:", "root:");
  const approval = tempDir();
  const plan = await repo.run(["run-all", "plan", "--out-dir", approval]);
  expect(plan.all).toContain('"root:(secret)"');
  const applied = await repo.ok(["run-all", "apply", "--plans", approval]);
  expect(plan.all + applied.text + (await repo.run("render app")).all).not.toContain("correct-horse");
  for (const dir of [approval, ".stackctl", "stackctl.state"])
    expect(filesHolding(resolve(repo.root, dir), "correct-horse")).toEqual([]);
});

const hook = (type, name, commands, script, more = "") =>
  `  ${type}_hook "${name}" {\n    commands = ${JSON.stringify(commands)}\n    execute = ["sh", "-c", ${JSON.stringify(script)}]\n    ${more}\n  }\n`;
const says = (text) => `echo "$TG_CTX_HOOK_NAME $TG_CTX_COMMAND ${text}" >> \${get_repo_root()}/hooks.log`;

test("hooks run in Terragrunt's order and folders, and state with no backend is shared too", async () => {
  const here = "$(ls *.tf terragrunt.hcl 2>/dev/null | head -1)";
  const hooks = [
    hook("after", "read", ["terragrunt-read-config"], `echo 'size = "from a hook"' > hook.auto.tfvars; ${says(here)}`),
    hook("before", "init", ["init"], says(here)),
    hook("after", "initialised", ["init"], says("")),
    hook("before", "build", ["plan", "apply"], `./build.sh && ${says("$TF_VAR_undeclared")}`),
    hook("before", "off", ["apply"], says(""), "if = false"),
    hook("after", "output", ["apply"], says("$(tofu output -raw built)")),
    hook("after", "elsewhere", ["apply"], says("$(basename $PWD)"), "working_dir = get_terragrunt_dir()"),
    hook("error", "never", ["apply"], says(""), 'on_errors = [".*"]'),
  ];
  const repo = repository({
    ".gitignore": ".terragrunt-*\n*.log\nhook.auto.tfvars\n",
    "module/main.tf": `variable "size" { type = string }
resource "terraform_data" "this" { input = "\${trimspace(file("built.txt"))} \${var.size}" }
output "built" { value = terraform_data.this.output }
`,
    "app/build.sh": "#!/bin/sh\necho built > built.txt\n",
    "app/terragrunt.hcl": `terraform {\n  source = "../module"\n${hooks.join("")}}\ninputs = { size = "input", undeclared = ["a"] }\n`,
  });

  await repo.ok("apply --yes", { cwd: "app" });
  const ours = repo.read("hooks.log");
  expect(ours).toContain("output apply built from a hook\n");
  expect(repo.git("status", "--porcelain")).toBe("");

  repo.write({ "hooks.log": "" });
  expect((await repo.terragrunt("app", "apply -auto-approve")).stdout).toContain("0 added, 0 changed, 0 destroyed");
  expect(repo.read("hooks.log")).toBe(ours);
});

test("errors are retried or ignored by their rules, and a unit that fails stops only its dependents", async () => {
  const failing = (script, rules, more = "") => `terraform {
  source = "../module"
${hook("before", "try", ["plan"], script)}${more}}
errors {
  ${rules}
}
`;
  const repo = repository({
    "module/main.tf": 'resource "terraform_data" "this" {}\n',
    "retried/terragrunt.hcl": failing(
      "test -e ${get_repo_root()}/tried.log || { touch ${get_repo_root()}/tried.log; echo 'connection reset' >&2; exit 1; }",
      'retry "net" {\n retryable_errors = [".*connection reset.*"]\n max_attempts = 2\n sleep_interval_sec = 0\n}',
      hook("error", "told", ["plan"], says(""), 'on_errors = ["reset"]') +
        hook("after", "always", ["plan"], says(""), "run_on_error = true"),
    ),
    "ignored/terragrunt.hcl": failing(
      "echo harmless >&2; exit 1",
      'ignore "known" {\n ignorable_errors = ["harmless"]\n message = "it is known"\n signals = { alert = true }\n}',
    ),
    "late/terragrunt.hcl": `${failing("echo 'a = 2' > late.auto.tfvars", "")}inputs = { a = 1 }\n`,
    "old/terragrunt.hcl": 'terraform { source = "../module" }\nterraform_version_constraint = "< 1.0"\n',
    "broken/terragrunt.hcl": "skip = true\n",
    "after/terragrunt.hcl": 'terraform { source = "../module" }\ndependencies { paths = ["../broken"] }\n',
  });
  const plan = await repo.json("run-all plan");
  expect(plan.statuses).toEqual({
    retried: "planned",
    ignored: "deferred",
    late: "failed",
    old: "failed",
    broken: "failed",
    after: "skipped",
  });
  expect(repo.read("hooks.log")).toBe("always plan \ntold plan \nalways plan \n");
  expect(plan.stack("ignored").reason).toContain("it is known");
  expect(JSON.parse(repo.read("ignored/error-signals.json"))).toEqual({ alert: true });
  expect(plan.codes).toEqual(expect.arrayContaining(["unsupported-unit", "wrong-version", "invalid-unit"]));
});
