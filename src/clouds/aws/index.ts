import * as z from "zod";
import type { Cloud } from "../cloud.ts";
import { ci } from "./ci.ts";
import { connect } from "./identities.ts";
import type { AwsIdentity } from "./identity.ts";
import { kms } from "./kms.ts";
import { managedSecret, parameter } from "./secrets.ts";
import { pulumiEnv } from "./tool-config.ts";

const text = z.string().min(1, "it can't be empty");

export const aws: Cloud<AwsIdentity> = {
  name: "aws",
  title: "AWS",
  settings: z
    .strictObject({
      region: text.describe("The region that tools and the backend use."),
      profile: text.describe("The profile in the caller's AWS configuration to start from."),
      account: z
        .string()
        .regex(/^\d{12}$/, "an AWS account id has 12 digits")
        .describe("STS must confirm this account before any tool starts."),
      role: text.describe("The role to run as: an ARN, or a name in aws.account."),
      plan_role: text.describe("The role for commands that write nothing. Default: aws.role."),
      external_id: text.describe("The external id to give when assuming a role."),
    })
    .partial(),
  keys: { account: "account", role: "role", planRole: "plan_role" },
  namesIdentity: ({ account, role, plan_role, profile }) => (account ?? role ?? plan_role ?? profile) !== undefined,
  // Stored digests cover these two, even where neither is set.
  target: ({ account, region }) => ({ account, region }),
  overriding: {
    variables: ["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONFIG_FILE"],
    hint: "say who the stack runs as with aws.profile or aws.role",
  },
  connect,
  secrets: { ssm: { arity: 1, read: parameter }, secretsmanager: { arity: 1, read: managedSecret } },
  keyService: kms,
  pulumiEnv,
  ci,
};
