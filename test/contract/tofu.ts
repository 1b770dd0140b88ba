import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Fixture, stall } from "./fixture.ts";

const MAIN = `
variable "path" { type = string }
variable "text" { type = any }
variable "literal" { type = any }
variable "digits" { type = string }
variable "release" { type = string }
variable "big" { type = number }
variable "nothing" { type = string }
variable "word" { type = string }
variable "empty" { type = string }
variable "password" { type = string }

resource "local_file" "this" {
  filename = var.path
  content = jsonencode({
    text = var.text, literal = var.literal, digits = var.digits, release = var.release, big = tostring(var.big),
    nothing = var.nothing, word = var.word, empty = var.empty, password = var.password,
  })
}

output "text" { value = var.text }
output "password" { value = var.password }
`;

export const fixture: Fixture = {
  tool: "tofu",
  async start({ dir }) {
    const path = join(dir, "deployed.json");
    const { command, reached } = stall(dir);
    return {
      files: { "main.tf": MAIN },
      stack: { inputs: { path } },
      inspection: { command: "tofu state list", prints: "local_file.this" },
      broken: { files: { "main.tf": `${MAIN}\nlocals { a = local.missing }\n` }, message: "undeclared local value" },
      slow: {
        files: {
          "slow.tf": `resource "terraform_data" "slow" {\n  provisioner "local-exec" { command = "${command}" }\n}\n`,
        },
        reached,
      },
      deployed: () => readFile(path, "utf8").then(JSON.parse, () => undefined),
      tamper: () => writeFile(path, "{}\n"),
    };
  },
};
