import { readFileSync } from "node:fs";
import { type Failure, failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";

/** Who the files say to be. `clientId` is the one for the kind of access at hand. */
export interface Choice {
  readonly subscription?: string;
  readonly tenant?: string;
  readonly location?: string;
  readonly clientId?: string;
}

interface Application {
  readonly tenant: string;
  readonly clientId: string;
}

/** Where an OIDC token comes from: a variable, a file that someone keeps fresh, or GitHub on request. */
export type TokenSource = { readonly text: string } | { readonly file: string } | { readonly github: true };

/** A way of signing in. */
export type Login =
  | (Application & { readonly kind: "secret"; readonly secret: string })
  | (Application & { readonly kind: "oidc"; readonly token: TokenSource })
  | { readonly kind: "managed"; readonly clientId?: string }
  | { readonly kind: "cli" };

export const NO_CREDENTIALS_HINT =
  "run `az login`; in CI, set azure.client_id and azure.tenant for OIDC, or ARM_CLIENT_SECRET";

/** Picks the login as OpenTofu and its providers do: from the same variables, and in the same order. */
export function chooseLogin(choice: Choice, env: Env): Login {
  const callersClient = env.ARM_CLIENT_ID || textIn("ARM_CLIENT_ID_FILE_PATH", env) || env.AZURE_CLIENT_ID;
  const clientId = choice.clientId ?? (callersClient || undefined);
  function application(means: string): Application {
    const tenant = choice.tenant ?? (env.ARM_TENANT_ID || env.AZURE_TENANT_ID);
    if (tenant && clientId) return { tenant, clientId };
    const [lacking, hint] = clientId
      ? ["tenant", "azure.tenant or ARM_TENANT_ID"]
      : ["client", "azure.client_id or ARM_CLIENT_ID"];
    throw failure("azure-no-credentials", `there is ${means} for Azure, but no ${lacking} to sign in to with it`, {
      hint: `set ${hint}`,
    });
  }

  const certificate = ["ARM_CLIENT_CERTIFICATE", "ARM_CLIENT_CERTIFICATE_PATH", "AZURE_CLIENT_CERTIFICATE_PATH"].find(
    (name) => env[name],
  );
  if (certificate) {
    throw failure("azure-no-credentials", `${certificate} is set, but stackctl can't sign in with a certificate`, {
      hint: "unset it, and run `az login --service-principal --certificate FILE` first",
    });
  }
  const secret = env.ARM_CLIENT_SECRET || textIn("ARM_CLIENT_SECRET_FILE_PATH", env) || env.AZURE_CLIENT_SECRET;
  if (secret) {
    // To go on as the secret's owner would let a plan run as the client that deploys.
    if (callersClient && clientId?.toLowerCase() !== callersClient.toLowerCase())
      throw othersSecret(callersClient, clientId);
    return { kind: "secret", ...application("a client secret"), secret };
  }
  const token = tokenSource(env, switchIn(env.ARM_USE_OIDC) ?? choice.clientId !== undefined);
  if (token) return { kind: "oidc", ...application("an OIDC token"), token };
  if (switchIn(env.ARM_USE_MSI)) return { kind: "managed", clientId };
  if (switchIn(env.ARM_USE_CLI) ?? true) return { kind: "cli" };
  throw failure("azure-no-credentials", "there are no Azure credentials, and ARM_USE_CLI rules out the Azure CLI", {
    hint: "set ARM_CLIENT_SECRET, ARM_USE_OIDC or ARM_USE_MSI, or unset ARM_USE_CLI and run `az login`",
  });
}

/** Kubernetes sets its variable only where workload identity is wanted, so that one needs no switch. */
function tokenSource(env: Env, wanted: boolean): TokenSource | undefined {
  if (wanted && env.ARM_OIDC_TOKEN_FILE_PATH) return { file: env.ARM_OIDC_TOKEN_FILE_PATH };
  if (wanted && env.ARM_OIDC_TOKEN) return { text: env.ARM_OIDC_TOKEN };
  if (wanted && env.ACTIONS_ID_TOKEN_REQUEST_URL && env.ACTIONS_ID_TOKEN_REQUEST_TOKEN) return { github: true };
  return env.AZURE_FEDERATED_TOKEN_FILE ? { file: env.AZURE_FEDERATED_TOKEN_FILE } : undefined;
}

function othersSecret(owner: string, wanted: string | undefined): Failure {
  return failure(
    "azure-no-credentials",
    `this command acts as the client ${wanted}, but the secret is that of ${owner}`,
    {
      hint: `set ARM_CLIENT_ID and ARM_CLIENT_SECRET to those of ${wanted}, or sign in through OIDC, which serves both`,
    },
  );
}

/** As Go reads a boolean. Undefined where the variable is empty or not set. */
function switchIn(value: string | undefined): boolean | undefined {
  return value ? /^(1|t|true)$/i.test(value) : undefined;
}

function textIn(variable: string, env: Env): string | undefined {
  const file = env[variable];
  return file && readCredential(file);
}

export function readCredential(file: string): string {
  try {
    return readFileSync(file, "utf8").trim();
  } catch (thrown) {
    throw failure("azure-no-credentials", `can't read a file of Azure credentials: ${(thrown as Error).message}`, {
      hint: "correct or unset the ARM_ or AZURE_ variable that names it",
    });
  }
}
