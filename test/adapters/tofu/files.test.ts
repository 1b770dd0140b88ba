import { join, relative } from "node:path";
import { describe, expect, it } from "vitest";
import { Unknown } from "../../../src/core/values.ts";
import { sketch } from "../../support/job.ts";
import { writeFiles } from "../../support/lab.ts";
import { tofuRig } from "./rig.ts";

const AROUND = [
  "Makefile",
  "app/index.js",
  "config/dev.json",
  "config/prod.json",
  "modules/app/build/junk",
  "modules/app/dist/a.js",
  "modules/app/run.sh",
  "my scripts/x.sh",
  "out/dev.txt",
  "scripts/x.py",
  "site/a.html",
  "site/css/b.css",
  "unrelated/big.bin",
];

/** The lists for `modules/app`, by paths from the root. `source` leaves out the module's own files. */
async function filesOf(main: string, { inputs = {}, settings = {}, more = {} } = {}) {
  const empty = Object.fromEntries(AROUND.map((name) => [name, ""]));
  const rig = await tofuRig({ ...empty, "modules/app/main.tf": main, ...more });
  const given = JSON.stringify(inputs).includes("ROOT")
    ? JSON.parse(JSON.stringify(inputs).replaceAll("ROOT", rig.root))
    : inputs;
  const found = await rig.driver.source.files(rig.module("modules/app"), sketch(settings, given));
  const shown = (paths: readonly string[] = []) => paths.map((path) => relative(rig.root, path));
  return {
    source: shown(found.source).filter((path) => !path.startsWith("modules/app/")),
    inModule: shown(found.source).filter((path) => path.startsWith("modules/app/")),
    settings: shown(found.settings),
    folders: shown(found.folders),
    named: shown(found.named).filter((path) => !path.endsWith("/main.tf")),
    written: shown(found.written),
    firstRelease: shown(found.firstRelease?.source).filter((path) => !path.startsWith("modules/app/")),
  };
}

const exec = (command: string, more = "") =>
  `resource "terraform_data" "x" {\nprovisioner "local-exec" {\ncommand = <<EOT\n${command}\nEOT\n${more}\n}\n}`;
const UP = "${path.module}/../..";

describe("a command", () => {
  it.each([
    ["find ../../site -type f | wc -l", "", ["site"]],
    [`test -d x && (cd ${UP} && cat config/dev.json); sh run.sh`, "", ["config/dev.json", "modules/app/run.sh"]],
    [`sh "${UP}/my scripts/x.sh" --in=../../site/a.html`, "", ["my scripts/x.sh", "site/a.html"]],
    [`bash -c 'ls ../../site'; echo "$(cat ../../config/dev.json)"`, "", ["config/dev.json", "site"]],
    [`python3 -c "print(open('../../config/dev.json').read())"`, "", ["config/dev.json"]],
    ["docker run -v ${abspath(path.root)}/../../site:/site:ro image", "", ["site"]],
    ["TOP=../..\naws s3 sync $TOP/site s3://bucket/site", "", ["site"]],
    [
      'cp -r "$FROM" /tmp/x; ./run.sh',
      'environment = { FROM = "../../site", B = "../../app" }',
      ["app", "modules/app/run.sh", "site"],
    ],
    ["python3 scripts/x.py && make", `working_dir = "${UP}"`, ["Makefile", "scripts/x.py"]],
    ['sh "$(git rev-parse --show-toplevel)/scripts/x.py"', "", ["scripts/x.py"]],
    ["cat ../../config/*.json < ../../site/a.html", "", ["config/dev.json", "config/prod.json", "site/a.html"]],
    [`%{ for f in ["a"] }%{ if var.x }cat ${UP}/site/\${f}.html%{ endif }%{ endfor }`, "", ["site/a.html"]],
    ["zip -r /tmp/x.zip dist", "", ["modules/app/dist"]],
    ["npm run build # ../../site\ngit -C ../.. status; curl https://example.com/../site", "", []],
  ])("names its paths: %s", async (command, more, named) => {
    const found = await filesOf(exec(command, more));
    expect(found.named).toEqual(named);
    const outside = AROUND.filter((file) => named.some((path) => `${file}/`.startsWith(`${path}/`)));
    expect(found.source).toEqual(outside.filter((file) => !file.startsWith("modules/")));
  });

  it.each([
    ["echo x > ../../out/dev.txt 2>&1; cat ../../out/dev.txt", ["out/dev.txt"]],
    ["date | tee -a ../../out/dev.txt >/dev/null", ["out/dev.txt"]],
    ["tar -czf ../../out/a.tgz /etc/motd; zip -q ../../out/b.zip /etc/motd", ["out/a.tgz", "out/b.zip"]],
    ["curl -o ../../out/dev.txt https://example.com; kubectl get x -o json", ["out/dev.txt"]],
    ["mkdir -p ../../out && cp /etc/motd ../../out/", ["out", "out/motd"]],
  ])("writes what is no source: %s", async (command, written) => {
    expect(await filesOf(exec(command))).toMatchObject({ written, named: [], source: [] });
  });

  it("has its working folder as code, where git's ignore rules hold, as they do where it builds", async () => {
    expect(await filesOf(exec("npm ci", 'working_dir = "../../app"'))).toMatchObject({
      folders: ["app"],
      named: [],
      source: ["app/index.js"],
      firstRelease: [],
    });
    const zipped = `${exec("pip install -t build x")}\ndata "archive_file" "z" { source_dir = "\${path.module}/build" }`;
    expect(await filesOf(zipped)).toMatchObject({ folders: ["modules/app/build"], named: [] });
  });
});

it.each([
  ['data "external" "x" {\nprogram = ["python3", "x.py"]\nworking_dir = "../../scripts"\n}', ["scripts/x.py"]],
  ['data "external" "x" {\nprogram = ["sh", "-c", "ls ../../site"]\nquery = { a = "../../app" }\n}', ["app", "site"]],
  ['data "archive_file" "z" { source_dir = "${path.module}/dist" }', ["modules/app/dist"]],
  ['data "archive_file" "z" { source_dir = path.module }', ["modules/app"]],
  ['locals { x = fileset(path.module, "dist/*.js") }', ["modules/app/dist/a.js"]],
  ['locals { x = fileexists("../../not/yet") }', ["not/yet"]],
  ['locals { x = [for name in ["config/dev.json"] : file("../../${name}")] }', ["config/dev.json"]],
  ['resource "x" "y" {\nfor_each = { a = { dir = "site" } }\nsource_dir = "../../${each.value.dir}"\n}', ["site"]],
  [
    'resource "x" "y" {\ndynamic "part" {\nfor_each = toset(["a.html"])\ncontent { body = file("../../site/${part.key}") }\n}\n}',
    ["site/a.html"],
  ],
  [
    'resource "terraform_data" "x" {\ninput = "site"\nprovisioner "local-exec" { command = "ls ../../${self.input}" }\n}',
    ["site"],
  ],
  [
    'module "m" {\nsource = "a/lambda/aws"\nsource_path = [{ path = "../../app" }, "dist"]\n}',
    ["app", "modules/app/dist"],
  ],
  [
    'locals {\na = [local.a, "../../site"]\nb = concat(local.b, flatten(local.a))\n}\nresource "x" "y" { v = [local.a, local.b] }',
    ["site"],
  ],
  ['resource "x" "y" { user_data = "cd ../../site && ./run.sh" }', []],
  ['data "terraform_remote_state" "x" { config = { path = "../../stackctl.state/a/terraform.tfstate" } }', []],
  [
    `locals {\ntop = abspath("${UP}")\nx = file("\${local.top}/\${var.a}")\n}\nresource "x" "y" { dir = local.top }`,
    [],
  ],
])("names the paths in %s", async (main, named) => {
  const found = await filesOf(main, { more: { "stackctl.state/a/terraform.tfstate": "" } });
  expect(found.named).toEqual(named);
  expect(found.source).not.toContain("unrelated/big.bin");
});

it("reads a provisioner in JSON syntax", async () => {
  const provisioner = [{ "local-exec": { command: "find ../../site" } }];
  const more = { "modules/app/x.tf.json": JSON.stringify({ resource: { terraform_data: { x: { provisioner } } } }) };
  expect((await filesOf("", { more })).named).toEqual(["modules/app/x.tf.json", "site"]);
});

it("names what the tool loads by itself, but not a lock file, which init makes where there is none", async () => {
  const names = ["a.auto.tfvars", "a.auto.tfvars.json", "b.tofu", "override.tf", "terraform.tfvars"];
  const others = [".terraform.lock.hcl", "other.tfvars", "dist/c.auto.tfvars"];
  const more = Object.fromEntries([...names, ...others].map((name) => [`modules/app/${name}`, ""]));
  const found = await filesOf("", { more });
  expect(found.named).toEqual(names.map((name) => `modules/app/${name}`));
  expect(found.inModule).toContain("modules/app/.terraform.lock.hcl");
});

it("leaves what the code writes out of the source, for every environment", async () => {
  const main = `variable "env" {}
    resource "local_file" "a" { filename = "\${path.module}/dist/\${var.env}.js" }
    resource "local_file" "b" { filename = "${UP}/out/\${var.env}.txt" }
    data "archive_file" "z" { output_path = "\${path.module}/build/junk" }
    resource "x" "y" {
      filename = data.archive_file.z.output_path
      hash     = filemd5(data.archive_file.z.output_path)
    }`;
  expect(await filesOf(main, { inputs: { env: "prod" } })).toMatchObject({
    inModule: ["modules/app/main.tf", "modules/app/run.sh"],
    source: [],
    settings: [],
    named: [],
    written: expect.arrayContaining(["modules/app/build/junk", "modules/app/dist/prod.js", "out/prod.txt"]),
  });
});

it("counts a path that arrives in an input among the inputs, so environments keep the same source", async () => {
  const main = `variable "file" {}\nvariable "dir" {}\nlocals { x = file(var.file) }\n${exec("find ${var.dir}")}`;
  const dev = await filesOf(main, { inputs: { file: "../../config/dev.json", dir: "ROOT/site" } });
  expect(dev).toMatchObject({ source: [], settings: ["config/dev.json", "site/a.html", "site/css/b.css"] });
  const more = { "prod.tfvars": 'file = "../../config/prod.json"\ndir = "../.."' };
  const prod = await filesOf(main, { more, settings: { var_files: ["prod.tfvars"] }, inputs: { dir: "/etc" } });
  expect(prod).toMatchObject({ source: [], settings: ["prod.tfvars", "config/prod.json"] });
});

describe("a module whose source is computed", () => {
  const more = { "modules/a/main.tf": "", "modules/b/main.tf": "", "modules/b/data.txt": "" };
  const call = (source: string, rest = 'variable "which" {}') => `${rest}\nmodule "m" { source = ${source} }`;
  const WHICH = '"../${var.which}"';
  it.each([
    [call(WHICH), { inputs: { which: "b" } }],
    [call(WHICH, 'variable "which" { default = "b" }'), {}],
    [call(WHICH, 'variable "which" { default = "a" }'), { more: { "modules/app/x.auto.tfvars": 'which = "b"' } }],
    [
      call(WHICH),
      {
        settings: { var_files: ["v.json"] },
        more: { "v.json": '{"which":"b"}', "modules/app/terraform.tfvars": 'which = "a"' },
      },
    ],
    [
      call("local.m[var.which].at", 'variable "which" {}\nlocals { m = { x = { at = "../a" }, y = { at = "../b" } } }'),
      { inputs: { which: "y" } },
    ],
    [call('var.which == "prod" && !false ? "../a" : format("../%s", lower("B"))'), { inputs: { which: "dev" } }],
    [call('lookup({ x = "../a" }, var.which, "../b")'), { inputs: { which: "y" } }],
    [
      'variable "which" {}\nmodule "m" {\nsource = "./inner"\nname = var.which\n}',
      {
        inputs: { which: "b" },
        more: { "modules/app/inner/main.tf": call('"../../${var.name}"', 'variable "name" {}') },
      },
    ],
  ])("is source: %s", async (main, options: any) => {
    const found = await filesOf(main, { ...options, more: { ...more, ...options.more } });
    expect(found).toMatchObject({ source: ["modules/b/data.txt", "modules/b/main.tf"] });
    expect(found.folders).toContain("modules/b");
  });

  it("may be any that fits, while the input is unknown", async () => {
    const found = await filesOf(call(WHICH), { more, inputs: { which: new Unknown() } });
    expect(found.folders).toEqual(["modules/a", "modules/b"]);
  });
});

it("reads a module again once its files have changed", async () => {
  const rig = await tofuRig({ "module/main.tf": "" });
  await rig.driver.source.files(rig.module(), sketch());
  writeFiles(rig.root, { "module/more.tf": 'variable "late" {}' });
  rig.driver.source.filesChanged!();
  expect((await rig.driver.source.files(rig.module(), sketch())).source).toContain(join(rig.root, "module/more.tf"));
  expect([...(await rig.driver.source.describe(rig.module())).inputs!.keys()]).toEqual(["late"]);
});
