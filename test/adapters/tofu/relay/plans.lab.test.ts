import { SSM } from "@aws-sdk/client-ssm";
import { expect, it } from "vitest";
import { toPlain } from "../../../../src/core/json.ts";
import { PROVIDER_FOR_EACH, REFACTORING } from "../../../parity/tofu-fixtures.ts";
import { moto } from "../../../support/moto.ts";
import { actions, shown, tofuRig } from "../rig.ts";

const REGISTRIES = { tofu: "registry.opentofu.org", terraform: "registry.terraform.io" };

const ON_AWS = {
  "modules/app/aws.tf": `
    terraform {
      required_providers {
        aws = { source = "hashicorp/aws" }
      }
    }
    provider "aws" { region = "us-east-1" }
    provider "aws" {
      alias  = "west"
      region = "eu-west-1"
    }
    data "aws_region" "home" {}
    module "west" {
      source    = "../west"
      providers = { aws = aws.west }
    }
    output "regions" { value = [data.aws_region.home.region, module.west.region] }
    output "service" { value = provider::aws::arn_parse("arn:aws:iam::123456789012:role/app").service }

    ephemeral "aws_ssm_parameter" "token" { arn = "arn:aws:ssm:us-east-1:123456789012:parameter/relay/adopted" }
    resource "aws_ssm_parameter" "copy" {
      name             = "/relay/copy"
      type             = "SecureString"
      value_wo         = ephemeral.aws_ssm_parameter.token.value
      value_wo_version = 1
    }
    resource "aws_ssm_parameter" "adopted" {
      name  = "/relay/adopted"
      type  = "String"
      value = "there"
    }
    import {
      to = aws_ssm_parameter.adopted
      id = "/relay/adopted"
    }
    resource "aws_cloudwatch_event_rule" "upgraded" {
      name                = "nightly"
      schedule_expression = "rate(1 day)"
    }
    moved {
      from = aws_cloudwatch_event_rule.old
      to   = aws_cloudwatch_event_rule.upgraded
    }
    removed {
      from = aws_iam_group.forgotten
      lifecycle { destroy = false }
    }
    check "caller" {
      data "aws_partition" "this" {}
      assert {
        condition     = data.aws_partition.this.partition == "aws"
        error_message = "Another partition."
      }
    }`,
  "modules/west/main.tf": `
    data "aws_region" "this" {}
    resource "aws_sns_topic" "this" { name = "west" }
    output "region" { value = data.aws_region.this.region }`,
  "modules/app/instances.tofu": `
    variable "places" { default = ["ap-south-1", "ca-central-1"] }
    provider "aws" {
      alias    = "each"
      for_each = toset(var.places)
      region   = each.key
    }
    data "aws_region" "each" {
      for_each = toset([for place in var.places : place])
      provider = aws.each[each.key]
    }
    output "instances" { value = values(data.aws_region.each)[*].region }`,
};

/** The rule has the provider's schema of version 0, and no file names the type of the user. */
function oldState(registry: string): Buffer {
  const resource = (type: string, name: string, attributes: object) => ({
    ...{ mode: "managed", type, name, provider: `provider["${registry}/hashicorp/aws"]` },
    instances: [{ schema_version: 0, attributes }],
  });
  const rule = { id: "nightly", name: "nightly", schedule_expression: "rate(1 day)", is_enabled: false };
  const resources = [
    resource("aws_cloudwatch_event_rule", "old", rule),
    resource("aws_iam_group", "forgotten", { id: "team", name: "team" }),
    resource("aws_iam_user", "left", { id: "left", name: "left" }),
  ];
  return Buffer.from(JSON.stringify({ version: 4, serial: 3, lineage: "old", outputs: {}, resources }));
}

/** A plan without its time. The tool lists relevant attributes in no fixed order. */
async function comparable(plan: any) {
  const { timestamp, relevant_attributes = [], ...rest } = toPlain(await plan.native()) as any;
  return { ...rest, relevant: relevant_attributes.map((one: object) => JSON.stringify(one)).sort() };
}

it.each(["tofu", "terraform"] as const)("%s makes the same plan through the relay as without it", async (binary) => {
  const { env, endpoint } = await moto();
  const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
  const parameter = { Name: "/relay/adopted", Type: "String", Value: "there", Overwrite: true } as const;
  await new SSM({ endpoint, region: "us-east-1", credentials }).putParameter(parameter);
  const files = { ...REFACTORING.create, ...REFACTORING.change, ...PROVIDER_FOR_EACH, ...ON_AWS };

  const planWith = async (schemaCache: boolean) => {
    const rig = await tofuRig(files, { env, schemaCache });
    await rig.store.write("shop/dev/app/terraform.tfstate", oldState(REGISTRIES[binary]));
    const plan = await rig.plan({ source: "modules/app", settings: { binary }, args: ["-refresh=false"] });
    return { plan, commands: rig.started(), relayed: rig.relayed };
  };
  const [relayed, bare] = await Promise.all([planWith(true), planWith(false)]);
  expect(await comparable(relayed.plan)).toEqual(await comparable(bare.plan));
  expect([relayed.relayed, bare.relayed]).toEqual([["plan", "show"], []]);
  expect(relayed.commands).toEqual(bare.commands);

  // The two are equal by now. These show that both did the work.
  expect(shown(relayed.plan.outputs)).toMatchObject({
    regions: ["us-east-1", "eu-west-1"],
    service: "iam",
    ...(binary === "tofu" && { instances: ["ap-south-1", "ca-central-1"] }),
  });
  const { prior_state } = await comparable(relayed.plan);
  const rule = prior_state.values.root_module.resources.find(({ name }: any) => name === "upgraded");
  expect([rule.schema_version, rule.values.state]).toEqual([1, "DISABLED"]);
  expect(actions(relayed.plan)).toEqual(
    expect.arrayContaining([
      "delete aws_iam_user.left",
      "forget aws_iam_group.forgotten",
      "create aws_ssm_parameter.copy",
    ]),
  );
});
