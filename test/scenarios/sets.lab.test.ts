import { expect, test } from "vitest";
import { project, resourceChanges } from "../support/cli.ts";

const ROOT = { "stackctl.yaml": "version: 1\nproject: shop\n" };
const ENV = "live/dev/env.yaml";

/** Its id is a UUID, so it sorts before "y" and "z", though a plan puts what is unknown last. */
const NET = `resource "terraform_data" "this" {}
output "id" { value = terraform_data.this.id }
`;

test.each(["tofu", "terraform"])("%s: sets pass in any order, and lists only in the approved one", async (binary) => {
  const shop = project({
    ...ROOT,
    [ENV]: `defaults: {tofu: {binary: ${binary}}}
stacks:
  net: {source: net}
  app: {source: app, inputs: {id: '\${outputs.net.id}', first: '\${getenv("FIRST", "deny")}'}}
`,
    "net/main.tf": NET,
    "app/main.tf": `variable "id" { type = string }
variable "first" {}
locals {
  set  = toset(["y", "z", var.id])
  list = concat(var.first == "deny" ? ["deny", "allow"] : ["allow", "deny"], [var.id])
}
resource "terraform_data" "this" { input = { deep = [{ set = local.set, list = local.list }] } }
resource "random_shuffle" "this" { input = local.list }
resource "archive_file" "this" {
  type        = "zip"
  output_path = "out.zip"
  dynamic "source" {
    for_each = ["y", "z", var.id]
    content {
      filename = source.value
      content  = source.value
    }
  }
}
output "both" { value = { set = local.set, list = local.list } }
`,
  });
  await shop.ok("plan --out-dir plans");
  const swapped = await shop.json("apply --plans plans", { env: { FIRST: "allow" } });
  const places = [...swapped.diagnostics[0].message.matchAll(/^(.*) was approved as "deny"/gm)].map(([, at]) => at);
  expect(places.sort()).toEqual([
    "output.both: list[0]",
    "random_shuffle.this: input[0]",
    "terraform_data.this: input.deep[0].list[0]",
  ]);
  expect(swapped.diagnostics[0].message).not.toMatch(/set\[|archive_file/);
  expect((await shop.ok("apply dev/app --plans plans")).statuses).toEqual({ "dev/app": "applied" });
});

test("a set that holds an unknown value has no size and no order yet, at any depth", async () => {
  const uses = {
    size: "size(outputs.net.set)",
    first: "outputs.net.deep.sets[0][0].name",
    list: "size(outputs.net.deep.list)",
    one: "size(outputs.net.one)",
  };
  const inputs = Object.entries(uses).map(([name, use]) => `${name}: '\${${use}}'`);
  const shop = project({
    ...ROOT,
    [ENV]: `stacks:
  net: {source: net, inputs: {copy: b}}
  app: {source: app, inputs: {values: {${inputs.join(", ")}}}}
`,
    "net/main.tf": `variable "copy" {}
resource "terraform_data" "this" { input = var.copy }
locals { names = ["a", terraform_data.this.output] }
output "set" { value = toset([for name in local.names : tostring(name)]) }
output "one" { value = toset([tostring(local.names[1])]) }
output "deep" {
  value = { sets = [toset([for name in local.names : { name = tostring(name) }])], list = local.names }
}
`,
    "app/main.tf": `variable "values" {}
resource "terraform_data" "this" {
  for_each         = toset(["size", "first", "list", "one"])
  triggers_replace = var.values[each.key]
}
`,
  });
  await shop.ok("apply --yes");
  shop.edit(ENV, "copy: b", "copy: a");
  expect(resourceChanges((await shop.ok("plan --out-dir plans")).stack("dev/app"))).toEqual([
    'replace terraform_data.this["first"]',
    'replace terraform_data.this["size"]',
  ]);
  expect(resourceChanges((await shop.ok("apply --plans plans")).stack("dev/app"))).toEqual([
    'replace terraform_data.this["size"]',
  ]);
});
