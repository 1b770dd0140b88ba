import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { refuseAmbientArguments } from "../../../src/adapters/tofu/arguments.ts";
import { labEnv, writeFiles } from "../../support/lab.ts";
import { BINARIES, problems, shown, tofuRig } from "./rig.ts";

/** Weakest first. The engine turns a `TF_VAR_*` into an input, unless it is more than plain data. */
const SOURCES = ["default", "env", "tfvars", "json", "auto", "autojson", "file", "later", "input"];
const PAIRS = SOURCES.flatMap((weak, at) => SOURCES.slice(at + 1).map((strong) => `${weak}_${strong}`));
const TYPE = "type = object({ from = string, count = number, tags = set(string), more = optional(bool, true) })";

const value = (from: string) => ({ from, count: "5", tags: ["b", "a"] });
const valuesFrom = (source: string) =>
  Object.fromEntries(PAIRS.filter((pair) => pair.split("_").includes(source)).map((pair) => [pair, value(source)]));
const native = (source: string) =>
  Object.entries(valuesFrom(source))
    .map(([name, given]) => `${name} = ${JSON.stringify(given)}\n`)
    .join("");

it("refuses arguments in the environment that would change the result, and no others", () => {
  for (const words of ["-var-file=prod.tfvars", "-no-color -var 'a=b'", '"--target=a.b"', "-exclude-file x"]) {
    expect(() => refuseAmbientArguments({ TF_CLI_ARGS_plan: words })).toThrow(/TF_CLI_ARGS_plan holds -/);
  }
  const harmless = { TF_CLI_ARGS: "-no-color -lock-timeout=5m", TF_CLI_ARGS_init: "-var-file=x", OTHER: "-var a=b" };
  expect(() => refuseAmbientArguments(harmless)).not.toThrow();
});

describe.each(BINARIES)("with %s", (binary) => {
  it.each([
    ["", ""],
    [", beside an ephemeral variable", 'variable "token" {\n ephemeral = true\n default = "t"\n}'],
  ])("applies the stronger of every pair of variable sources%s", async (_, extra) => {
    const variables = PAIRS.map(
      (pair) => `variable "${pair}" {\n${TYPE}\ndefault = ${JSON.stringify(value("default"))}\n}`,
    );
    const output = `output "all" { value = [${PAIRS.map((pair) => `var.${pair}.from`)}] }`;
    const inEnvironment = Object.entries(valuesFrom("env")).map(([name, given]) => [
      `TF_VAR_${name}`,
      JSON.stringify(given),
    ]);
    const rig = await tofuRig(
      {
        "module/main.tf": [...variables, output, extra].join("\n"),
        "module/terraform.tfvars": native("tfvars"),
        "module/terraform.tfvars.json": JSON.stringify(valuesFrom("json")),
        "module/a.auto.tfvars": native("auto"),
        "module/b.auto.tfvars.json": JSON.stringify(valuesFrom("autojson")),
        "vars/first.tfvars": native("file"),
        "vars/later.tfvars.json": JSON.stringify(valuesFrom("later")),
      },
      { env: labEnv(Object.fromEntries(inEnvironment)) },
    );
    const settings = { binary, var_files: ["vars/first.tfvars", "vars/later.tfvars.json"] };
    await rig.apply({ settings, inputs: valuesFrom("input") });
    expect(shown(await (await rig.state()).outputs())).toEqual({ all: PAIRS.map((pair) => pair.split("_")[1]) });
  });

  it("validates, plans and applies a module whose source is a variable", async () => {
    const rig = await tofuRig({
      "module/main.tf": `
        variable "which" { ${binary === "terraform" ? "const = true" : ""} }
        module "it" { source = "../\${var.which}" }
        output "size" { value = module.it.size }`,
      "module/terraform.tfvars": 'which = "small"',
      "small/main.tf": 'output "size" { value = "small" }',
      "large/main.tf": 'output "size" { value = "large" }',
    });
    const stack = { settings: { binary }, inputs: { which: "large" } };
    await (await rig.session(stack)).validate();
    await rig.apply(stack);
    expect(shown(await (await rig.state()).outputs())).toEqual({ size: "large" });
  });

  it("lets exec mend a lock file that fails our own init", async () => {
    const lock = "module/.terraform.lock.hcl";
    const registry = binary === "tofu" ? "registry.opentofu.org" : "registry.terraform.io";
    const rig = await tofuRig({
      "module/main.tf":
        'terraform {\n required_providers {\n  random = { version = ">= 3" }\n }\n}\noutput "n" { value = 1 }',
      [lock]: `provider "${registry}/hashicorp/random" {\n  version = "2.0.0"\n}\n`,
    });
    const stack = { settings: { binary } };
    expect(await problems(rig.plan(stack))).toMatchObject([
      { hint: expect.stringContaining(`${binary} init -upgrade`) },
    ]);
    const upgrade = async (meanwhile = () => {}) =>
      (await rig.session(stack)).exec(async ({ cwd, env }) => {
        execFileSync(binary, ["init", "-upgrade"], { cwd, env });
        meanwhile();
      });
    const edited = `# edited\n${readFileSync(join(rig.root, lock), "utf8")}`;
    expect(await problems(upgrade(() => writeFiles(rig.root, { [lock]: edited })))).toMatchObject([
      { code: "lock-file-changed" },
    ]);
    await upgrade();
    expect(readFileSync(join(rig.root, lock), "utf8")).toMatch(/version += "3\./);
    expect((await rig.plan(stack)).kind).toBe("applicable");
  });
});
