import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";
import { moto } from "../support/moto.ts";
import { INCLUDE } from "./support.ts";

const MODULES = {
  "modules/net/main.tf": `variable "cidr" { type = string }
variable "tags" { default = {} }
resource "terraform_data" "this" { input = [var.cidr, var.tags] }
output "id" { value = terraform_data.this.id }
output "cidr" { value = var.cidr }
`,
  "modules/app/main.tf": `variable "url" { type = string }
variable "size" { type = string }
variable "options" {
  type    = any
  default = null
}
resource "terraform_data" "this" { input = [var.url, var.size, var.options] }
output "size" { value = var.size }
`,
};

/** A repository that Terragrunt has applied from the folder `live`, with its state on moto. */
async function applied(live, files) {
  const { env, endpoint } = await moto();
  const prefix = `tg-${randomBytes(4).toString("hex")}`;
  const remoteState = (bucket, lock) => `remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket = "${prefix}-${bucket}"
    key    = "\${path_relative_to_include()}/tofu.tfstate"
    region = "us-east-1"
    ${lock.replace("PREFIX", prefix)}
    endpoints      = { s3 = "${endpoint}", dynamodb = "${endpoint}" }
    use_path_style = true
    skip_bucket_enforced_tls = true
    skip_bucket_root_access  = true
  }
}
`;
  const repo = project({ ".gitignore": ".terragrunt-*\n", ...files(remoteState) }, { ...env, TEAM: "core" });
  repo.commit();
  const terragrunt = async (dir, words) => {
    const options = { cwd: join(repo.root, dir), env: { ...repo.env, TG_NON_INTERACTIVE: "true" }, extendEnv: false };
    return (await execa("terragrunt", words.split(" "), options)).stdout;
  };
  await terragrunt(live, "run --all --backend-bootstrap --parallelism 1 -- apply");
  return { ...repo, terragrunt };
}

async function expectNoChanges(repo, ids, options = {}) {
  const plan = await repo.ok("run-all plan --detailed-exitcode", options);
  expect(plan.statuses).toEqual(Object.fromEntries(ids.map((id) => [id, "unchanged"])));
}

test("a flat repository keeps its state and its lock table", async () => {
  const repo = await applied(".", (remoteState) => ({
    ...MODULES,
    "root.hcl": `${remoteState("flat", 'dynamodb_table = "PREFIX-locks"')}inputs = { tags = { team = get_env("TEAM") } }\n`,
    "net/terragrunt.hcl": `${INCLUDE}terraform { source = "../modules//net" }\n`,
    "net/terraform.tfvars": 'cidr = "10.0.0.0/16"\n',
    "net/extra.tf": 'resource "terraform_data" "extra" { input = "beside ${var.cidr}" }\n',
    "app/terragrunt.hcl": `${INCLUDE}terraform { source = "../modules/app" }
dependency "net" {
  config_path  = "../net"
  mock_outputs = { id = "mock" }
}
inputs = {
  url  = "https://\${dependency.net.outputs.id}/$\${literal}"
  size = "small"
}
`,
  }));
  const dry = await repo.run("migrate terragrunt --dry-run");
  expect(dry.stdout).toContain("url: https://${outputs.net.id}/$${literal}");
  expect(repo.exists("stackctl.yaml")).toBe(false);

  await repo.ok("migrate terragrunt");
  expect(repo.git("diff", "--name-only")).toBe("");
  expect(repo.read("live/main/env.yaml")).toMatch(/lock_table: tg-\w+-locks\n/);
  await expectNoChanges(repo, ["main/app", "main/net"]);

  repo.edit("live/main/env.yaml", "size: small", "size: large");
  await repo.ok("apply app --yes");
  expect(await repo.terragrunt("app", "output -raw size")).toBe("large");
});

test("account, region and environment folders with shared unit files and git sources become layers", async () => {
  const catalog = project(MODULES);
  catalog.commit();
  catalog.git("tag", "v1");
  const shared = (name) => `${INCLUDE}include "shared" {
  path           = "\${get_repo_root()}/_shared/${name}.hcl"
  expose         = true
  merge_strategy = "deep"
}
terraform { source = "\${include.shared.locals.base}?ref=v1" }
`;
  const base = (name) => `base = "git::file://${catalog.root}//modules/${name}"`;
  const repo = await applied("live", (remoteState) => ({
    "root.hcl": `locals {
  account = read_terragrunt_config(find_in_parent_folders("account.hcl")).locals
  env     = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals
}
${remoteState("${local.account.account_name}", "use_lockfile = true")}
generate "stamp" {
  path      = "stamp.tf"
  if_exists = "overwrite"
  contents  = <<-E
    resource "terraform_data" "stamp" {
      input = "\${local.account.account_name}/\${local.env.stage}/$\${terraform.workspace}"
    }
  E
}
inputs = merge(local.account, local.env)
`,
    "_shared/net.hcl": `locals { ${base("net")} }\n`,
    "_shared/app.hcl": `locals { ${base("app")} }
dependency "net" { config_path = "\${get_terragrunt_dir()}/../net" }
inputs = {
  url     = format("https://%s", dependency.net.outputs.id)
  size    = "small"
  options = { allow = [dependency.net.outputs.cidr], debug = true }
}
`,
    "live/sandbox/account.hcl": 'locals { account_name = "sandbox" }\n',
    "live/sandbox/us-east-1/qa/env.hcl": 'locals {\n  stage = "qa"\n  cidr = "10.0.0.0/16"\n}\n',
    "live/sandbox/us-east-1/qa/net/terragrunt.hcl": shared("net"),
    "live/sandbox/us-east-1/qa/app/terragrunt.hcl": shared("app"),
    "live/shop/account.hcl": 'locals { account_name = "shop" }\n',
    "live/shop/us-east-1/prod/env.hcl": 'locals {\n  stage = "prod"\n  cidr = "10.1.0.0/16"\n}\n',
    "live/shop/us-east-1/prod/net/terragrunt.hcl": shared("net"),
    "live/shop/us-east-1/prod/app/terragrunt.hcl": `${shared("app")}inputs = { options = { allow = ["vpn"], debug = false } }\n`,
  }));
  const { files } = await repo.ok("migrate terragrunt");
  const all = files.map(({ text }) => text).join("");
  for (const once of ["modules/app?ref=v1", "stamp.tf", "state_key", "outputs.net.id", "size:"])
    expect(all.split(once)).toHaveLength(2);
  expect(repo.read("live/stacks.yaml")).toContain("state_key: live/${env.name}/${stack.name}/tofu.tfstate");
  await expectNoChanges(
    repo,
    ["sandbox/us-east-1/qa", "shop/us-east-1/prod"].flatMap((env) => [`${env}/net`, `${env}/app`]),
  );

  repo.edit("live/stacks.yaml", "size: small", "size: large");
  await repo.ok("apply shop/us-east-1/prod/app --yes");
  expect(await repo.terragrunt("live/shop/us-east-1/prod/app", "output -raw size")).toBe("large");
});

test("the units that explicit stacks generate keep their state, in a project of its own folder", async () => {
  const repo = await applied("live", (remoteState) => ({
    ...MODULES,
    "root.hcl": remoteState("stacks", "use_lockfile = true"),
    "units/net/terragrunt.hcl": `${INCLUDE}terraform { source = "\${get_repo_root()}/modules/net" }\ninputs = { cidr = values.cidr }\n`,
    "units/app/terragrunt.hcl": `${INCLUDE}terraform { source = "\${get_repo_root()}/modules/app" }
dependency "net" { config_path = values.net_path }
inputs = {
  url  = "\${values.team}.\${dependency.net.outputs.id}"
  size = try(values.size, "small")
}
`,
    "stacks/service/terragrunt.stack.hcl": `unit "app" {
  source = "\${get_repo_root()}/units/app"
  path   = "app"
  values = { team = values.team, net_path = "../../../net" }
}
`,
    "live/dev/terragrunt.stack.hcl": `unit "net" {
  source = "../../units/net"
  path   = "net"
  values = { cidr = cidrsubnet("10.0.0.0/8", 8, 1) }
}
stack "service" {
  source = "../../stacks/service"
  path   = "service"
  values = { team = get_env("TEAM") }
}
`,
  }));
  await repo.ok("migrate terragrunt --out next");
  expect(repo.read("next/live/dev/env.yaml")).toContain('url: ${getenv("TEAM")}.${outputs.net.id}');
  await expectNoChanges(repo, ["dev/net", "dev/service-app"], { cwd: "next" });

  repo.edit("next/live/dev/env.yaml", "size: small", "size: large");
  await repo.ok("apply service-app --yes", { cwd: "next" });
  expect(await repo.terragrunt("live/dev/.terragrunt-stack/service/.terragrunt-stack/app", "output -raw size")).toBe(
    "large",
  );
});

test("what wasn't translated makes the migration exit 1, and validate fail at its marker", async () => {
  const repo = project({
    ...MODULES,
    "net/terragrunt.hcl": `terraform { source = "../modules/net" }
remote_state {
  backend = "s3"
  config  = { bucket = "acme", key = "net", region = "us-east-1", use_lockfile = true }
}
inputs = { cidr = run_cmd("ipam") }
`,
  });
  const migration = await repo.run("migrate terragrunt");
  expect(migration.exitCode).toBe(1);
  expect(migration.stderr).toContain("net/terragrunt.hcl:6:19");
  expect(migration.stdout).toContain("0 of 1 unit came over whole");
  expect(await repo.json("validate")).toMatchObject({ exit_code: 1, codes: ["todo"] });
});
