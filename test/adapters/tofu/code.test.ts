import { symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, it } from "vitest";
import { Scope } from "../../../src/adapters/tofu/code/flow.ts";
import { CodeReader } from "../../../src/adapters/tofu/code/reader.ts";
import { deferralInCode, PROVIDERS } from "../../../src/adapters/tofu/deferral.ts";
import { rewriteForPreview } from "../../../src/adapters/tofu/preview.ts";
import { SecretOutputs } from "../../../src/adapters/tofu/secret-outputs.ts";
import { stringifyJson } from "../../../src/core/json.ts";
import { Unknown } from "../../../src/core/values.ts";
import { sketch } from "../../support/job.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";
import { problems, tofuRig } from "./rig.ts";

const code = (files: Record<string, string>) =>
  new CodeReader().read({ dir: writeFiles(tempDir(), files), generated: {}, flavour: "tofu" });

describe("describe", () => {
  it("finds declarations in every kind of file, with overrides and generated files, and starts no process", async () => {
    const rig = await tofuRig({
      "module/main.tf":
        '\uFEFFvariable "a" {}\r\nvariable bare {}\r\n# variable "commented" {}\r\noutput "x" { value = 1e3 }',
      "module/b.tf.json":
        '{\n\t"variable": [{"b": {"sensitive": true}, "//": "a comment"}],\n\t"variable": {"__proto__": {}}\n}',
      "module/c.tofu": 'variable "c" {}',
      "module/override.tf": 'variable "a" { sensitive = true }',
      "module/empty.tf": "",
      "module/.hidden.tf": 'variable "hidden" {}',
    });
    const { inputs, outputs } = await rig.driver.source.describe(
      rig.module("module", { "made.tf": 'variable "made" {}' }),
    );
    expect([...inputs!].map(([name, { sensitive }]) => `${name}${sensitive ? "!" : ""}`).sort()).toEqual([
      "__proto__",
      "a!",
      "b!",
      "bare",
      "c",
      "made",
    ]);
    expect([...outputs!]).toEqual(["x"]);
    expect(rig.commands).toEqual([]);
  });

  it("reports a syntax error by file and line", async () => {
    const rig = await tofuRig({
      "module/a.tf": 'variable "a" {}\n\nvariable "b" { type = }',
      "module/b.tf.json": '{\n"variable": [}',
    });
    expect(await problems(rig.driver.source.describe(rig.module()))).toMatchObject([
      { code: "module-syntax", at: { file: "module/a.tf", line: 3 } },
      { code: "module-syntax", at: { file: "module/b.tf.json", line: 2 } },
    ]);
  });

  it.each([
    ["", "[1]", '"[1]"'],
    ["type = string", "007", '"007"'],
    ["type = any", '"a"', '"a"'],
    ["type = list(number)", "[9007199254740993, -1.5, 1e3]", "[9007199254740993,-1.5,1e3]"],
    ["type = map(any)", '{ a = " \\u00e9\\n$${x} ", "b c": [true, null] }', '{"a":" é\\n${x} ","b c":[true,null]}'],
    ["type = list(string)", "[oops", undefined],
  ])("reads TF_VAR as the tool would: %s from %s", async (type, text, json) => {
    const rig = await tofuRig({ "module/main.tf": `variable "v" { ${type} }` });
    const found = (await rig.driver.source.describe(rig.module())).inherited!({
      TF_VAR_v: text,
      TF_VAR_undeclared: "1",
    });
    expect(stringifyJson(found)).toBe(json === undefined ? "{}" : `{"v":${json}}`);
  });
});

describe("files", () => {
  const outside = [
    "data/a.json",
    "data/b.yaml",
    "data/deep/c.json",
    "my scripts/run.sh",
    "scripts/run.sh",
    "build/out.zip",
  ];
  const [a, b, c] = outside;
  it.each([
    ['locals { x = file("../../data/a.json") }', [a]],
    ['locals { x = templatefile("${path.module}/../../data/b.yaml", {}) }', [b]],
    ['locals { x = fileset("${path.module}/../../data", "**") }', [a, b, c]],
    ['locals { x = fileset("${path.root}/../..", "data/*.{json,yaml}") }', [a, b]],
    ['locals { x = filemd5("${path.module}/../../data/${var.env}.json") }', [a, c]],
    ['locals {\nup = abspath("${path.module}/../..")\nx = file(format("%s/data/b.yaml", local.up))\n}', [b]],
    ['locals { x = file(var.on ? "../../data/a.json" : join("/", [path.module, "../../data/b.yaml"])) }', [a, b]],
    ['variable "p" { default = "../../data/a.json" }\nlocals { x = file(var.p) }', [a]],
    [
      'data "archive_file" "z" {\nsource_dir = "../../data"\noutput_path = "${path.module}/../../build/out.zip"\n}\nresource "x" "y" { filename = "${path.module}/../../build/out.zip" }',
      [a, b, c],
    ],
    [
      'resource "x" "y" {\nprovisioner "local-exec" { command = "sh ${path.module}/../../scripts/run.sh --now" }\n}',
      ["scripts/run.sh"],
    ],
    ['data "external" "x" { program = ["sh", "${path.module}/../../my scripts/run.sh"] }', ["my scripts/run.sh"]],
    ['resource "x" "y" { working_dir = "${path.module}/../.." }\nlocals { x = [file(var.p), file("/etc/hosts")] }', []],
    ['module "m" {\nsource = "../inner"\nname = "b.yaml"\n}', [b, "modules/inner/main.tf", "modules/leaf/main.tf"]],
  ])("finds what this reads: %s", async (main, expected) => {
    const rig = await tofuRig({
      ...Object.fromEntries(outside.map((name) => [name, ""])),
      "modules/app/main.tf": main,
      "modules/inner/main.tf":
        'module "m" { source = "../leaf" }\nlocals { x = file("${path.module}/../../data/${var.name}") }',
      "modules/leaf/main.tf": 'module "circle" { source = "../inner" }',
    });
    const { source, firstRelease } = await rig.driver.source.files(rig.module("modules/app"), sketch());
    expect(source.map((file) => relative(rig.root, file))).toEqual([...expected, "modules/app/main.tf"].sort());
    expect(firstRelease?.source).toEqual(source);
  });

  it("gives paths as the caller knows them, and the files that settings name", async () => {
    const rig = await tofuRig({ "module/main.tf": "" });
    const tree = join(tempDir(), "link");
    symlinkSync(rig.root, tree);
    const settings = { var_files: ["a.tfvars", new Unknown()], lock_file: "lock.hcl" };
    expect(
      await rig.driver.source.files({ dir: join(tree, "module"), tree, generated: {} }, sketch(settings)),
    ).toMatchObject({
      source: [join(tree, "module/main.tf")],
      settings: [join(rig.root, "a.tfvars"), join(rig.root, "lock.hcl")],
    });
  });
});

const INNER = `
  variable "a" {}
  variable "b" {}
  output "from_a" { value = var.a }
  output "from_b" { value = var.b }
  data "x" "late" {}
  output "late" { value = data.x.late.id }`;
const CALL = 'module "m" {\nsource = "./inner"\na = var.x\nb = 1\n}\n';

it.each([
  ["var.x", "", true],
  ["var.other", "", false],
  ["local.b", 'locals {\na = "${var.x}-1"\nb = [for v in local.a : v]\nc = local.c\n}', true],
  ["local.o.fixed", "locals { o = { fixed = 1, loose = var.x } }", true],
  ["data.x.y.region", 'data "x" "y" {\nfilter { name = var.x }\n}', true],
  ["data.x.y.region", 'data "x" "y" { depends_on = [x.z] }\nresource "x" "z" { name = var.x }', true],
  ["x.y[0].host", 'resource "x" "y" {\ndynamic "rule" { for_each = var.x }\n}', true],
  ["local.m[var.x]", "locals { m = {} }", true],
  ["module.m.from_a", CALL, true],
  ["module.m.from_b", CALL, false],
  ["module.m", CALL, true],
  ["module.m.late", 'module "m" {\nsource = "./inner"\ndepends_on = [x.z]\n}\nresource "x" "z" { name = var.x }', true],
  ["module.m.any", 'module "m" {\nsource = "some/remote/aws"\na = var.x\n}', true],
])("judges whether an unknown input reaches a provider through %s", async (setting, rest, reaches) => {
  const main = `provider "aws" {\nassume_role { role_arn = ${setting} }\n}\n${rest}`;
  const root = new Scope(await code({ "main.tf": main, "inner/main.tf": INNER }));
  expect(deferralInCode(root, { x: new Unknown(["dev/net.x"]) }, PROVIDERS)?.waitsFor).toEqual(
    reaches ? ["dev/net.x"] : undefined,
  );
});

it("follows an unknown input through JSON, and reads only the files that the tool would", async () => {
  const provider = '{"provider": {"aws": [{"alias": "a"}, {"region": "${local.region}"}]}}';
  const reaches = async (files: Record<string, string>) =>
    deferralInCode(new Scope(await code({ "p.tf.json": provider, ...files })), { x: new Unknown() }, PROVIDERS) !==
    undefined;
  const [loose, fixed] = ["locals { region = var.x }", "locals { region = 1 }"];
  expect(await reaches({ "l.tf": loose })).toBe(true);
  expect(await reaches({ "l.tf": loose, "l.tofu": fixed })).toBe(false);
  expect(await reaches({ "l.tf": fixed, "a_override.tf": loose })).toBe(true);
});

it.each([
  ['"db://${var.x}"', true],
  ["nonsensitive(var.x)", false],
  ["local.o.loose", true],
  ["local.o.fixed", false],
  ["db.it[0].password", true],
  ["db.it[0].id", false],
  ["db.it[var.index].id", false],
  ["terraform_data.it.output.loose", true],
  ["terraform_data.it.output.fixed", false],
  ["terraform_data.it.id", false],
  ["module.m.from_a", true],
  ["module.m.from_b", false],
])("judges whether the output %s carries a secret input", async (value, carries) => {
  const main = `${CALL}
    locals { o = merge({ fixed = 1 }, { loose = var.x }) }
    resource "db" "it" {
      count    = 1
      password = var.x
    }
    resource "terraform_data" "it" { input = local.o }
    output "o" { value = ${value} }`;
  const found = await SecretOutputs.find(await code({ "main.tf": main, "inner/main.tf": INNER }), ["x"], tempDir());
  expect(found.names.has("o")).toBe(carries);
});

it("rewrites references and nothing else for a preview, keeping each line where it was", async () => {
  const lines = (x: string) => [
    "locals {",
    `  a = !${x}.x && 1 + ${x} . x[0] > var.xy # var.x`,
    `  b = "var.x $\${var.x} %{ if ${x}.x }\${ ${x}.x }%{ endif } 😀\${${x}.x}"`,
    `  c = { var = local.var.x, (${x}.x) = [for v in ${x}.x : v] }`,
    "}",
  ];
  const main = ['variable "x" {', "}", ...lines("var")].join("\n");
  const { root } = rewriteForPreview(await code({ "main.tf": main }), { x: new Unknown() });
  expect(root["main.tf"]!.split("\n").slice(2)).toEqual(lines("module.stackctl_preview"));
});
