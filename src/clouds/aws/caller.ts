import { homedir } from "node:os";
import { join } from "node:path";
import { Failure, failure, suggest } from "../../core/diagnostics.ts";
import { field } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import { shellWord } from "../../host/shell.ts";
import type { Ask } from "../cloud.ts";
import { awsFailure, troubleOf } from "./errors.ts";
import type { AwsCredentials } from "./identity.ts";
import { endpointOf, transport } from "./service.ts";

/** Where the caller's credentials come from. stackctl and the tools both go by this, so they are the same caller. */
export type CredentialSource =
  | { readonly kind: "keys"; readonly keys: AwsCredentials; readonly variable?: string }
  | { readonly kind: "profile"; readonly name: string; readonly mfa: boolean }
  | { readonly kind: "web-identity"; readonly roleArn: string; readonly tokenFile: string; readonly session?: string }
  | { readonly kind: "container" | "instance" };

/** Whoever runs stackctl, before any role of ours. */
export interface Caller {
  readonly source: CredentialSource;
  /** The profile in force. Its other settings apply wherever the credentials come from. */
  readonly profile: Readonly<Record<string, string | undefined>>;
  readonly region?: string;
}

const CREDENTIAL_SETTINGS = /^(aws_access_key_id|role_arn|credential_process|sso_session|sso_start_url|login_session)$/;

/** In the order of the AWS CLI and the Go SDK. The JavaScript SDK alone puts AWS_PROFILE above the keys. */
export async function findCaller(chosenProfile: string | undefined, env: Env): Promise<Caller> {
  const { parseKnownFiles } = await import("@smithy/core/config");
  const profiles = await parseKnownFiles(sharedFiles(env));
  const name = chosenProfile ?? (env.AWS_PROFILE || env.AWS_DEFAULT_PROFILE || "default");
  const profile = field(profiles, name);
  if (profile === undefined && name !== "default") {
    throw failure("aws-unknown-profile", `there is no AWS profile "${name}" in ${sharedFiles(env).configFilepath}`, {
      hint: suggest(name, Object.keys(profiles)) ?? `create it with \`aws configure --profile ${name}\``,
    });
  }
  const hasCredentials = Object.keys(profile ?? {}).some((setting) => CREDENTIAL_SETTINGS.test(setting));
  const container = env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI;
  const chain = new Set([profile]);
  for (const link of chain) if (link?.role_arn && link.source_profile) chain.add(field(profiles, link.source_profile));
  const mfa = [...chain].some((link) => link?.role_arn && link.mfa_serial);
  const stored: CredentialSource = hasCredentials
    ? { kind: "profile", name, mfa }
    : { kind: container ? "container" : "instance" };
  return {
    source: (chosenProfile === undefined && sourceIn(env)) || stored,
    profile: profile ?? {},
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || profile?.region,
  };
}

export function keysIn(env: Env): AwsCredentials | undefined {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId || !secretAccessKey) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined };
}

function sourceIn(env: Env): CredentialSource | undefined {
  const keys = keysIn(env);
  if (keys) return { kind: "keys", keys };
  const { AWS_ROLE_ARN: roleArn, AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile } = env;
  if (!roleArn || !tokenFile) return undefined;
  return { kind: "web-identity", roleArn, tokenFile, session: env.AWS_ROLE_SESSION_NAME || undefined };
}

export function sharedFiles(env: Env): { filepath: string; configFilepath: string } {
  const expand = (path: string): string => path.replace(/^~\/(.*)/, (_, rest) => join(env.HOME ?? homedir(), rest));
  return {
    filepath: expand(env.AWS_SHARED_CREDENTIALS_FILE || "~/.aws/credentials"),
    configFilepath: expand(env.AWS_CONFIG_FILE || "~/.aws/config"),
  };
}

/** Fresh credentials of the caller. `region` is where STS is asked, if the source needs it. */
export async function callerCredentials(
  source: CredentialSource,
  region: string,
  env: Env,
  ask?: Ask,
): Promise<AwsCredentials> {
  if (source.kind === "keys") return { ...source.keys };
  const sdk = await import("@aws-sdk/credential-providers");
  const endpoint = endpointOf("STS", env);
  // SSO has a region and an endpoint of its own, so ours go to the STS client alone.
  const clientConfig = await transport("STS", { region, endpoint }, env);
  const sts = { ...clientConfig, region, endpoint };
  const roleAssumers = async (): Promise<object> => {
    const { getDefaultRoleAssumer, getDefaultRoleAssumerWithWebIdentity } = await import("@aws-sdk/client-sts");
    return {
      roleAssumer: getDefaultRoleAssumer(sts),
      roleAssumerWithWebIdentity: getDefaultRoleAssumerWithWebIdentity(sts),
    };
  };
  try {
    switch (source.kind) {
      case "profile": {
        const options = { ...sharedFiles(env), ...(await roleAssumers()), clientConfig };
        const mfaCodeProvider = (serial: string): Promise<string> => mfaCode(source.name, serial, ask);
        return await sdk.fromIni({ ...options, mfaCodeProvider, profile: source.name, ignoreCache: true })();
      }
      case "web-identity": {
        const role = { roleArn: source.roleArn, roleSessionName: source.session };
        return await sdk.fromTokenFile({ ...role, webIdentityTokenFile: source.tokenFile, clientConfig: sts })();
      }
      case "container":
        return await sdk.fromHttp({
          awsContainerCredentialsFullUri: env.AWS_CONTAINER_CREDENTIALS_FULL_URI,
          awsContainerCredentialsRelativeUri: env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI,
          awsContainerAuthorizationToken: env.AWS_CONTAINER_AUTHORIZATION_TOKEN,
          awsContainerAuthorizationTokenFile: env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE,
        })();
      case "instance":
        if (env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === "true") throw new Error("instance metadata is off");
        return await sdk.fromInstanceMetadata()();
    }
  } catch (thrown) {
    if (thrown instanceof Failure) throw thrown;
    if (source.kind === "instance" || source.kind === "container" || !troubleOf(thrown)) throw unusable(source, thrown);
    throw awsFailure(thrown, { permission: "sts:AssumeRole", resource: describe(source) }, { region, endpoint });
  }
}

async function mfaCode(profile: string, serial: string, ask: Ask | undefined): Promise<string> {
  const code = (await ask?.(`MFA code for ${serial}:`))?.replaceAll(" ", "");
  if (code !== undefined && /^\d{6}$/.test(code)) return code;
  const session = `eval "$(aws configure export-credentials --profile ${shellWord(profile)} --format env)"`;
  throw failure(
    "aws-no-credentials",
    `the AWS profile "${profile}" needs an MFA code${ask ? " of six digits" : ", and there is nobody to ask"}`,
    {
      hint: ask
        ? "run the command again"
        : `run it at a terminal, or leave the profile unset and export a session: ${session}`,
    },
  );
}

function describe(source: CredentialSource): string {
  if (source.kind === "profile") return `the AWS profile "${source.name}"`;
  return source.kind === "web-identity" ? `the web identity for ${source.roleArn}` : `the ${source.kind}'s role`;
}

function unusable(source: CredentialSource, thrown: unknown): Failure {
  if (source.kind === "instance") {
    return failure("aws-no-credentials", "no AWS credentials were found", {
      hint: "set aws.profile or AWS_PROFILE (with SSO, run `aws sso login`), or AWS_ACCESS_KEY_ID and its secret",
    });
  }
  const [reason] = (thrown as Error).message.split("\n");
  if (source.kind === "profile" && /\bSSO\b/i.test(reason ?? "")) {
    return failure("aws-credentials-expired", `${describe(source)} has no valid SSO session\n${reason}`, {
      hint: `run \`aws sso login --profile ${source.name}\``,
    });
  }
  return failure("aws-no-credentials", `${describe(source)} gives no credentials: ${reason}`, {
    hint: "`aws sts get-caller-identity` should work in this same shell",
  });
}
