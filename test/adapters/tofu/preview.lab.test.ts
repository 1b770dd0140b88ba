import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Numeral, Secret, Unknown } from "../../../src/core/values.ts";
import { spanText } from "../../support/job.ts";
import { labEnv, writeFiles } from "../../support/lab.ts";
import { actions, BINARIES, problems, shown, tofuRig } from "./rig.ts";

const later = (name: string, secret = false) => new Unknown([`dev/net.${name}`], secret);

describe.each(BINARIES)("with %s", (binary) => {
  const settings = { binary };

  it("leaves exactly the unknown leaves unknown, in every kind of file", async () => {
    const rig = await tofuRig({
      "module/variables.tf": `\uFEFF# é 😀
        variable "limit" { default = 1e3 }
        variable "net" {
          type = object({ id = string, account = string, zones = map(string), size = optional(number, 3) })
          validation {
            condition     = var.net.size < var.limit
            error_message = "Over \${var.limit}."
          }
        }
        variable "token" { ephemeral = true }`.replaceAll("\n", "\r\n"),
      "module/main.tf": `
        resource "terraform_data" "db" { triggers_replace = var.net.id }
        resource "terraform_data" "zone" {
          for_each = var.net.zones
          input    = <<-EOT
            \${each.value} in \${var.net.account}, not var.net
          EOT
        }
        output "net" { value = var.net }
        output "key" { value = var.key.known }`,
      "module/more.tf.json": `{
        "variable": {"list": {"type": "list(number)"}, "key": {}},
        "output": {"list": {"value": "\${concat([\\"\\u00e9\\"], var.list)}"}},
        "output": {"text": {"value": "\\t\${var.net.account}"}}}`,
      "module/a_override.tf": 'variable "list" { type = list(string) }',
      "module/terraform.tfvars": "list = []",
    });
    const inputs = (value: (name: string) => unknown, key: unknown) => ({
      net: { id: value("id"), account: new Numeral("12", "012"), zones: { "${a}": "%{b}", c: value("zone") } },
      list: [new Numeral("1.10", "1.10"), value("n")],
      token: value("token"),
      key: { known: "word", key },
    });
    await rig.apply({ settings, inputs: inputs(String, new Secret("hush-hush")) });
    rig.started();

    const preview = await rig.plan({ settings, inputs: inputs(later, later("key", true)) });
    expect(rig.started()).toEqual(["plan", "show"]);
    expect(preview.kind).toBe("preview");
    expect(actions(preview)).toEqual([
      "replace terraform_data.db",
      'update terraform_data.zone["c"]',
      "update output.list",
      "update output.net",
    ]);
    expect(shown(preview.outputs)).toEqual({
      net: { id: "?", account: "012", zones: { "${a}": "%{b}", c: "?" }, size: 3 },
      list: ["é", "1.10", "?"],
      text: "\t012",
      key: { secret: "word" },
    });
    expect(spanText(preview.display)).toContain("terraform_data.db must be replaced");
    expect(spanText(preview.display)).not.toMatch(/stackctl|Warning|Refreshing/);
    expect((await rig.plan({ settings, inputs: inputs(String, new Secret("hush-hush")) })).changes).toEqual([]);
  });

  it("defers a count, a for_each or an import id that an input leaves unknown", async () => {
    const rig = await tofuRig({
      "module/main.tf": `
        variable "ids" {}
        variable "names" { type = set(string) }
        variable "old" {}
        variable "other" {}
        resource "terraform_data" "counted" { count = length(var.ids) }
        module "inner" {
          source = "./inner"
          names  = var.names
        }
        resource "terraform_data" "old" {}
        import {
          to = terraform_data.old
          id = var.old
        }`,
      "module/inner/main.tf": 'variable "names" {}\nresource "terraform_data" "each" { for_each = var.names }',
    });
    const inputs = { ids: later("ids"), names: ["a", later("name")], old: "x", other: later("other") };
    expect(await rig.plan({ settings, inputs })).toMatchObject({
      kind: "deferred",
      waitsFor: ["dev/net.ids", "dev/net.name"],
    });
    expect(await rig.plan({ settings, inputs: { ...inputs, ids: [], names: [], old: later("old") } })).toEqual({
      kind: "deferred",
      reason: "the import id argument at main.tf line 14 can't be known without the input old",
      waitsFor: ["dev/net.old"],
    });
  });
});

it("fails, and does not defer, on an error that waiting would not cure", async () => {
  const main = (rest: string) => ({
    "module/main.tf": `variable "id" {}
      resource "terraform_data" "db" {
        triggers_replace = var.id
        lifecycle { prevent_destroy = true }
      }
      ${rest}`,
  });
  const rig = await tofuRig(main(""));
  await rig.apply({ inputs: { id: "old" } });
  writeFiles(rig.root, main('resource "terraform_data" "n" { count = length(var.id) }'));
  expect(await problems(rig.plan({ inputs: { id: later("id") } }))).toContainEqual(
    expect.objectContaining({
      at: { file: "module/main.tf", line: 2, column: 1 },
      message: expect.stringMatching(/prevent_destroy/),
    }),
  );

  writeFiles(rig.root, main('resource "terraform_data" "n" { count = length(uuid()) }'));
  expect(await problems(rig.plan({ id: "dev/new", inputs: { id: later("id") } }))).toMatchObject([
    { message: expect.stringMatching(/^Invalid count/) },
  ]);

  writeFiles(rig.root, {
    "module/main.tf":
      '\nvariable "o" {\nvalidation {\ncondition = alltrue([for n in var.o.ns : n > 1])\nerror_message = "Too small."\n}\n}',
  });
  const [invalid] = await problems(rig.plan({ id: "dev/new", inputs: { o: { ns: [1], id: later("id") } } }));
  expect(invalid?.message).toMatch(/Too small/);
  expect(invalid?.message).not.toMatch(/stackctl_/);
});

it("defers a data source that finds nothing only while a dependency has changes pending", async () => {
  const rig = await tofuRig({
    "module/main.tf": 'data "terraform_remote_state" "net" {\nbackend = "local"\nconfig = { path = "absent" }\n}',
  });
  expect(await rig.plan({ pendingDependencies: ["dev/net"] })).toEqual({
    kind: "deferred",
    reason: "data.terraform_remote_state.net finds nothing yet",
    waitsFor: ["dev/net"],
  });
  expect(await problems(rig.plan())).toMatchObject([{ code: "tool-failed" }]);
});

it("plans nothing where an unknown input reaches a provider in a fetched module, or a module's source", async () => {
  const rig = await tofuRig({
    "remote/main.tf":
      'variable "where" {}\nprovider "terraform" { alias = "x" }\nprovider "local" { region = var.where }',
    "chosen/main.tf":
      'variable "kind" {}\nmodule "m" { source = "./${var.kind}" }\noutput "kind" { value = module.m.kind }',
    "chosen/a/main.tf": 'output "kind" { value = "a" }',
    "chosen/b/main.tf": 'output "kind" { value = "b" }',
  });
  const remote = join(rig.root, "remote");
  execFileSync("sh", ["-c", "git init -q && git add . && git commit -qm first"], { cwd: remote, env: labEnv() });
  writeFiles(rig.root, {
    "module/main.tf": `variable "region" {}\nmodule "m" {\nsource = "git::file://${remote}"\nwhere = var.region\n}`,
  });
  expect(await rig.plan({ inputs: { region: later("region") } })).toMatchObject({
    kind: "deferred",
    waitsFor: ["dev/net.region"],
  });
  expect(await rig.plan({ source: "chosen", inputs: { kind: later("kind") } })).toMatchObject({ kind: "deferred" });
  expect(rig.started()).toEqual(["init"]);

  for (const kind of ["a", "b"])
    expect((await rig.plan({ source: "chosen", inputs: { kind } })).outputs).toEqual({ kind });
});
