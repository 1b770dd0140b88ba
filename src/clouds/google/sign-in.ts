import { instance, isAvailable } from "gcp-metadata";
import {
  type AuthClient,
  Compute,
  GoogleAuth,
  IdentityPoolClient,
  type IdentityPoolClientOptions,
  Impersonated,
  OAuth2Client,
} from "google-auth-library";
import { Failure, failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import { impersonationUrl, timeoutOf } from "./api.ts";
import { accountIn, type Caller, type Credentials } from "./caller.ts";
import { answerOf, googleFailure, Silence, troubleOf } from "./errors.ts";
import type { Session } from "./identity.ts";

const SCOPES = ["https://www.googleapis.com/auth/cloud-platform"];
/** Signing in takes up to three requests, and the library repeats each one that fails. */
const REQUESTS_PER_SIGN_IN = 3;

export async function signIn(caller: Caller, env: Env): Promise<Session> {
  const unnamed = `the caller (${caller.origin})`;
  if (caller.kind === "machine") return machineSession(caller, env);
  if (caller.kind === "token") {
    const client = new OAuth2Client({ credentials: { access_token: caller.token } });
    return { name: unnamed, client: async () => client };
  }
  const idToken = caller.kind === "job" ? caller.idToken : undefined;
  function sessionOf(credentials: Credentials): Session {
    const { source_credentials: source, service_account_impersonation_url: url = "", delegates } = credentials;
    const account = accountIn(credentials);
    if (source && account) return impersonate(sessionOf(source), account, env, { url, delegates });
    const name = account ?? unnamed;
    try {
      return renewing(name, clientOf(credentials, idToken), env, (thrown) => signInFailure(thrown, caller));
    } catch (thrown) {
      throw signInFailure(thrown, caller);
    }
  }
  return sessionOf(caller.credentials);
}

function clientOf(credentials: Credentials, idToken: string | undefined): AuthClient {
  // The library adds headers of its own to what it is given, and the tools must get the original.
  if (idToken === undefined) return new GoogleAuth({ scopes: SCOPES }).fromJSON(structuredClone(credentials));
  const subject_token_supplier = { getSubjectToken: async () => idToken };
  return new IdentityPoolClient({ ...credentials, subject_token_supplier } as unknown as IdentityPoolClientOptions);
}

async function machineSession(caller: Caller, env: Env): Promise<Session> {
  if (env.METADATA_SERVER_DETECTION === "none" || !(await isAvailable())) {
    throw failure("google-no-credentials", "there are no Google Cloud credentials", {
      hint: env.CI
        ? "set google.workload_identity_provider, and let the job have an OIDC token; or set GOOGLE_CREDENTIALS"
        : "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
    });
  }
  const explain = (thrown: unknown): Failure => signInFailure(thrown, caller);
  const name = await instance<string>("service-accounts/default/email").catch((it) => Promise.reject(explain(it)));
  return renewing(name, new Compute({ scopes: SCOPES }), env, explain);
}

export function impersonate(
  source: Session,
  account: string,
  env: Env,
  { url, delegates }: { url: string; delegates?: string[] } = { url: impersonationUrl(account, env) },
): Session {
  const endpoint = url.replace(/\/v1\/projects\/.*/, "");
  const action = { permission: "iam.serviceAccounts.getAccessToken", resource: account };
  const explain = (thrown: unknown): Failure => googleFailure(thrown, action, { server: endpoint, as: source.name });
  let own: Session | undefined;
  return {
    name: account,
    async client() {
      // The source signs in first, so that its problems are not blamed on the service account.
      const sourceClient = await source.client();
      const options = { sourceClient, targetPrincipal: account, targetScopes: SCOPES, delegates, endpoint };
      own ??= renewing(account, new Impersonated(options), env, explain);
      return own.client();
    },
  };
}

/** The library keeps the token. It would wait for an answer for ever, and some clients would ask once for each caller. */
function renewing(name: string, client: AuthClient, env: Env, explain: (thrown: unknown) => Failure): Session {
  let pending: Promise<AuthClient> | undefined;
  async function withToken(): Promise<AuthClient> {
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Silence()), REQUESTS_PER_SIGN_IN * timeoutOf(env));
    });
    try {
      await Promise.race([client.getAccessToken(), silence]);
      return client;
    } catch (thrown) {
      throw explain(thrown);
    } finally {
      clearTimeout(timer);
      pending = undefined;
    }
  }
  return { name, client: () => (pending ??= withToken()) };
}

function signInFailure(thrown: unknown, caller: Caller): Failure {
  if (thrown instanceof Failure) return thrown;
  const trouble = troubleOf(thrown);
  if (trouble === "busy" || trouble === "silent" || trouble === "unreachable" || trouble === "untrusted") {
    const url = (thrown as { config?: { url?: string } }).config?.url;
    const server = url === undefined ? "Google's sign-in service" : new URL(url).origin;
    return googleFailure(thrown, { permission: "a sign-in", resource: caller.origin }, { server });
  }
  const message = `can't sign in to Google Cloud with ${caller.origin}: ${answerOf(thrown).message}`;
  return failure("google-credentials-invalid", message, { hint: remedyFor(caller) });
}

function remedyFor(caller: Caller): string {
  if (caller.kind === "job") return "check google.workload_identity_provider, and the provider's attribute condition";
  if (caller.kind !== "json") return "attach a service account to this machine, or set GOOGLE_APPLICATION_CREDENTIALS";
  const isLogin = (caller.credentials.source_credentials ?? caller.credentials).type.endsWith("authorized_user");
  return isLogin
    ? "run `gcloud auth application-default login`"
    : "check that these credentials are whole and still valid, and this machine's clock";
}
