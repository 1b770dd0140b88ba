import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { UnsavedState } from "../../../src/adapters/contract/index.ts";
import { stringifyJson } from "../../../src/core/json.ts";
import { Numeral, Secret } from "../../../src/core/values.ts";
import { spanText } from "../../support/job.ts";
import { labEnv, writeFiles } from "../../support/lab.ts";
import { actions, BINARIES, problems, shown, tofuRig } from "./rig.ts";

const ECHO = `
variable "text" { default = "one" }
resource "terraform_data" "it" { input = var.text }
output "text" { value = var.text }
output "made" { value = { id = terraform_data.it.id, fixed = 1 } }
output "nothing" { value = null }
`;

function textUnder(dir: string) {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1")).join("\n");
}

describe.each(BINARIES)("with %s", (binary) => {
  const settings = { binary };

  it("plans without writing, applies, needs one process when unchanged, and destroys", async () => {
    const env = labEnv({ TF_WORKSPACE: "other", TF_CLI_ARGS_plan: "-destroy", TF_DATA_DIR: "elsewhere" });
    const rig = await tofuRig({ "module/main.tf": `terraform {\n backend "s3" {}\n}\n${ECHO}` }, { env });
    const first = await rig.plan({ settings, access: "read" });
    expect(actions(first)).toEqual(["create terraform_data.it", "create output.made", "create output.text"]);
    expect(shown(first.outputs)).toEqual({ text: "one", made: { id: "?", fixed: 1 }, nothing: null });
    expect(spanText(first.display)).toMatch(/^\w+ used the selected.*\+ text += "one"\n$/s);
    expect(readdirSync(rig.root).sort()).toEqual([".stackctl", "module"]);
    expect(rig.started()).toEqual(["init", "plan", "show"]);

    expect(await rig.apply({ settings })).toMatchObject({ complete: true });
    expect(rig.started()).toEqual(["plan", "show", "apply"]);
    expect(statSync(join(rig.root, "stackctl.state/shop/dev/app/terraform.tfstate")).mode & 0o777).toBe(0o600);
    expect(readdirSync(join(rig.root, "module"))).toEqual(["main.tf"]);

    const { plan } = await rig.apply({ settings });
    expect(rig.started()).toEqual(["plan", "apply"]);
    expect(plan.changes).toEqual([]);
    expect(shown(plan.outputs)).toEqual({
      text: "one",
      made: { id: expect.stringMatching(/-/), fixed: 1 },
      nothing: null,
    });
    expect(spanText(plan.display)).toMatch(/^No changes/);

    expect(actions((await rig.apply({ settings }, "destroy")).plan)).toContain("delete terraform_data.it");
    expect(await rig.state()).toMatchObject({ exists: true, applied: false });
  });

  it("delivers values whole, over variable files", async () => {
    const rig = await tofuRig({
      "module/main.tf": `
        variable "texts" { type = object({ id = string, deep = map(list(object({ v = optional(string), n = number }))) }) }
        variable "any" { type = any }
        variable "a" {}
        variable "b" {}
        variable "c" {}
        variable "token" { ephemeral = true }
        output "all" { value = [var.texts, var.any, var.a, var.b, var.c] }`,
      "module/z.auto.tfvars": 'a = "module"\nb = "module"\nc = "module"',
      "my vars.tfvars": 'a = "file"\nb = "file"',
    });
    const any = { "${k}": ["${x} %{y} {{ z }} $${w}", null, "", "é".repeat(150_000)] };
    const deep = { k: [{ v: new Numeral("1.10", "1.10"), n: new Numeral("9007199254740993") }] };
    const inputs = { texts: { id: new Numeral("12345678901", "012345678901"), deep }, any, a: "input", token: "t" };
    await rig.apply({ settings: { binary, var_files: ["my vars.tfvars"] }, inputs });
    const texts = '{"deep":{"k":[{"n":9007199254740993,"v":"1.10"}]},"id":"012345678901"}';
    expect(stringifyJson(await (await rig.state()).outputs())).toBe(
      `{"all":[${texts},${JSON.stringify(any)},"input","file","module"]}`,
    );
  });

  it("marks what derives from a secret, and keeps it out of the work folder and the logs", async () => {
    const rig = await tofuRig({
      "module/main.tf": `
        variable "password" {}
        locals { both = { password = var.password, user = "admin" } }
        resource "terraform_data" "it" { input = var.password }
        resource "terraform_data" "other" { triggers_replace = upper(var.password) }
        output "copied" { value = terraform_data.it.output }
        output "user" { value = local.both.user }
        output "id" { value = length(terraform_data.it.id) }
        output "found_by_the_tool" { value = [for each in [terraform_data.other] : each.triggers_replace] }`,
    });
    const stack = (password: string) => ({
      settings,
      inputs: { password: new Secret(password) },
      generated: { "note.tf": new Secret(`# ${password}\n`) },
    });
    await rig.apply(stack("first-marker"));
    expect(shown(await (await rig.state()).outputs())).toEqual({
      copied: { secret: "first-marker" },
      found_by_the_tool: { secret: ["FIRST-MARKER"] },
      user: "admin",
      id: 36,
    });
    rig.started();
    const plan = await rig.plan(stack("other-marker"));
    expect(rig.started()).toEqual(["plan", "show"]);
    expect(shown(plan.changes[0].after)).toMatchObject({ input: { secret: "other-marker" } });
    rmSync(join(rig.root, ".stackctl/private"), { recursive: true });
    expect(textUnder(join(rig.root, ".stackctl"))).not.toMatch(/-marker/i);
  });

  it("keeps the tool's record of the backend, unless that was pointed at another state", async () => {
    const rig = await tofuRig({ "module/main.tf": ECHO });
    await rig.apply({ settings });
    const files = readdirSync(join(rig.root, ".stackctl/work"), { recursive: true, encoding: "utf8" });
    const record = join(rig.root, ".stackctl/work", String(files.find((file) => file.endsWith("/terraform.tfstate"))));
    const written = statSync(record).mtimeMs;
    expect(actions(await rig.plan({ settings }))).toEqual([]);
    expect(statSync(record).mtimeMs).toBe(written);

    const repoint = ["init", "-reconfigure", "-backend-config=path=other.tfstate"];
    execFileSync(binary, repoint, { cwd: join(record, "../.."), env: labEnv() });
    expect(readFileSync(record, "utf8")).toContain("other.tfstate");
    expect(actions(await rig.plan({ settings }))).toEqual([]);

    writeFileSync(record, '{"version": 3, "back');
    expect(actions(await rig.plan({ settings }))).toEqual([]);
  });

  it("initialises once for the stacks of a module, and mends a broken initialisation", async () => {
    const rig = await tofuRig({
      "module/main.tf": 'module "inner" { source = "../inner" }\noutput "n" { value = module.inner.n }',
      "inner/main.tf": 'resource "random_pet" "it" {}\noutput "n" { value = 1 }',
    });
    await Promise.all(["a", "b"].map((name) => rig.plan({ settings, id: `dev/${name}` })));
    expect(rig.started().filter((name) => name === "init")).toHaveLength(1);
    const providers = (name: string) => join(rig.root, `.stackctl/work/dev.${name}/tree/module/.terraform/providers`);
    const installed = (name: string) =>
      realpathSync(
        execFileSync("find", [providers(name), "-type", "l"])
          .toString()
          .trim(),
      );
    expect(installed("a")).toBe(installed("b"));

    rmSync(providers("a"), { recursive: true });
    await rig.apply({ settings, id: "dev/a" });
    expect(rig.started()).toEqual(["plan", "init", "plan", "show", "apply"]);

    // Only the state still needs the provider.
    writeFiles(rig.root, { "inner/main.tf": 'output "n" { value = 1 }' });
    expect(actions((await rig.apply({ settings, id: "dev/a" })).plan)).toEqual(["delete module.inner.random_pet.it"]);
  });
});

it("reads outside the module as the bare tool does, and finds drift", async () => {
  const main = (text: string) => `
    resource "local_file" "page" {
      for_each = fileset("\${path.module}/../../site", "**")
      filename = "\${path.module}/out/\${each.key}"
      content  = "${text}"
    }`;
  const rig = await tofuRig({ "modules/web/main.tf": main("one"), "site/a.html": "", "site/deep/b.html": "" });
  const stack = { source: "modules/web" };
  expect((await rig.apply(stack)).plan.changes).toHaveLength(2);
  // Delivering what an apply wrote is the engine's part.
  writeFiles(rig.root, { "modules/web/out/a.html": "one", "modules/web/out/deep/b.html": "one" });
  writeFiles(rig.root, { "modules/web/main.tf": main("not applied yet") });
  expect((await (await rig.session(stack)).drift()).changes).toEqual([]);

  rmSync(join(rig.root, "modules/web/out/a.html"));
  const drift = await (await rig.session({ ...stack, access: "read" })).drift();
  expect(actions(drift)).toEqual(['delete local_file.page["a.html"]']);
  expect(spanText(drift.display)).toContain("was deleted");
});

it("reports moves, imports and forgets, and a targeted apply as incomplete", async () => {
  const rig = await tofuRig({ "module/main.tf": 'resource "terraform_data" "a" {}\nresource "terraform_data" "b" {}' });
  expect(await rig.apply({ args: ["-target", "terraform_data.a", "-lock-timeout=1s"] })).toMatchObject({
    complete: false,
  });
  await rig.apply();
  writeFiles(rig.root, {
    "module/main.tf": `
      resource "terraform_data" "c" { input = 1 }
      resource "terraform_data" "d" {}
      moved {
        from = terraform_data.a
        to   = terraform_data.c
      }
      removed {
        from = terraform_data.b
        lifecycle { destroy = false }
      }
      import {
        to = terraform_data.d
        id = "old"
      }`,
  });
  expect(actions(await rig.plan())).toEqual([
    "forget terraform_data.b",
    "move terraform_data.c",
    "update terraform_data.c",
    "import terraform_data.d",
  ]);
});

it("applies a plan with no changes when new code has dependencies to record", async () => {
  const main = (extra: string) => `resource "terraform_data" "a" {}\nresource "terraform_data" "b" { ${extra} }`;
  const rig = await tofuRig({ "module/main.tf": main("") });
  await rig.apply();
  writeFiles(rig.root, { "module/main.tf": main("depends_on = [terraform_data.a]") });
  expect((await rig.apply()).plan.changes).toEqual([]);
  expect(String(await rig.store.read("shop/dev/app/terraform.tfstate"))).toContain(
    '"dependencies":["terraform_data.a"]',
  );
});

it("fails with the tool's words and the user's paths", async () => {
  const rig = await tofuRig({
    "modules/app/main.tf": 'variable "n" { type = number }\nmodule "inner" { source = "../inner" }',
    "modules/inner/main.tf": '\noutput "x" { value = local.missing }',
    "modules/docs/README.md": "",
  });
  const [invalid] = await problems((await rig.session({ source: "modules/app" })).validate());
  expect(invalid).toMatchObject({ at: { file: "modules/inner/main.tf", line: 2 } });
  expect(invalid?.message).toMatch(/^Reference to undeclared local value\n\n {2}on modules\/inner\/main.tf line 2/);

  writeFiles(rig.root, { "modules/inner/main.tf": "" });
  await (await rig.session({ source: "modules/app" })).validate();
  const [mistyped] = await problems(rig.plan({ source: "modules/app", inputs: { n: "many" } }));
  expect(mistyped).toMatchObject({
    at: { file: "live/stacks.yaml" },
    message: expect.stringMatching(/number is\s+required/),
  });
  expect(await problems(rig.plan({ source: "modules/docs" }))).toMatchObject([{ code: "empty-module" }]);
});

it("runs any command with the stack's variables and state, and keeps the lock file that it writes", async () => {
  const rig = await tofuRig({
    "module/main.tf": 'variable "word" {}\nresource "random_integer" "n" {\nmin = 1\nmax = 9\n}',
  });
  const session = await rig.session({ inputs: { word: "hello" }, settings: { lock_file: "locks/app.hcl" } });
  const run = (args: string[], input = "") =>
    session.exec(async ({ cwd, env }) => execFileSync("tofu", args, { cwd, env, input }).toString());
  expect(await run(["console"], "var.word")).toBe('"hello"\n');
  await run(["import", "random_integer.n", "3,1,9"]);
  expect(await rig.state()).toMatchObject({ applied: true });
  expect(existsSync(join(rig.root, "locks"))).toBe(false);

  const mirror = /path = "(.*)"/.exec(readFileSync(labEnv().TF_CLI_CONFIG_FILE!, "utf8"))![1];
  await run(["providers", "lock", `-fs-mirror=${mirror}`]);
  expect(readFileSync(join(rig.root, "locks/app.hcl"), "utf8")).toContain("hashicorp/random");
  expect(readdirSync(join(rig.root, "module"))).toEqual(["main.tf"]);
});

it("rescues state that the tool could not save, also after a killed run whose source has since moved", async () => {
  const rig = await tofuRig({
    "module/main.tf": ECHO,
    "moved/main.tf": ECHO,
    "bin/tofu":
      '#!/bin/sh\n[ "$1" = apply ] || exec tofu "$@"\necho {} > errored.tfstate\necho "Error: Failed to save state" >&2\nexit 1',
  });
  const job = await rig.job({ settings: { binary: "bin/tofu" } });
  const session = await rig.driver.run.prepare(job);
  await expect(session.apply((await session.plan("normal")) as any)).rejects.toThrow(UnsavedState);
  expect(readFileSync(job.state.rescueFile, "utf8")).toBe("{}\n");

  writeFileSync(join(job.work.workDir, "tree/module/errored.tfstate"), '{"serial":2}');
  const [refusal] = await problems(rig.session({ source: "moved" }));
  expect(refusal?.code).toBe("state-not-saved");
  expect(readFileSync(refusal!.message.split(" ").at(-1)!, "utf8")).toBe('{"serial":2}');
  expect(readFileSync(job.state.rescueFile, "utf8")).toBe("{}\n");
});
