import * as z from "zod";
import type { Cloud } from "../cloud.ts";
import { CREDENTIAL_VARIABLES } from "./caller.ts";
import { ci } from "./ci.ts";
import { connect } from "./identities.ts";
import type { GoogleIdentity } from "./identity.ts";
import { kms } from "./kms.ts";
import { managedSecret } from "./secrets.ts";
import { pulumiEnv } from "./tool-env.ts";

export const projectId: z.ZodString = z
  .string()
  .regex(/^([a-z\d.-]+:)?[a-z][a-z\d-]*[a-z\d]$/, "expected a project's id, of lower-case letters, digits and hyphens");
const serviceAccount = z
  .string()
  .regex(/^[a-z\d][\w.-]*(@[a-z\d.-]+)?$/, "expected a service account's email address, or its part before the @");

export const google: Cloud<GoogleIdentity> = {
  name: "google",
  title: "Google Cloud",
  settings: z
    .strictObject({
      project: projectId.describe("The project that tools use. The credentials must reach it before any tool starts."),
      region: z
        .string()
        .regex(/^[a-z]+(-[a-z]+)+\d+$/, "expected a region, such as europe-west1")
        .describe("The region that tools and the backend use."),
      service_account: serviceAccount.describe("Who to run as: an email address, or a name in google.project."),
      plan_service_account: serviceAccount.describe(
        "The service account for commands that write nothing. Default: google.service_account.",
      ),
      workload_identity_provider: z
        .string()
        .regex(
          /^projects\/\d+\/locations\/global\/workloadIdentityPools\/[a-z\d-]+\/providers\/[a-z\d-]+$/,
          "expected projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER",
        )
        .describe("Where a job on GitHub or GitLab exchanges its OIDC token for credentials."),
    })
    .partial(),
  keys: { account: "project", role: "service_account", planRole: "plan_service_account" },
  namesIdentity: ({ project, service_account, plan_service_account }) =>
    (project ?? service_account ?? plan_service_account) !== undefined,
  target: ({ project, region }) => ((project ?? region) === undefined ? undefined : { project, region }),
  overriding: {
    variables: [...CREDENTIAL_VARIABLES, "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_PROJECT"],
    hint: "say who the stack runs as, and where, with google.service_account and google.project",
  },
  connect,
  secrets: { gcpsecret: { arity: 1, read: managedSecret } },
  keyService: kms,
  pulumiEnv,
  ci,
};
