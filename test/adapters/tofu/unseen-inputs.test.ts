import { expect, test } from "vitest";
import { Scope } from "../../../src/adapters/tofu/code/flow.ts";
import { CodeReader } from "../../../src/adapters/tofu/code/reader.ts";
import { inputsBehind, unseenInputs } from "../../../src/adapters/tofu/unseen-inputs.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const FILES = {
  "main.tf": `provider "aws" {
  assume_role { role_arn = local.role }
}
locals { role = "arn:\${var.account}" }
data "aws_ami" "this" { name_regex = var.image }
resource "aws_instance" "this" {
  ami           = data.aws_ami.this.id
  instance_type = var.size
}
resource "aws_db_instance" "this" {
  password_wo = var.password
  identifier  = "\${module.child["a"].name}-\${aws_instance.this.id}"
}
module "child" {
  source   = "./child"
  for_each = var.children
  scripts  = var.scripts
  name     = var.name
}
output "size" { value = var.size }
`,
  "child/main.tf": `resource "terraform_data" "this" {
  for_each = var.scripts
  input    = var.name
  provisioner "local-exec" { command = "\${each.value} \${self.input}" }
}
output "name" { value = var.name }
`,
};

test("inputs are followed to what no plan shows, and to single values, but not through resources", async () => {
  const dir = writeFiles(tempDir(), FILES);
  const root = new Scope(await new CodeReader().read({ dir, generated: {}, flavour: "tofu" }));
  expect(unseenInputs(root, []).sort()).toEqual(["account", "password", "scripts"]);
  expect(unseenInputs(root, [{ address: "aws_instance.this", path: ["ami"] }])).toContain("image");
  const behind = (address: string, ...path: string[]) => inputsBehind(root, { address, path });
  expect(behind("aws_instance.this", "id")).toEqual([]);
  expect(behind("aws_db_instance.this", "identifier")).toEqual(["name"]);
  expect(behind('module.child["a. \\"b]"].terraform_data.this["c"]', "input", "deep")).toEqual(["name"]);
  expect(behind("output.size")).toEqual(["size"]);
});
