// This file loads Microsoft's identity library, so it is imported on first use.
import {
  type AccessToken,
  AzureCliCredential,
  ClientAssertionCredential,
  ClientSecretCredential,
  ManagedIdentityCredential,
  type TokenCredential,
} from "@azure/identity";
import { type Failure, failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { Endpoints } from "./endpoints.ts";
import { troubleOf } from "./errors.ts";
import { type Choice, type Login, NO_CREDENTIALS_HINT } from "./login.ts";
import { oidcToken } from "./oidc-token.ts";
import { retrying } from "./retry.ts";
import { httpClient } from "./transport.ts";

/** Gets a new access token for a scope. */
export async function signIn(
  scope: string,
  login: Login,
  choice: Choice,
  endpoints: Endpoints,
  env: Env,
): Promise<AccessToken> {
  const assertion = login.kind === "oidc" ? await oidcToken(login.token, env) : "";
  const host = login.kind === "managed" ? "this machine's identity service" : new URL(endpoints.signIn).host;
  return retrying({ doing: "sign in to Azure", host }, async () => {
    // The library's errors hide whether another try may help, and some of them hide the server's reason.
    let trouble: unknown;
    let reason: string | undefined;
    const sendRequest: ReturnType<typeof httpClient>["sendRequest"] = async (request) => {
      const response = await httpClient(env)
        .sendRequest(request)
        .catch((thrown: unknown) => {
          trouble = thrown;
          throw thrown;
        });
      const answer = { statusCode: response.status, name: "", response };
      trouble = troubleOf(answer) === "busy" ? answer : undefined;
      reason = /AADSTS\d+:.*?(?=\\r|\s*Trace ID|",)/.exec(response.bodyAsText ?? "")?.[0];
      return response;
    };
    const options = {
      authorityHost: endpoints.signIn,
      // That look-up asks the public cloud about the authority, which is already known.
      disableInstanceDiscovery: true,
      httpClient: { sendRequest },
      retryOptions: { maxRetries: 0 },
    };
    const credential = (): TokenCredential => {
      switch (login.kind) {
        case "secret":
          return new ClientSecretCredential(login.tenant, login.clientId, login.secret, options);
        case "oidc":
          return new ClientAssertionCredential(login.tenant, login.clientId, async () => assertion, options);
        case "managed":
          return new ManagedIdentityCredential({ ...options, clientId: login.clientId });
        case "cli":
          // The CLI refuses to be given both, and a subscription tells it the tenant.
          return new AzureCliCredential(
            choice.subscription ? { subscription: choice.subscription } : { tenantId: choice.tenant },
          );
      }
    };
    try {
      return (await credential().getToken(scope)) as AccessToken;
    } catch (thrown) {
      throw trouble ?? refusal((thrown as Error).message, reason, login, choice);
    }
  });
}

function refusal(message: string, serversReason: string | undefined, login: Login, { subscription }: Choice): Failure {
  const reason = serversReason ?? message.trim().split("\n")[0];
  if (login.kind === "managed") {
    return failure("azure-no-credentials", `this machine's managed identity gave no token\n${reason}`, {
      hint: "check that the identity is assigned to this machine, or unset ARM_USE_MSI",
    });
  }
  if (login.kind !== "cli") {
    const means =
      login.kind === "secret"
        ? "the client secret"
        : "that the client has a federated credential for this job's subject";
    return failure(
      "azure-credentials-invalid",
      `could not sign in to Azure as the client ${login.clientId}\n${reason}`,
      {
        hint: `check the client id, the tenant (${login.tenant}), and ${means}`,
      },
    );
  }
  if (/Subscription '.*' not found/.test(message)) {
    return failure(
      "azure-wrong-subscription",
      `azure.subscription is ${subscription}, which the Azure CLI's login does not reach`,
      {
        hint: "check the id, and run `az login` as someone with a role in it; `az account list` shows those that it reaches",
      },
    );
  }
  const cause = /could not be found/.test(message)
    ? "the Azure CLI is not installed"
    : `the Azure CLI gave no token\n${reason}`;
  return failure("azure-no-credentials", `there are no Azure credentials in the environment, and ${cause}`, {
    hint: NO_CREDENTIALS_HINT,
  });
}
