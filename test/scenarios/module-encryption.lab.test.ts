import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesHolding, project } from "../support/cli.ts";
import { labEnv } from "../support/lab.ts";

const STATE = "stackctl.state/shop/dev/vault/terraform.tfstate";
const ENVIRONMENT = `stacks:
  vault:
    source: modules/vault
    inputs:
      passphrase: \${secret(getenv("PHRASE"))}
      word: visible
  app:
    source: modules/app
    inputs:
      word: \${outputs.vault.word}
`;

// The key comes from an input, a var file, a default in JSON syntax and a file outside the module.
const VAULT = `
terraform {
  encryption {
    key_provider "pbkdf2" "mine" {
      passphrase = "\${var.passphrase}-\${local.rest}"
      iterations = 200000
    }
    method "aes_gcm" "mine" { keys = key_provider.pbkdf2.mine }
    state {
      method   = method.aes_gcm.mine
      enforced = true
    }
    plan { method = method.aes_gcm.mine }
  }
}
variable "passphrase" { sensitive = true }
variable "pepper" {}
variable "word" {}
locals {
  rest = join("-", [var.pepper, local.json, file("\${path.module}/../../keys/salt")])
  made = terraform_data.it.id
}
resource "terraform_data" "it" { input = var.word }
output "word" { value = var.word }
`;

test("a module's own encryption block works, its outputs are read, and its rescue file can be pushed", async () => {
  const cli = project(
    {
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": ENVIRONMENT,
      "modules/vault/main.tf": VAULT,
      "modules/vault/more.tf.json": '{"variable": {"j": {"default": "j"}}, "locals": {"json": "${var.j}"}}',
      "modules/vault/terraform.tfvars": 'pepper = "black"\nword = "overridden"\n',
      "modules/app/main.tf": 'variable "word" {}\noutput "word" { value = var.word }\n',
      "keys/salt": "sea",
    },
    labEnv({ PHRASE: "correct horse battery staple" }),
  );
  await cli.ok("apply dev --yes");
  const encrypted = cli.read(STATE);
  expect(encrypted).toContain("encrypted_data");
  expect(await cli.outputs("dev")).toEqual({ "dev/vault": { word: "visible" }, "dev/app": { word: "visible" } });
  const wrong = await cli.json("plan dev/vault", { env: { PHRASE: "another long passphrase" } });
  expect(wrong.diagnostics).toMatchObject([{ code: "encrypted-state", hint: expect.stringContaining("block") }]);

  const receipt = "stackctl.state/shop/_stackctl/receipts/dev/vault.json";
  for (const file of [STATE, receipt]) rmSync(join(cli.root, file));
  const rescue = join(cli.root, "stackctl.state/_rescue/dev/vault.state");
  cli.write({ "stackctl.state/_rescue/dev/vault.state": encrypted });
  const pushed = await cli.run(["exec", "dev/vault", "--allow-new", "dev", "--", "tofu", "state", "push", rescue]);
  expect(pushed.exitCode, pushed.all).toBe(0);
  expect([cli.read(STATE).includes("encrypted_data"), cli.exists("stackctl.state/_rescue/dev/vault.state")]).toEqual([
    true,
    false,
  ]);
  expect(filesHolding(cli.root, "correct horse")).toEqual([]);

  cli.write({
    "live/prod/env.yaml": ENVIRONMENT.replace(
      "    inputs:",
      "    tofu: {encryption: {passphrase: sixteen-characters}}\n    inputs:",
    ),
  });
  expect((await cli.json("plan prod/vault")).codes).toEqual(["encryption-conflict"]);
});
