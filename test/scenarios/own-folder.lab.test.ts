import { join } from "node:path";
import { expect, test } from "vitest";
import { newBackend } from "../support/backend.ts";
import { project, resourceChanges } from "../support/cli.ts";
import { tempDir } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

const ZIP = `
variable "token" {}
variable "word" { default = "" }
data "archive_file" "self" {
  type        = "zip"
  source_dir  = path.module
  output_path = "\${path.module}/../../build/self.zip"
}
resource "terraform_data" "it" {
  input            = filebase64sha256(data.archive_file.self.output_path)
  triggers_replace = var.word
}
`;
const LISTING = `
output "files" { value = { for name in fileset(path.module, "**") : name => filesha1(name) } }
`;
const stack = (binary: string, more = "") =>
  `  app:\n    source: modules/app\n    tofu: {binary: ${binary}}\n    inputs:\n      token: \${secret("token-marker")}\n${more}`;

test.each(["tofu", "terraform"])("under %s, a zip of the module is the same in every checkout", async (binary) => {
  const { env } = await moto();
  const files = {
    "stackctl.yaml": `version: 1\nproject: shop\nstate: {bucket: ${newBackend().bucket}, lock: s3}\n`,
    "live/dev/env.yaml": `stacks:\n${stack(binary)}`,
    "modules/app/main.tf": ZIP + LISTING,
  };
  const plans = tempDir();
  const first = project(files, env);
  await first.ok("bootstrap dev --yes");
  await first.ok(["plan", "dev", "--out-dir", plans]);

  // Another path, and another name for the same endpoint, which is in the backend's settings.
  const elsewhere = { ...env, AWS_ENDPOINT_URL: env.AWS_ENDPOINT_URL!.replace("127.0.0.1", "localhost") };
  const second = project(files, elsewhere, join(tempDir(), "deeper/checkout"));
  await second.ok(["apply", "dev", "--plans", plans]);
  expect(Object.keys((await second.outputs("dev"))["dev/app"].files)).toEqual([
    ".terraform.lock.hcl",
    "main.tf",
    "zzzz_stackctl_override.tf",
  ]);
  // With no change, `exec` has the variables, and has added no file that holds them.
  const planned = await first.run(`exec dev/app -- ${binary} plan -detailed-exitcode -input=false`);
  expect(planned.exitCode, planned.all).toBe(0);
});

test("a preview leaves a zip of the module unknown, so its approval holds", async () => {
  const { env } = await moto();
  const files = {
    // The bucket does not exist yet, so both stacks are planned against a stand-in.
    "stackctl.yaml": `version: 1\nproject: shop\nstate: {bucket: ${newBackend().bucket}, lock: s3}\n`,
    "live/dev/env.yaml": `stacks:\n  base: {source: modules/base}\n${stack("tofu", "      word: ${outputs.base.id}\n")}`,
    "modules/base/main.tf": 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }\n',
    "modules/app/main.tf": ZIP,
  };
  const plans = tempDir();
  const first = project(files, env);
  expect(resourceChanges((await first.ok(["plan", "dev", "--out-dir", plans])).stack("dev/app"))).toEqual([
    "create terraform_data.it",
  ]);
  first.write({ "modules/app/main.tf": ZIP + LISTING });
  expect((await first.ok("plan dev")).stack("dev/app")).toMatchObject({ status: "deferred" });

  const applied = await project(files, env).ok(["apply", "dev", "--plans", plans]);
  expect(applied.statuses).toEqual({ "dev/base": "applied", "dev/app": "applied" });
});
