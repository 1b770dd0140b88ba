import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { beforeAll, expect, test } from "vitest";
import { stringifyJson } from "../../src/core/json.ts";
import { reveal, Unknown } from "../../src/core/values.ts";
import { discoverUnits } from "../../src/terragrunt/discover.ts";
import { Repository } from "../../src/terragrunt/repository.ts";
import { describeUnit, openUnit } from "../../src/terragrunt/unit.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { INCLUDE, units } from "./support.ts";

const ROOT = `include "root" {
  path   = find_in_parent_folders("root.hcl")
  expose = true
}
`;
const shared = (strategy) => `include "shared" {
  path           = "\${get_repo_root()}/_shared/app.hcl"
  merge_strategy = "${strategy}"
  expose         = true
}
`;
const APP = `terraform {
  include_in_copy = [".own"]
  before_hook "second" {
    commands = ["apply"]
    execute  = ["echo", "replaced"]
  }
  after_hook "third" {
    commands     = ["plan"]
    execute      = ["echo", path_relative_to_include("shared")]
    run_on_error = true
  }
}
dependency "net" {
  config_path  = "../../.hidden/net"
  skip_outputs = true
  mock_outputs = { id = "own", zones = ["c"] }
}
dependencies { paths = ["../json"] }
errors {
  retry "net" {
    retryable_errors   = [".*own.*"]
    max_attempts       = 5
    sleep_interval_sec = 2
  }
}
inputs = {
  tags  = { app = include.shared.locals.name, team = null }
  zones = dependency.net.outputs.zones
  ports = [443]
  size  = ""
  from  = path_relative_from_include("root")
}
`;

const FILES = {
  "root.hcl": `locals {
  env   = read_terragrunt_config(find_in_parent_folders("env.hcl", "none.hcl"), { locals = { name = "none" } })
  owner = get_env("OWNER", "nobody")
  zones = toset(["b", "a"])
}
remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { bucket = "acme-\${local.env.locals.name}", key = "\${path_relative_to_include()}/tofu.tfstate", region = "eu-west-1" }
}
generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite_terragrunt"
  contents  = <<-EOF
    # \${local.owner} in \${get_path_from_repo_root()}, \${get_path_to_repo_root()} from the top
  EOF
}
terraform_version_constraint = ">= 1.6"
catalog { urls = ["https://example.com/modules"] }
inputs = {
  env    = local.env.locals.name
  tags   = { owner = local.owner, team = "core" }
  dirs   = [get_terragrunt_dir(), get_parent_terragrunt_dir(), get_original_terragrunt_dir()]
  beside = trimspace(file("beside.txt"))
}
`,
  "beside.txt": "beside the root\n",
  "_shared/app.hcl": `locals { name = "app" }
terraform {
  source          = "\${get_repo_root()}/modules//app"
  include_in_copy = [".shared"]
  extra_arguments "vars" {
    commands           = get_terraform_commands_that_need_vars()
    optional_var_files = ["\${get_terragrunt_dir()}/own.tfvars"]
    env_vars           = { LEVEL = 3 }
  }
  before_hook "second" {
    commands = ["plan"]
    execute  = ["echo", "shared"]
  }
}
dependency "net" {
  config_path  = "../plain"
  skip_outputs = true
  mock_outputs = { id = "shared", zones = ["a", "b"] }
}
dependencies { paths = ["../reader"] }
errors {
  retry "net" {
    retryable_errors   = get_default_retryable_errors()
    max_attempts       = 3
    sleep_interval_sec = 1
  }
}
inputs = { tags = { tier = "web" }, ports = [80], size = "small", net = dependency.net.outputs.id }
`,
  "modules/app/main.tf": "",
  "dev/env.hcl": `locals {
  name = "dev"
  dirs = [get_terragrunt_dir(), get_original_terragrunt_dir(), path_relative_to_include()]
}
generate "versions" {
  path      = "versions.tf"
  if_exists = "skip"
  contents  = "# versions"
}
`,
  "dev/shallow/terragrunt.hcl": ROOT + shared("shallow") + APP,
  "dev/deep/terragrunt.hcl": ROOT + shared("deep") + APP,
  "dev/apart/terragrunt.hcl": `${ROOT}${shared("no_merge")}inputs = { size = include.shared.inputs.size }\n`,
  "dev/plain/terragrunt.hcl": `\uFEFFinclude {\r\n  path = find_in_parent_folders("root.hcl")\r\n}\r\nprevent_destroy = true\r\n`,
  "dev/reader/terragrunt.hcl": `${ROOT}locals {
  env  = read_terragrunt_config("../env.hcl")
  vars = jsondecode(read_tfvars_file("own.tfvars"))
}
feature "fast" { default = false }
feature "size" { default = 1 }
exclude {
  if      = !feature.fast.value
  actions = ["destroy"]
}
terraform {
  source  = "git@github.com:acme/modules.git//app?ref=v1"
  mutable = true
}
errors {
  ignore "gone" { ignorable_errors = [".*gone.*"] }
}
dependency "off" {
  config_path  = "../nowhere"
  enabled      = false
  mock_outputs = { id = "default" }
}
generate = local.env.generate
inputs = merge(local.vars, {
  env_dirs = local.env.locals.dirs
  first    = include.root.locals.zones[0]
  flags    = [feature.fast.value, feature.size.value]
  off      = dependency.off.outputs.id
  ran      = run_cmd("--terragrunt-quiet", "sh", "-c", "basename $(pwd)")
  checks   = [constraint_check("1.5.3", "~> 1.4, != 1.5.0"), constraint_check("1.5.3", "~> 1.4.0"), constraint_check("2.0", "~> 1")]
  lists    = [get_terraform_commands_that_need_locking(), get_terraform_commands_that_need_input(), get_terraform_commands_that_need_parallelism()]
  platform = get_platform()
  marked   = mark_as_read("own.tfvars")
  work     = get_working_dir()
})
`,
  "dev/reader/own.tfvars": 'big = 12345678901234\ntext = "a<b"\n',
  "dev/json/terragrunt.hcl.json": JSON.stringify({
    include: { path: '${find_in_parent_folders("root.hcl")}' },
    locals: { size: 2 },
    terraform: { source: "../../modules/app" },
    inputs: { size: "${local.size * 2}", work: "${get_working_dir()}" },
  }),
  ".hidden/net/terragrunt.hcl": `remote_state = { backend = "local", config = { path = "\${get_terragrunt_dir()}/state" } }
inputs = { work = get_working_dir() }
`,
  "dev/plain/.terragrunt-cache/old/terragrunt.hcl": "",
  "prod/env.hcl": 'locals { name = "prod" }\n',
  "prod/terragrunt.stack.hcl": `locals { size = "large" }
unit "db" {
  source = "../catalog/service"
  path   = "db"
  values = { name = "db", size = local.size, dirs = [get_original_terragrunt_dir(), read_terragrunt_config("../dev/env.hcl").locals.dirs] }
}
unit "beside" {
  source                  = "\${get_repo_root()}/catalog//service"
  path                    = "beside"
  no_dot_terragrunt_stack = true
  values                  = { name = "beside", after = ["../.terragrunt-stack/db"] }
}
stack "pair" {
  source = "../catalog/pair"
  path   = "pair"
  values = { prefix = "p" }
}
unit "auto" {
  source = "../catalog/service"
  path   = "auto"
  values = { name = "auto", own = "unit", list = ["a"] }
  autoinclude {
    dependency "pair" {
      config_path  = stack.pair.path
      skip_outputs = true
      mock_outputs = { left = { id = values.name } }
    }
    terraform {
      before_hook "size" {
        commands = ["plan"]
        execute  = ["echo", local.size, stack.pair.left.name]
      }
    }
    inputs = {
      size  = upper(local.size)
      env   = "\${local.size}-\${dependency.pair.outputs.left.id}"
      dirs  = [get_terragrunt_dir(), path_relative_to_include(), unit.db.path]
      whose = [values.own, try(values.name, "none"), [for item in values.list : upper(values.own)]]
    }
  }
}
`,
  "prod/terragrunt.values.hcl": 'own = "stack"\n',
  "catalog/pair/terragrunt.stack.hcl": `unit "left" {
  source = "\${get_repo_root()}/catalog/service"
  path   = "left"
  values = { name = "\${values.prefix}-left", after = ["../../../db"] }
}
`,
  "catalog/service/terragrunt.hcl": `${ROOT}dependencies { paths = try(values.after, []) }
inputs = { name = values.name, size = try(values.size, "small"), note = file("note.txt"), dirs = try(values.dirs, []) }
`,
  "catalog/service/note.txt": "copied with the unit",
};

const env = labEnv({
  OWNER: "platform",
  TG_NON_INTERACTIVE: "true",
  TG_FEATURE: "fast=true,size=2",
  TG_EXPERIMENT: "stack-dependencies",
});
const root = tempDir();
const terragrunt = async (dir, words) =>
  (await execa("terragrunt", words.split(" "), { cwd: join(root, dir), env, extendEnv: false })).stdout;

const ours = new Map();
beforeAll(async () => {
  writeFiles(root, FILES);
  execaSync("git", ["init", "-q"], { cwd: root, env, extendEnv: false });
  const flags = { command: "render", features: { fast: "true", size: "2" }, experiments: ["stack-dependencies"] };
  const repository = new Repository({ root, tree: root, cwd: root, env, flags, onSecret: () => {} } as any);
  for (const unit of await discoverUnits(
    repository,
    ["dev", ".hidden", "prod"].map((dir) => join(root, dir)),
  )) {
    const { rendered, edges } = await describeUnit(await openUnit(repository, unit, { outputs: () => new Unknown() }));
    ours.set(repository.label(unit.dir), {
      rendered: JSON.parse(stringifyJson(reveal(rendered))),
      edges: edges.filter(({ origin }) => origin !== "read").map(({ dir }) => repository.label(dir)),
    });
  }
  expect(existsSync(join(root, "prod/.terragrunt-stack"))).toBe(false);
  await terragrunt("prod", "stack generate");
});

test("units and edges are those that terragrunt find gives", async () => {
  const found = JSON.parse(await terragrunt(".", "find --json --dependencies --filter !./catalog/**"));
  const theirs = found
    .filter(({ type }) => type === "unit")
    .map(({ path, dependencies = [] }) => [path, dependencies.sort()]);
  // Terragrunt runs a unit that is written in JSON, but its find lists none.
  expect(Object.fromEntries(Array.from(ours, ([id, { edges }]) => [id, edges.sort()]))).toEqual({
    "dev/json": [],
    ...Object.fromEntries(theirs),
  });
});

test.for([
  ".hidden/net",
  "dev/apart",
  "dev/deep",
  "dev/json",
  "dev/plain",
  "dev/reader",
  "dev/shallow",
  "prod/.terragrunt-stack/auto",
  "prod/.terragrunt-stack/db",
  "prod/.terragrunt-stack/pair/.terragrunt-stack/left",
  "prod/beside",
])("%s is what terragrunt render shows", async (id) => {
  // Its `dependency` has no outputs in it, and its `dependencies` has the paths of those blocks as well.
  const comparable = ({ dependency, dependencies, ...rest }) => rest;
  expect(comparable(ours.get(id).rendered)).toEqual(comparable(JSON.parse(await terragrunt(id, "render --json"))));
});

// `terragrunt render` leaves out the step that passes a unit's flags on, so only a run shows it.
test("feature flags are those of a run by Terragrunt", async () => {
  const repo = await units({
    "root.hcl": `feature "tier" { default = "root" }
feature "on" { default = false }
inputs = { seen_by_root = jsonencode([feature.tier.value, feature.on.value, feature.count.value]) }`,
    "app/main.tf": "",
    "app/terragrunt.hcl": `${INCLUDE}feature "tier" { default = "unit" }
feature "count" { default = 3 }
inputs = { seen_by_unit = jsonencode([feature.tier.value, feature.on.value, feature.count.value]) }`,
    tofu: '#!/bin/sh\ncase "$1" in *version) echo "OpenTofu v1.10.0";; plan) echo "$TF_VAR_seen_by_root $TF_VAR_seen_by_unit";; esac',
  });
  const options = {
    cwd: join(repo.root, "app"),
    env: labEnv({ TG_TF_PATH: join(repo.root, "tofu") }),
    extendEnv: false,
  };
  const { stdout } = await execa("terragrunt", ["plan", "--tf-forward-stdout"], options);
  const { seen_by_root, seen_by_unit } = await repo.inputs("app");
  expect(`${seen_by_root} ${seen_by_unit}`).toBe(stdout.trim());
  expect(seen_by_root).toBe('["unit",false,"3"]');
});
