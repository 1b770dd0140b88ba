import { type Files, moduleOf } from "./estate.ts";

/** The estates share one moto, so their parameters need different names. */
const parameter = (estate: string): string => `provider "aws" {}
resource "aws_ssm_parameter" "this" {
  name           = "${estate}-\${var.name}"
  type           = "String"
  insecure_value = jsonencode(var.upstream)
}`;

export const ON_AWS: Files = moduleOf(parameter("small"), "aws_ssm_parameter.this.arn");

/** Twenty types of resource. The variable `revision` changes one of them, and no output. */
export const TWENTY_TYPES: Files = moduleOf(
  `${parameter("varied")}
variable "revision" { default = "0" }
locals {
  allow  = { Effect = "Allow", Action = "logs:PutLogEvents", Resource = "*" }
  assume = { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }
}
resource "aws_iam_role" "this" {
  name               = var.name
  description        = "Revision \${var.revision}"
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [local.assume] })
}
resource "aws_iam_policy" "this" {
  name   = var.name
  policy = jsonencode({ Version = "2012-10-17", Statement = [local.allow] })
}
resource "aws_iam_role_policy_attachment" "this" {
  role       = aws_iam_role.this.name
  policy_arn = aws_iam_policy.this.arn
}
resource "aws_iam_role_policy" "this" {
  name   = var.name
  role   = aws_iam_role.this.name
  policy = aws_iam_policy.this.policy
}
resource "aws_iam_instance_profile" "this" { name = var.name }
resource "aws_iam_user" "this" { name = var.name }
resource "aws_iam_group" "this" { name = var.name }
resource "aws_cloudwatch_log_group" "this" { name = var.name }
resource "aws_cloudwatch_log_stream" "this" {
  name           = var.name
  log_group_name = aws_cloudwatch_log_group.this.name
}
resource "aws_cloudwatch_event_rule" "this" {
  name                = var.name
  schedule_expression = "rate(1 day)"
}
resource "aws_sns_topic" "this" { name = var.name }
resource "aws_ecr_repository" "this" { name = var.name }
resource "aws_iam_access_key" "this" { user = aws_iam_user.this.name }
resource "aws_secretsmanager_secret" "this" { name = var.name }
resource "aws_vpc" "this" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "this" {
  vpc_id     = aws_vpc.this.id
  cidr_block = "10.0.1.0/24"
}
resource "aws_security_group" "this" { vpc_id = aws_vpc.this.id }
resource "aws_route_table" "this" { vpc_id = aws_vpc.this.id }
resource "aws_internet_gateway" "this" { vpc_id = aws_vpc.this.id }`,
  "aws_ssm_parameter.this.arn",
);

export const ON_GOOGLE: Files = moduleOf(
  'resource "google_pubsub_topic" "this" { name = var.name }',
  "google_pubsub_topic.this.id",
);

export const ON_AZURE: Files = moduleOf(
  `provider "azurerm" {
  features {}
}
resource "azurerm_resource_group" "this" {
  name     = var.name
  location = "westeurope"
}`,
  "azurerm_resource_group.this.id",
);
