import { describe, expect, test } from "vitest";
import { canonical } from "../../src/core/stored-value.ts";
import { reveal } from "../../src/core/values.ts";
import { INCLUDE, problem, units } from "./support.ts";

const FILES = {
  "module/main.tf": "",
  "net/terragrunt.hcl": "",
  "env.hcl": 'locals {\n  prefix = "a"\n  suffix = "z"\n  unused = 1\n}',
  "root.hcl": `locals { env = read_terragrunt_config("\${run_cmd("git", "rev-parse", "--show-toplevel")}/env.hcl").locals }
terraform {
  extra_arguments "vars" {
    commands           = ["plan", "apply"]
    required_var_files = ["\${get_repo_root()}/common.tfvars"]
    env_vars           = { TOKEN = get_env("TOKEN", "none"), COMMAND = get_terraform_command() }
  }
  after_hook "test" {
    commands = ["apply"]
    execute  = ["\${get_repo_root()}/test.sh", get_working_dir()]
  }
}
inputs = {
  size  = "small"
  name  = "\${local.env.prefix}-\${dependency.net.outputs.id}"
  zones = [for zone in dependency.net.outputs.zones : "\${zone}\${local.env.suffix}\${file("loop.txt")}"]
  text  = templatefile("text.tpl", { id = dependency.net.outputs.id })
  key   = sops_decrypt_file("\${get_repo_root()}/key.enc")
  at    = timestamp()
}`,
  "app/terragrunt.hcl": `${INCLUDE}terraform { source = "../module" }
locals { watched = mark_as_read("../watched.txt") }
dependency "net" { config_path = "../net" }
inputs = {
  size = "large"
}`,
  "app/policy.json": "{}",
  "common.tfvars": "other = 1",
  ...Object.fromEntries(["loop.txt", "text.tpl", "key.enc", "watched.txt"].map((name) => [name, "1"])),
};

const edited = (file, from, to) => ({ ...FILES, [file]: FILES[file].replace(from, to) });
const differing = (a, b) =>
  Object.keys({ ...a, ...b }).flatMap((section) => {
    if (typeof a[section] === "string") return a[section] === b[section] ? [] : [section];
    const same = (key) => canonical(reveal(a[section][key] ?? null)) === canonical(reveal(b[section][key] ?? null));
    return Object.keys({ ...a[section], ...b[section] })
      .filter((key) => !same(key))
      .map((key) => `${section}.${key}`);
  });

describe("between two commits", () => {
  const symbolic = async (files) => (await units(files)).unit("app").symbolic(async () => true);

  test.for([
    ["app/terragrunt.hcl", "inputs", "# A comment.\ninputs", []],
    ["env.hcl", "unused = 1", "unused = 2", []],
    ["root.hcl", '"small"', '"tiny"', []],
    ["env.hcl", '"a"', '"b"', ["inputs.name"]],
    ["env.hcl", '"z"', '"y"', ["inputs.zones"]],
    ["loop.txt", "1", "2", ["inputs.zones"]],
    ["text.tpl", "1", "2", ["inputs.text"]],
    ["key.enc", "1", "2", ["inputs.key"]],
    ["root.hcl", "}-$", "}_$", ["inputs.name"]],
    ["app/policy.json", "{}", "[]", ["files.policy.json"]],
    ["common.tfvars", "1", "2", ["files.../common.tfvars"]],
    ["watched.txt", "1", "2", ["files.../watched.txt"]],
  ])("%s with %j as %j changes %j", async ([file, from, to, expected]) => {
    expect(differing(await symbolic(FILES), await symbolic(edited(file, from, () => to)))).toEqual(expected);
  });
});

describe("an approval", () => {
  const bound = async (files, options = {}, known = {}) => {
    const settings = await (await units(files, options)).unit("app").portable(known, async () => true);
    return { all: Object.fromEntries(settings.map(({ path, value }) => [path.join("."), value])) };
  };

  test("is the same in another checkout, job and command", async () => {
    const files = edited("root.hcl", 'run_cmd("git", "rev-parse", "--show-toplevel")', "get_repo_root()");
    const planned = await bound(files, { env: { TOKEN: "one" } });
    expect(differing(planned, await bound(files, { env: { TOKEN: "two" }, command: "apply" }))).toEqual([]);
    expect(
      differing(await bound(FILES, { env: { TOKEN: "one" } }), await bound(FILES, { env: { TOKEN: "two" } })),
    ).toEqual([]);
  });

  test("binds hooks, arguments and the outputs that the plan knew", async () => {
    const planned = await bound(FILES, {}, { net: { id: "1" } });
    const changes = async (files, id = "1") => differing(planned, await bound(files, {}, { net: { id } }));
    expect(await changes(edited("root.hcl", "test.sh", "other.sh"))).toEqual(["all.hooks.after_apply"]);
    expect(await changes(edited("root.hcl", "COMMAND", "OTHER"))).toEqual(["all.extra_arguments.vars"]);
    expect(await changes({ ...FILES, "app/more.tf": "" })).toEqual(["all.files.more.tf"]);
    expect(await changes(FILES, "2")).toEqual(["all.inputs.name"]);
  });
});

describe("explain", () => {
  const rows = ({ layers }) =>
    layers.map(({ at, role, text, won }) => `${at.file}:${at.line} ${role} ${text}${won ? "" : " lost"}`);

  test("gives the files that set an input, and the locals and outputs that it reads", async () => {
    const repo = await units({ ...FILES, "common.tfvars": 'size = "huge"' }, { outputs: { net: { id: "n-1" } } });
    const size = await repo.unit("app").explain("inputs.size");
    expect(rows(size)).toEqual([
      'root.hcl:14 include root "small" lost',
      'app/terragrunt.hcl:8 unit "large" lost',
      'common.tfvars:1 -var-file "huge"',
    ]);
    const name = await repo.unit("app").explain("inputs.name");
    expect(await name.value(repo.fulfil)).toBe("a-n-1");
    expect(name.outputs).toMatchObject([{ stack: "net", key: "id" }]);
    expect(name.sources.flatMap(rows)).toContain('env.hcl:2 read "a"');
  });

  test("takes any path of the unit, and shows no text that goes into a sensitive input", async () => {
    const unit = (await units(FILES)).unit("app");
    expect(rows(await unit.explain("terraform.source"))).toEqual(['app/terragrunt.hcl:4 unit "../module"']);
    expect(await problem(unit.explain("locals.wached"))).toMatch(/^unknown-path/);
    const hidden = await unit.explain("inputs.name", { sensitive: async () => true });
    expect(new Set([hidden, ...hidden.sources].flatMap(({ layers }) => layers.map(({ text }) => text)))).toEqual(
      new Set(["(secret)"]),
    );
  });
});
