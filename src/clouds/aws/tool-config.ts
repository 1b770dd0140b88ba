import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { Failure, failure } from "../../core/diagnostics.ts";
import { readIfThere } from "../../host/files.ts";
import { packageFile } from "../../host/package.ts";
import type { Env } from "../../host/runner.ts";
import { shellWord } from "../../host/shell.ts";
import { type Caller, keysIn, sharedFiles } from "./caller.ts";
import type { AwsCredentials, AwsIdentity } from "./identity.ts";
import { endpointOf, regionOf } from "./service.ts";

export interface Role {
  readonly arn: string;
  readonly session: string;
  readonly externalId?: string;
}

export interface ToolPrincipal {
  readonly caller: Caller;
  readonly role?: Role;
}

type Settings = Readonly<Record<string, string | undefined>>;
type Profiles = Record<string, Settings>;

/** Every SDK puts these above AWS_PROFILE. */
const OVERRIDING = [
  "AWS_ACCESS_KEY_ID",
  "AWS_ACCESS_KEY",
  "AWS_SECRET_ACCESS_KEY",
  "AWS_SECRET_KEY",
  "AWS_SESSION_TOKEN",
  "AWS_SECURITY_TOKEN",
  "AWS_CREDENTIAL_EXPIRATION",
  "AWS_WEB_IDENTITY_TOKEN_FILE",
  "AWS_ROLE_ARN",
  "AWS_ROLE_SESSION_NAME",
  "AWS_DEFAULT_PROFILE",
];

/** What a generated profile takes over from the caller's, as it says where AWS is and not who to be. */
const CARRIED =
  /^(region|endpoint_url|services|ca_bundle|use_(fips|dualstack)_endpoint|retry_mode|max_attempts|ec2_metadata_\w+)$/;

/** The caller's keys stay in the environment, under a name that overrides nothing, and so never reach the disk. */
const KEYS_VARIABLE = "STACKCTL_AWS_CALLER";
const KEYS_PROFILE = "stackctl-keys";
const FROM_ENVIRONMENT = /^credential_source\s*=\s*Environment\b/gm;
const fromKeys = (variable = KEYS_VARIABLE): Settings => ({ credential_process: `printenv ${variable}` });

/** In a tool's environment: the profile through which it reaches state, where that is not the one it deploys as. */
export const STATE_PROFILE = "STACKCTL_AWS_STATE_PROFILE";

/** The caller's AWS config, with profiles added through which a tool assumes and renews its roles by itself. */
export async function toolEnv(deploy: ToolPrincipal, state: ToolPrincipal, privateDir: string, env: Env): Promise<Env> {
  const profiles: Profiles = { [KEYS_PROFILE]: fromKeys() };
  const deployProfile = addProfile(profiles, "stackctl-deploy", deploy);
  const stateProfile = isDeepStrictEqual(deploy, state) ? undefined : addProfile(profiles, "stackctl-state", state);

  const rerouted = configText(env).replace(FROM_ENVIRONMENT, `source_profile = ${KEYS_PROFILE}`);
  const file = await writeConfig(join(privateDir, "aws-config"), rerouted, profiles);
  const keys = keysIn(env);
  const sessions = [deploy, state].flatMap(({ caller: { source } }) =>
    source.kind === "keys" && source.variable ? [[source.variable, processOutput(source.keys)]] : [],
  );
  return {
    [STATE_PROFILE]: stateProfile,
    ...Object.fromEntries(OVERRIDING.map((name) => [name, undefined])),
    AWS_CONFIG_FILE: file,
    AWS_PROFILE: deployProfile,
    // OpenTofu's backend gets credentials from AWS itself unless these are set, whatever AWS_ENDPOINT_URL says.
    AWS_ENDPOINT_URL_STS: endpointOf("STS", env),
    AWS_ENDPOINT_URL_SSO: endpointOf("SSO", env),
    // Version 1 of the Go SDK ignores the config file without it.
    AWS_SDK_LOAD_CONFIG: "1",
    [KEYS_VARIABLE]: keys && processOutput(keys),
    ...Object.fromEntries(sessions),
  };
}

/** Keys as a `credential_process` prints them. */
function processOutput({ accessKeyId, secretAccessKey, sessionToken }: AwsCredentials): string {
  return JSON.stringify({
    Version: 1,
    AccessKeyId: accessKeyId,
    SecretAccessKey: secretAccessKey,
    SessionToken: sessionToken,
  });
}

/**
 * Pulumi 3.125 assumes a role from a container's credentials only where ECS gives a relative address. EKS Pod Identity
 * and CloudShell give a full one, so there a script of ours fetches them.
 */
export async function pulumiEnv(env: Env, privateDir: string): Promise<Env> {
  // Its SDK assumes a profile's role before it reads the general AWS_ENDPOINT_URL.
  const sts = { AWS_ENDPOINT_URL_STS: endpointOf("STS", env) };
  if (!env.AWS_CONTAINER_CREDENTIALS_FULL_URI || env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI) return sts;
  const own = configText(env);
  const rerouted = own.replace(/^credential_source\s*=\s*EcsContainer\b/gm, "source_profile = stackctl-container");
  if (rerouted === own) return sts;
  const command = [process.execPath, packageFile("assets/pulumi/container-credentials.mjs")].map(shellWord).join(" ");
  const profiles = { "stackctl-container": { credential_process: `env -u NODE_OPTIONS ${command}` } };
  return { ...sts, AWS_CONFIG_FILE: await writeConfig(join(privateDir, "aws-config-pulumi"), rerouted, profiles) };
}

export async function sopsEnv(
  identity: AwsIdentity,
  encryptedFile: string,
  env: Env,
): Promise<{ env: Env; problem?: Failure } | undefined> {
  const kmsKey = /arn:[\w-]+:kms:[\w-]+:/.exec(encryptedFile)?.[0];
  if (kmsKey === undefined) return undefined;
  try {
    const keys = await (await identity.clientConfig(regionOf(kmsKey))).credentials();
    const own = { AWS_ACCESS_KEY_ID: keys.accessKeyId, AWS_SECRET_ACCESS_KEY: keys.secretAccessKey };
    return { env: { ...env, ...own, AWS_SESSION_TOKEN: keys.sessionToken } };
  } catch (problem) {
    if (!(problem instanceof Failure)) throw problem;
    const others = Object.entries(env).filter(([name]) => !/^AWS_(?!ENDPOINT_URL)/.test(name));
    const none = { AWS_CONFIG_FILE: "/dev/null", AWS_SHARED_CREDENTIALS_FILE: "/dev/null" };
    return { env: { ...Object.fromEntries(others), ...none, AWS_EC2_METADATA_DISABLED: "true" }, problem };
  }
}

export function configText(env: Env): string {
  return readIfThere(sharedFiles(env).configFilepath)?.toString() ?? "";
}

/** Writes a private config file with these profiles added, and returns its path. */
export async function writeConfig(file: string, text: string, profiles: Profiles): Promise<string> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFileAtomic(file, [text, ...Object.entries(profiles).map(section)].join("\n"), {
    mode: 0o600,
    fsync: false,
  });
  return file;
}

/** Returns the name of the profile to use, which is the caller's own where that is enough. */
function addProfile(profiles: Profiles, name: string, { caller, role }: ToolPrincipal): string {
  const { source } = caller;
  if (role === undefined && source.kind === "profile") return source.name;
  const carried = Object.fromEntries(Object.entries(caller.profile).filter(([setting]) => CARRIED.test(setting)));
  if (role === undefined) {
    profiles[name] = { ...carried, ...callerSettings(caller) };
    return name;
  }
  const origin =
    source.kind === "container" || source.kind === "instance"
      ? { credential_source: source.kind === "container" ? "EcsContainer" : "Ec2InstanceMetadata" }
      : { source_profile: addProfile(profiles, `${name}-caller`, { caller }) };
  const assumed = { role_arn: role.arn, role_session_name: role.session, external_id: role.externalId };
  profiles[name] = { ...carried, ...origin, ...assumed, duration_seconds: "3600" };
  return name;
}

/** A profile with no credentials falls through to the container's or the instance's. */
function callerSettings({ source }: Caller): Settings {
  if (source.kind === "keys") return fromKeys(source.variable);
  if (source.kind !== "web-identity") return { output: "json" };
  return {
    role_arn: source.roleArn,
    role_session_name: source.session,
    web_identity_token_file: resolve(source.tokenFile),
  };
}

function section([name, settings]: [string, Settings]): string {
  const lines = Object.entries(settings).flatMap(([setting, value]) => {
    if (value === undefined) return [];
    if (/[\r\n]/.test(value)) throw failure("aws-invalid-setting", `the AWS setting ${setting} holds a line break`);
    return `${setting} = ${value}\n`;
  });
  return `[profile ${name}]\n${lines.join("")}`;
}
