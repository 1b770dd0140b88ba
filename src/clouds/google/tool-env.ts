import { mkdir } from "node:fs/promises";
import { devNull } from "node:os";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { Failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { impersonationUrl } from "./api.ts";
import { type Caller, CREDENTIAL_VARIABLES, type Credentials, OWN_VARIABLE } from "./caller.ts";
import type { GoogleIdentity } from "./identity.ts";

/** The caller, and the service account that they impersonate, if any. */
export interface Principal {
  readonly caller: Caller;
  readonly account?: string;
}

type JsonCaller = Extract<Caller, { credentials: Credentials }>;

/** The tools rank these differently, so each tool is left with one source of credentials. */
const NO_CREDENTIALS: Env = Object.fromEntries(
  [...CREDENTIAL_VARIABLES, "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"].map((name) => [name, undefined]),
);
const PROJECT_VARIABLES = [
  "GOOGLE_PROJECT",
  "GOOGLE_CLOUD_PROJECT",
  "GCLOUD_PROJECT",
  "GCP_PROJECT",
  "CLOUDSDK_CORE_PROJECT",
];
const REGION_VARIABLES = ["GOOGLE_REGION", "CLOUDSDK_COMPUTE_REGION"];
const STATE_FILE = "google-state.json";

/** The project and region, as Terraform's and Pulumi's providers, Ansible's modules and gcloud read them. */
export function placeEnv({ project, region }: { project?: string; region?: string }): Env {
  const setAll = (names: string[], value?: string): string[][] => (value ? names.map((name) => [name, value]) : []);
  return Object.fromEntries([...setAll(PROJECT_VARIABLES, project), ...setAll(REGION_VARIABLES, region)]);
}

/** Credentials from which a tool gets its own tokens, so that it can renew them even if stackctl is gone. */
export async function credentialsEnv(
  deploy: Principal,
  state: Principal | undefined,
  privateDir: string,
  env: Env,
): Promise<Env> {
  const { caller, account } = deploy;
  const apart = state && (state.account !== account || state.caller !== caller) ? state : undefined;
  const common = {
    ...NO_CREDENTIALS,
    ...(state && { GOOGLE_BACKEND_CREDENTIALS: undefined, GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT: undefined }),
    ...(apart && (await backendEnv(apart, privateDir, env))),
  };
  // gcloud has a login of its own, unless it is given a file.
  const gcloud = account && { CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT: account };
  if (caller.kind === "token" || caller.kind === "machine") {
    // No credentials file can start from these two, so only the tools that know this variable impersonate.
    const token = caller.kind === "token" ? caller.token : undefined;
    return { ...common, ...gcloud, GOOGLE_OAUTH_ACCESS_TOKEN: token, GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: account };
  }
  // Credentials from a variable stay off the disk where they can.
  if (caller.kind === "json" && caller.text && !account && !apart)
    return { ...common, GOOGLE_CREDENTIALS: caller.text };
  const file = await fileFor(caller, account, join(privateDir, "google-deploy.json"), env);
  const forGcloud = caller.kind === "job" ? { CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE: file } : gcloud;
  return { ...common, ...forGcloud, GOOGLE_APPLICATION_CREDENTIALS: file };
}

/** OpenTofu's backend prefers these variables to those that its providers read. */
async function backendEnv({ caller, account }: Principal, privateDir: string, env: Env): Promise<Env> {
  if (!("credentials" in caller)) return { GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT: account };
  const file = join(privateDir, STATE_FILE);
  return {
    GOOGLE_BACKEND_CREDENTIALS: await fileFor({ ...caller, file: undefined } as JsonCaller, account, file, env),
  };
}

/**
 * Pulumi has no variable for its backend's credentials. So where state has an identity of its own, that becomes the
 * default, and the provider gets the stack's through a variable that Pulumi itself ignores.
 */
export async function pulumiEnv(env: Env, privateDir: string): Promise<Env> {
  const state = env.GOOGLE_BACKEND_CREDENTIALS;
  if (state !== join(privateDir, STATE_FILE)) return {};
  const deploy = env.GOOGLE_APPLICATION_CREDENTIALS;
  return { GOOGLE_APPLICATION_CREDENTIALS: state, [OWN_VARIABLE]: state, GOOGLE_CLOUD_KEYFILE_JSON: deploy };
}

/** The caller's own file if that is enough, or else `file`, newly written. */
async function fileFor(caller: JsonCaller, account: string | undefined, file: string, env: Env): Promise<string> {
  if (caller.kind === "json" && caller.file !== undefined && account === undefined) return caller.file;
  let { credentials } = caller;
  if (caller.kind === "job" && caller.idToken !== undefined) {
    credentials = { ...credentials, credential_source: { file: await writePrivate(`${file}.token`, caller.idToken) } };
  }
  return writePrivate(file, JSON.stringify(account ? impersonating(credentials, account, env) : credentials));
}

function impersonating(source: Credentials, account: string, env: Env): Credentials {
  const service_account_impersonation_url = impersonationUrl(account, env);
  // Federated credentials can name the account themselves. Python's library and gcloud take them in no other form.
  if (source.type === "external_account" && !source.service_account_impersonation_url) {
    return { ...source, service_account_impersonation_url };
  }
  return { type: "impersonated_service_account", service_account_impersonation_url, source_credentials: source };
}

async function writePrivate(file: string, text: string): Promise<string> {
  await mkdir(join(file, ".."), { recursive: true, mode: 0o700 });
  await writeFileAtomic(file, text, { mode: 0o600, fsync: false });
  return file;
}

/** sops ends within a token's life, so it gets just the token. */
export async function sopsEnv(
  encryptedFile: string,
  env: Env,
  identity: Pick<GoogleIdentity, "session">,
): Promise<{ env: Env; problem?: Failure } | undefined> {
  if (!/\/keyRings\/[^/]+\/cryptoKeys\//.test(encryptedFile)) return undefined;
  try {
    const { token } = await (await (await identity.session()).client()).getAccessToken();
    return { env: { ...env, ...NO_CREDENTIALS, GOOGLE_OAUTH_ACCESS_TOKEN: token ?? undefined } };
  } catch (problem) {
    if (!(problem instanceof Failure)) throw problem;
    // An empty file keeps sops from going on to the caller's own login.
    return { env: { ...env, ...NO_CREDENTIALS, GOOGLE_APPLICATION_CREDENTIALS: devNull }, problem };
  }
}
