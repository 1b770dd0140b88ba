import { ListBucketsCommand, S3Client } from "@aws-sdk/client-s3";
import { describe, expect, test } from "vitest";
import { CHAIN, chain, chainOnS3 } from "../support/chain.ts";
import { resourceChanges } from "../support/cli.ts";

describe.each(["tofu", "terraform"])("with %s", (binary) => {
  test("a chain is planned with what each dependency will output, from fresh to replaced", async () => {
    const shop = await chainOnS3({ "live/tool.yaml": `defaults: {tofu: {binary: ${binary}}}\n` });

    // With no bucket, every stack shows its creates, and nothing is written.
    const fresh = await shop.ok("run-all plan");
    expect(fresh.stacks.map(resourceChanges)).toEqual(Array(3).fill(["create terraform_data.this"]));
    expect(fresh.stacks.map((stack: any) => stack.waits_for)).toEqual([[], ["dev/net.id"], ["dev/db.id"]]);
    expect(fresh.missing_backend).toMatchObject([{ kind: "bucket", name: shop.bucket }]);
    const credentials = { accessKeyId: "test", secretAccessKey: "test" };
    const { Buckets } = await new S3Client({ endpoint: shop.endpoint, region: "us-east-1", credentials }).send(
      new ListBucketsCommand(),
    );
    expect(Buckets?.map(({ Name }) => Name) ?? []).not.toContain(shop.bucket);

    await shop.ok("run-all apply --yes");
    expect((await shop.json("plan --detailed-exitcode")).exit_code).toBe(0);

    // An input that is output as it is reaches the next stack's plan.
    shop.edit("live/dev/env.yaml", "10.0.0.0/16", "10.9.0.0/16");
    const updated = await shop.run("plan --detailed-exitcode");
    expect(updated.exitCode).toBe(2);
    expect(updated.stdout.split("dev/db")[1]).toContain('"10.0.0.0/16" -> "10.9.0.0/16"');
    expect(updated.stdout).toMatch(/dev\/app +(tofu +)?unchanged/);
    shop.edit("live/dev/env.yaml", "10.9.0.0/16", "10.0.0.0/16");

    // A replacement upstream shows the replacements that it causes.
    shop.edit("modules/net/main.tf", "generation 1", "generation 2");
    const replaced = await shop.ok("plan");
    expect(replaced.stacks.map(resourceChanges)).toEqual(Array(3).fill(["replace terraform_data.this"]));
  });
});

test("a new output and its first use plan and apply in one run, and not one at a time", async () => {
  const shop = chain();
  await shop.ok("apply dev/net dev/db --yes");
  shop.write({
    "modules/net/more.tf": 'output "zone" { value = "z-${terraform_data.this.id}" }\noutput "none" { value = null }\n',
    "modules/db/more.tf": 'variable "zone" {}\nvariable "none" {}\noutput "got" { value = [var.zone, var.none] }\n',
    "live/more.yaml": "stacks:\n  db:\n    inputs:\n      zone: ${outputs.net.zone}\n      none: ${outputs.net.none}\n",
  });
  expect((await shop.json("apply dev/db --yes")).codes).toContain("not-applied");
  expect((await shop.ok("plan dev/db...")).stack("dev/db")).toMatchObject({ status: "planned", waits_for: [] });
  await shop.ok("apply dev/db... --yes");
  const outputs = await shop.outputs("dev/db...");
  expect(outputs["dev/db"].got).toEqual([`z-${outputs["dev/net"].id}`, null]);
  expect((await shop.ok("apply dev/db --yes")).statuses).toEqual({ "dev/db": "unchanged" });
});

test("an unknown count defers its stack and names the output, and one apply finishes all", async () => {
  const shop = chain({
    "modules/net/more.tf": 'output "ids" { value = split("-", terraform_data.this.id) }\n',
    "modules/db/more.tf":
      'variable "ids" { type = list(string) }\nresource "terraform_data" "each" { count = length(var.ids) }\n',
    "live/more.yaml": "stacks:\n  db:\n    inputs:\n      ids: ${outputs.net.ids}\n",
  });
  const plan = await shop.json("plan --detailed-exitcode");
  expect(plan.exit_code).toBe(2);
  expect(plan.statuses).toEqual({ "dev/net": "planned", "dev/db": "deferred", "dev/app": "planned" });
  expect(plan.stack("dev/db").waits_for).toContain("dev/net.ids");
  const applied = await shop.ok("apply --yes");
  expect(Object.values(applied.statuses)).toEqual(["applied", "applied", "applied"]);
  expect(resourceChanges(applied.stack("dev/db"))).toHaveLength(6);
});

test("an unknown that reaches a provider through a local defers, and no plan runs", async () => {
  const shop = chain({
    "modules/db/provider.tf": 'locals { region = "eu-${var.net_id}" }\nprovider "aws" { region = local.region }\n',
  });
  const db = (await shop.ok("plan dev/db...")).stack("dev/db");
  expect(db).toMatchObject({ status: "deferred", waits_for: ["dev/net.id"], changes: [] });
  expect(shop.exists(db.log) ? shop.read(db.log) : "").not.toMatch(/\$ tofu plan/);
});

test("a preview that breaks prevent_destroy, or has a syntax error, fails and is not deferred", async () => {
  const shop = chain();
  shop.edit("modules/db/main.tf", "  input ", "  lifecycle { prevent_destroy = true }\n  input ");
  await shop.ok("apply dev/db... --yes");
  shop.edit("modules/net/main.tf", "generation 1", "generation 2");
  const prevented = await shop.json("plan");
  expect(prevented).toMatchObject({ exit_code: 1, statuses: { "dev/db": "failed", "dev/app": "skipped" } });
  expect(prevented.diagnostics[0].message).toContain("prevent_destroy");

  shop.write({ "modules/db/main.tf": `${CHAIN["modules/db/main.tf"]}resource "terraform_data" {{\n` });
  const broken = await shop.json("plan");
  expect(broken).toMatchObject({ exit_code: 1, statuses: { "dev/db": "failed" } });
  expect(broken.text).toContain("modules/db/main.tf");
});

test("the detailed exit code is 1 for any failure, else 2 for any change, in every order of ending", async () => {
  const names = ["a", "b", "c"];
  const stacks = (...modes: string[]) =>
    `stacks:\n${names.map((name, at) => `  ${name}: {source: modules/one, inputs: {mode: ${modes[at]}}}\n`).join("")}`;
  const shop = chain({
    "live/stacks.yaml": stacks("same", "same", "same"),
    "modules/one/main.tf": `variable "mode" {
  validation {
    condition     = var.mode != "fail"
    error_message = "told to fail"
  }
}
resource "terraform_data" "this" { input = var.mode }
`,
  });
  await shop.ok("apply --yes");
  const exitCode = async (modes: string) => {
    shop.write({ "live/stacks.yaml": stacks(...modes.split(" ")) });
    return (await shop.run("run --all --parallelism 1 -- plan -detailed-exitcode")).exitCode;
  };
  const orders = ["fail new same", "fail same new", "new fail same", "same fail new", "new same fail", "same new fail"];
  for (const order of orders) expect(await exitCode(order), order).toBe(1);
  for (const order of ["new same same", "same new same", "same same new"]) expect(await exitCode(order), order).toBe(2);
  expect(await exitCode("same same same")).toBe(0);
  expect((await shop.run("plan --detailed-exitcode --no-such-flag")).exitCode).toBe(1);
});
