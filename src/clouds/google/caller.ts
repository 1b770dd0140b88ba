import { createHash } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as z from "zod";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { readIfThere, statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";

/** The fields of a credentials file that matter here. Google's libraries read the rest. */
export interface Credentials {
  readonly type: string;
  readonly client_email?: string;
  readonly service_account_impersonation_url?: string;
  readonly source_credentials?: Credentials;
  readonly delegates?: string[];
  readonly [field: string]: unknown;
}

/** Whoever runs stackctl. `origin` says where their credentials were found. */
export type Caller = { readonly origin: string } & (
  | { readonly kind: "token"; readonly token: string }
  /** `file` or `text` is set where the tools can take the credentials in that form. */
  | { readonly kind: "json"; readonly credentials: Credentials; readonly file?: string; readonly text?: string }
  /** A CI job. GitLab hands over `idToken`, and on GitHub the credentials say where to ask for one. */
  | { readonly kind: "job"; readonly credentials: Credentials; readonly idToken?: string }
  /** The service account of the machine, pod or function. */
  | { readonly kind: "machine" }
);

/** For the relay, which runs in Pulumi's environment. There, one of the provider's variables may name someone else. */
export const OWN_VARIABLE = "STACKCTL_GOOGLE_CALLER";
/** These hold a credentials file's path or its text. */
const JSON_VARIABLES = [
  OWN_VARIABLE,
  "GOOGLE_CREDENTIALS",
  "GOOGLE_CLOUD_KEYFILE_JSON",
  "GCLOUD_KEYFILE_JSON",
  "GOOGLE_APPLICATION_CREDENTIALS",
];
/** In the order in which Terraform's provider tries them. */
export const CREDENTIAL_VARIABLES: readonly string[] = ["GOOGLE_OAUTH_ACCESS_TOKEN", ...JSON_VARIABLES];

const credentialsSchema: z.ZodType<Credentials> = z.looseObject({
  type: z.enum([
    "authorized_user",
    "service_account",
    "external_account",
    "external_account_authorized_user",
    "impersonated_service_account",
  ]),
  client_email: z.string().optional(),
  service_account_impersonation_url: z.string().optional(),
  source_credentials: z.lazy(() => credentialsSchema).optional(),
  delegates: z.array(z.string()).optional(),
});

/** Makes no request. `provider` is the setting `google.workload_identity_provider`. */
export function findCaller(provider: string | undefined, env: Env): Caller {
  const token = env.GOOGLE_OAUTH_ACCESS_TOKEN?.trim();
  if (token) return { kind: "token", token, origin: "GOOGLE_OAUTH_ACCESS_TOKEN" };
  const home = env.HOME ?? homedir();
  const variable = JSON_VARIABLES.find((name) => env[name]);
  if (variable !== undefined) {
    const value = String(env[variable]).trim();
    if (!value.startsWith("{")) return fromFile(resolve(value.replace(/^~(?=\/)/, () => home)), variable);
    return { kind: "json", origin: variable, credentials: parse(value, variable), text: value };
  }
  const job = provider && jobCaller(provider, env);
  if (job) return job;
  const login = join(env.CLOUDSDK_CONFIG || join(home, ".config/gcloud"), "application_default_credentials.json");
  return statOf(login)
    ? fromFile(login, "gcloud's login")
    : { kind: "machine", origin: "this machine's metadata server" };
}

function fromFile(file: string, origin: string): Caller {
  const bytes = statOf(file)?.isFile() ? readIfThere(file) : undefined;
  // The value is not quoted, because it may be a key that was pasted in some other form.
  if (bytes === undefined) throw unusable(`${origin} holds neither JSON nor the path of a file`);
  const text = bytes.toString();
  // The tools can't read a file that starts with a byte order mark, so they get a copy of such a file.
  const readable = text.startsWith("\uFEFF") ? undefined : file;
  return { kind: "json", origin, credentials: parse(text.trim(), file), file: readable };
}

function parse(text: string, place: string): Credentials {
  try {
    return credentialsSchema.parse(JSON.parse(text));
  } catch {
    // The parser's own message would quote the key.
    throw unusable(`${place} does not hold Google Cloud credentials`);
  }
}

function unusable(message: string): Failure {
  return failure("google-credentials-invalid", message, {
    hint: "give a credentials file as Google wrote it, or unset it and run `gcloud auth application-default login`",
  });
}

/** What a workload identity provider expects in a token's `aud`, unless it was told otherwise. */
export function audienceOf(provider: string): string {
  return `https://iam.googleapis.com/${provider}`;
}

/** The variable in which a GitLab job gets its token for a provider. */
export function tokenVariableOf(provider: string): string {
  return `STACKCTL_GOOGLE_${createHash("sha256").update(provider).digest("hex").slice(0, 8).toUpperCase()}_TOKEN`;
}

function jobCaller(provider: string, env: Env): Caller | undefined {
  const credentials = {
    type: "external_account",
    audience: `//iam.googleapis.com/${provider}`,
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: "https://sts.googleapis.com/v1/token",
  };
  const origin = "the job's OIDC token";
  const idToken = env[tokenVariableOf(provider)];
  if (idToken) return { kind: "job", origin, credentials, idToken };
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = env;
  if (!address || !bearer) return undefined;
  const url = new URL(address);
  url.searchParams.set("audience", audienceOf(provider));
  // GitHub's tokens last five minutes. With this source, each client asks for a new one whenever it signs in again.
  const credential_source = {
    url: url.href,
    headers: { Authorization: `Bearer ${bearer}` },
    format: { type: "json", subject_token_field_name: "value" },
  };
  return { kind: "job", origin, credentials: { ...credentials, credential_source } };
}

/** The service account that credentials act as, if they say. */
export function accountIn({ service_account_impersonation_url: url, client_email }: Credentials): string | undefined {
  return /([^/]+):generateAccessToken$/.exec(url ?? "")?.[1] ?? client_email;
}
