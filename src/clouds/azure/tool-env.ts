import type { Env } from "../../host/runner.ts";
import { type Endpoints, PUBLIC } from "./endpoints.ts";
import type { Choice, Login } from "./login.ts";
import { oidcTokenFile } from "./oidc-token.ts";

/**
 * The variables of OpenTofu's backend, and of its providers and Pulumi's. They hold the means of signing in and no
 * access token, so a tool renews its own. On GitHub it also asks for its own OIDC tokens.
 */
export function providerVariables(login: Login, choice: Choice, env: Env): Env {
  const subscription = choice.subscription ?? env.ARM_SUBSCRIPTION_ID;
  const always = {
    ARM_SUBSCRIPTION_ID: subscription,
    // The tools refuse these where they differ from what is set here.
    ARM_CLIENT_ID_FILE_PATH: undefined,
    ARM_CLIENT_SECRET_FILE_PATH: undefined,
    ARM_USE_AKS_WORKLOAD_IDENTITY: undefined,
  };
  switch (login.kind) {
    case "cli":
      // OpenTofu passes both to `az`, which then fails.
      return { ...always, ARM_TENANT_ID: subscription ? undefined : (choice.tenant ?? env.ARM_TENANT_ID) };
    case "managed":
      return { ...always, ARM_TENANT_ID: choice.tenant ?? env.ARM_TENANT_ID, ARM_CLIENT_ID: login.clientId };
    case "secret":
      return { ...always, ARM_TENANT_ID: login.tenant, ARM_CLIENT_ID: login.clientId, ARM_CLIENT_SECRET: login.secret };
    case "oidc":
      return {
        ...always,
        ARM_TENANT_ID: login.tenant,
        ARM_CLIENT_ID: login.clientId,
        ARM_USE_OIDC: "true",
        ...("file" in login.token && { ARM_OIDC_TOKEN_FILE_PATH: login.token.file, ARM_OIDC_TOKEN: undefined }),
      };
  }
}

/** The variables of Microsoft's SDKs, which Pulumi's backend, sops and kubelogin read, and those of Ansible's modules. */
export async function sdkVariables(login: Login, choice: Choice, endpoints: Endpoints, env: Env): Promise<Env> {
  const always = {
    ...(choice.subscription && { AZURE_SUBSCRIPTION_ID: choice.subscription }),
    ...(endpoints !== PUBLIC && { AZURE_AUTHORITY_HOST: endpoints.signIn }),
  };
  // Given a subscription alone, Ansible would look for a secret and go no further.
  const source = (name: string): Env => ({ ANSIBLE_AZURE_AUTH_SOURCE: env.ANSIBLE_AZURE_AUTH_SOURCE ?? name });
  if (login.kind === "cli") return { ...always, ...source("cli") };
  if (login.kind === "managed") return { ...always, ...source("msi"), AZURE_CLIENT_ID: login.clientId };
  const { tenant, clientId } = login;
  const application = { ...always, AZURE_CLIENT_ID: clientId, AZURE_TENANT_ID: tenant, AZURE_TENANT: tenant };
  if (login.kind === "secret") return { ...application, AZURE_CLIENT_SECRET: login.secret, AZURE_SECRET: login.secret };
  return { ...application, AZURE_FEDERATED_TOKEN_FILE: await oidcTokenFile(login.token, env) };
}
