import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";
import { expect, test } from "vitest";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { INCLUDE, migrate, ROOT, reopen, variables } from "./support.ts";

/** The unit `dir`, whose own folder is its module. Its text starts on line 4. */
const unit = (dir, text = "", code = "") => ({ [`${dir}/terragrunt.hcl`]: INCLUDE + text, [`${dir}/main.tf`]: code });

test("no value from the environment, SOPS or an ignored file is written down", async () => {
  const root = tempDir();
  execaSync("git", ["init", "-q"], { cwd: root, env: labEnv() });
  const text = `locals {
  sops    = yamldecode(sops_decrypt_file("../secrets.yaml"))
  private = jsondecode(file("../private.json"))
  hcl     = read_terragrunt_config("../private.hcl")
}
inputs = merge(local.sops, local.private, { token = "Bearer \${get_env("TOKEN")}" })
`;
  const files = {
    ".gitignore": "private.*\n",
    "secrets.yaml": "password: ENC[AES256_GCM,data:x]\nsops: {version: 3}\n",
    "private.json": '{"key": "hunter2"}',
    "private.hcl": 'locals {\n  key = "hunter3"\n}\n',
    ...unit("app", text, variables(["password", "key", "token"], "string")),
    ...unit("db", 'inputs = read_terragrunt_config("../private.hcl").locals\n', variables(["key"], "string")),
  };
  const result = await migrate(files, { env: labEnv({ TOKEN: "hunter4" }) }, root);
  expect(result.text + JSON.stringify(result.diagnostics)).not.toMatch(/hunter|ENC/);
  expect(result.errors).toEqual(["private.hcl:2 this value is in a file that git ignores, so it may be a secret"]);
  const read = await reopen(root, { env: { TOKEN: "t" }, secrets: { "secrets.yaml": { password: "p" } } });
  expect(await read.inputs("main/app", ["password", "key", "token"])).toEqual({
    password: "p",
    key: "hunter2",
    token: "Bearer t",
  });
});

test.each([
  ["run_cmd", 'inputs = { a = try(run_cmd("date"), "x") }', "run_cmd() has no equivalent"],
  ["a gap in a branch", 'inputs = { a = get_env("X", "") == "" ? "" : uuid() }', "uuid() has no equivalent"],
  ["a local that doesn't exist", "inputs = { a = local.nope }", 'local has no "nope"'],
  ["a loop of locals", "locals { a = local.a }\ninputs = { a = local.a }", "depend on each other"],
  ["inputs with unknown names", 'inputs = jsondecode(get_env("ALL"))', "only a run knows the names"],
  ["a path from the environment", 'inputs = { a = file(get_env("F")) }', "--assume"],
  ["a dependency outside", 'dependencies { paths = ["../gone"] }', "gone is not among the units"],
  ["a hook on init", 'terraform {\nbefore_hook "x" {\ncommands = ["init"]\nexecute = ["true"]\n}\n}', "is for init", 5],
  [
    "a hook on its folder",
    'terraform {\nafter_hook "x" {\ncommands = ["apply"]\nexecute = ["rm", "-rf", "build"]\n}\n}',
    "current folder",
    5,
  ],
  [
    "an argument",
    'terraform {\nextra_arguments "x" {\ncommands = ["plan"]\narguments = ["-target=a.b"]\n}\n}',
    "-target",
    5,
  ],
  ["an ignored error", 'errors {\nignore "x" {\nignorable_errors = [".*"]\n}\n}', "never ignores", 5],
  ["an engine", 'engine { source = "x" }', "`engine` has no equivalent"],
  ["another backend", 'remote_state {\nbackend = "consul"\nconfig = {}\n}', 'the backend "consul"'],
  ["bad syntax", "inputs = = 1", "not valid HCL"],
])("%s is listed with its line and leaves a marker", async (_name, text, message, line = 4) => {
  const { errors, stacks, root } = await migrate({ ...unit("app", `${text}\n`, variables(["a"])), ...unit("ok") });
  expect(errors).toEqual([expect.stringContaining(message)]);
  expect(errors[0]).toMatch(`app/terragrunt.hcl:${line} `);
  expect(stacks.filter(({ whole }) => !whole).map(({ id }) => id)).toEqual(["main/app"]);

  const { project, view } = await reopen(root);
  const resolve = (id) =>
    Promise.all([project.stacks.get(id).outline(), view(id).settings(), view(id).inputs(undefined)]);
  await expect(resolve("main/app")).rejects.toThrow(`not migrated yet: app/terragrunt.hcl:${line}`);
  await resolve("main/ok");
});

test("inputs arrive as they did through TF_VAR_, under var files, and only where declared", async () => {
  const text = `terraform {
  extra_arguments "vars" {
    commands           = get_terraform_commands_that_need_vars()
    arguments          = ["-var", "flag=x=y"]
    required_var_files = [find_in_parent_folders("common.tfvars")]
    env_vars           = { TF_VAR_from_env = "e", TF_LOG = "warn" }
  }
}
inputs = {
  untyped = 3
  as_text = { b = 1, a = [true] }
  as_list = "[\\"a\\"]"
  big     = 12345678901234567890
  in_file = "loses"
  in_auto = "loses"
  unused  = run_cmd("false")
}
`;
  const code = `variable "untyped" {}\n${variables(["as_text", "flag", "from_env", "in_file", "in_auto"], "string")}${variables(["as_list"], "list(string)")}${variables(["big"], "number")}`;
  const result = await migrate({
    ...unit("app", text, code),
    "common.tfvars": 'in_file = "wins"',
    "app/a.auto.tfvars": 'in_auto = "wins"',
  });
  expect(result.errors).toEqual([]);
  expect(result.text).toContain("big: 12345678901234567890\n");
  expect(result.warnings).toContain(
    `app/terragrunt.hcl:19 the input "unused" is left out where the module doesn't declare it`,
  );
  const read = await reopen(result.root);
  const { big: _big, ...inputs } = await read.inputs("main/app");
  expect(inputs).toEqual({ untyped: "3", as_text: '{"a":[true],"b":1}', as_list: ["a"], flag: "x=y", from_env: "e" });
  expect((await read.setting("main/app", "tofu")).var_files).toEqual(["common.tfvars"]);
  expect(await read.setting("main/app", "env_vars")).toEqual({ TF_LOG: "warn" });
});

test("roles, guards, retries, hooks, order and exclusions come over", async () => {
  const text = `prevent_destroy = true
dependencies { paths = ["../net", "../old"] }
errors {
  retry "flaky" {
    retryable_errors   = ["(?s).*Error.*timeout.*", "(?i)throttl"]
    max_attempts       = 4
    sleep_interval_sec = 2
  }
}
terraform {
  after_hook "tell" {
    commands     = ["plan", "apply", "destroy"]
    execute      = ["./tell.sh", 1]
    run_on_error = true
  }
}
`;
  const { root, errors } = await migrate({
    "root.hcl": `${ROOT}iam_role = "arn:aws:iam::012345678901:role/deploy"\ninputs = { account = get_aws_account_id() }\n`,
    ...unit("app", text, variables(["account"], "string")),
    "app/tell.sh": "#!/bin/sh\n",
    ...unit("net"),
    ...unit("old", 'exclude {\n  if = true\n  actions = ["all"]\n}\n'),
    ...unit("legacy", 'skip = get_env("SKIP", "no") == "yes"\n'),
  });
  expect(errors).toEqual([]);
  const { project, view, inputs } = await reopen(root, { env: { SKIP: "yes" } });
  const app = project.stacks.get("main/app");
  expect((await app.outline()).clouds.aws).toMatchObject({
    role: "arn:aws:iam::012345678901:role/deploy",
    account: "012345678901",
  });
  expect(await inputs("main/app")).toEqual({ account: "012345678901" });
  expect((await app.dependencies(async () => true)).map(({ id }) => id)).toEqual(["main/net"]);
  expect(await Promise.all(["old", "legacy"].map((name) => project.stacks.get(`main/${name}`).enabled()))).toEqual([
    false,
    false,
  ]);

  const { protect, retry, hooks } = await view("main/app").settings();
  expect({ protect, ...retry }).toMatchObject({ protect: true, attempts: 4, delayMs: 2000 });
  expect(["Error:\n timeout", "THROTTLED", "denied"].map((line) => retry.errors.some((one) => one.test(line)))).toEqual(
    [true, true, false],
  );
  const tell = [[join(root, "app/tell.sh"), "1"]];
  expect(hooks).toEqual({ after_plan: tell, after_apply: tell, after_destroy: tell, on_error: tell });
});

test("a backend is found in generated code or in the module, and units with other buckets part ways", async () => {
  const generated = `generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<E
terraform {
  backend "s3" {
    bucket         = "state-\${get_env("TEAM")}"
    key            = "\${path_relative_to_include()}.tfstate"
    dynamodb_table = "locks"
    use_lockfile   = true
    assume_role    = { role_arn = "arn:aws:iam::012345678901:role/state" }
  }
}
E
}
`;
  const { root, errors, text } = await migrate({
    "root.hcl": generated,
    ...unit("a"),
    ...unit(
      "b",
      'dependency "own" { config_path = "../own" }\ninputs = dependency.own.outputs\n',
      variables(["id"], "string"),
    ),
    "own/terragrunt.hcl": "",
    "own/main.tf":
      'terraform {\n  backend "s3" {\n    bucket = "other"\n    key = "k"\n  }\n}\noutput "id" { value = 1 }\n',
  });
  expect(errors).toEqual([]);
  expect(text).not.toContain("backend.tf");
  const { project, inputs } = await reopen(root, { env: { TEAM: "x" }, outputs: { "main-own/own": { id: "i" } } });
  const place = async (id) => {
    const stack = project.stacks.get(id);
    const [{ backend, mustExist }, { clouds }, asEnvironment] = await Promise.all([
      stack.environment.state(),
      stack.outline(),
      stack.environment.clouds(),
    ]);
    return {
      ...backend,
      mustExist,
      key: (await stack.locator()).state_key,
      stateRole: asEnvironment.aws.role,
      toolRole: clouds.aws.role,
    };
  };
  expect(await place("main/b")).toMatchObject({
    bucket: "state-x",
    key: "b.tfstate",
    lock: "both",
    lockTable: "locks",
    mustExist: true,
    stateRole: "arn:aws:iam::012345678901:role/state",
    toolRole: undefined,
  });
  expect(await place("main-own/own")).toMatchObject({ bucket: "other", key: "k", stateRole: undefined });
  expect(await inputs("main/b")).toEqual({ id: "i" });
});

test("a file with a BOM and CRLF gives the same project", async () => {
  const files = { "root.hcl": ROOT, ...unit("app", 'inputs = {\n\ta = "é"\n}\n', variables(["a"], "string")) };
  const saved = Object.entries(files).map(([path, text]) => [path, `\ufeff${text.replaceAll("\n", "\r\n")}`]);
  const [clean, windows] = [await migrate(files), await migrate(Object.fromEntries(saved))];
  expect(clean.files.get("live/main/env.yaml")).toContain("a: é");
  expect(windows.files.get("live/main/env.yaml")).toBe(clean.files.get("live/main/env.yaml"));
});

test("--assume fixes a variable that a path needs", async () => {
  const files = {
    ...unit("app", 'inputs = yamldecode(file("${get_env("STAGE")}.yml"))\n', variables(["a"])),
    "app/qa.yml": "a: [1]",
  };
  const { root } = await migrate(files, { assume: ["STAGE=qa"] });
  expect(await (await reopen(root)).inputs("main/app")).toEqual({ a: [1] });
});

test.each(["stackctl.yaml", "live/dev/region.yaml", "live/other/env.yaml"])(
  "with %s in the way, nothing is written",
  async (path) => {
    const root = writeFiles(tempDir(), { [path]: "mine: true\n" });
    await expect(migrate(unit("live/dev/app"), {}, root)).rejects.toThrow(`read as layers:\n${path}`);
    expect(readFileSync(join(root, path), "utf8")).toBe("mine: true\n");
    expect(existsSync(join(root, "live/dev/env.yaml"))).toBe(false);
  },
);

test("an autoinclude becomes inputs and an edge of its unit's stack", async () => {
  const block = (name, more = "") =>
    `unit "${name}" {\n  source = "../catalog/${name}"\n  path = "${name}"\n${more}\n}\n`;
  const auto = `autoinclude {
  dependency "net" { config_path = unit.net.path }
  inputs = { name = "\${local.env}-\${dependency.net.outputs.id}" }
}`;
  const root = tempDir();
  const files = {
    ...unit("catalog/net", "", 'output "id" { value = "n" }'),
    ...unit("catalog/app", "", variables(["name"], "string")),
    "live/terragrunt.stack.hcl": `locals { env = "prod" }\n${block("net")}${block("app", auto)}`,
  };
  const result = await migrate(files, { dir: join(root, "live"), experiments: ["stack-dependencies"] }, root);
  expect([result.errors, result.unchecked]).toEqual([[], []]);
  expect(result.text).toContain("name: prod-${outputs.net.id}");
});
