import type { AuthClient } from "google-auth-library";
import type { Env } from "../../host/runner.ts";
import { withRetries } from "../retry.ts";
import { type Action, googleFailure, isRefusal, troubleOf } from "./errors.ts";
import type { Session } from "./identity.ts";

/** By the name that each service has in the Terraform provider's `GOOGLE_*_CUSTOM_ENDPOINT`. */
const HOSTS = {
  IAM_CREDENTIALS: "iamcredentials",
  KMS: "cloudkms",
  RESOURCE_MANAGER: "cloudresourcemanager",
  SECRET_MANAGER: "secretmanager",
};

export interface Request {
  readonly method?: "GET" | "POST" | "PATCH";
  readonly url: string;
  readonly data?: object;
  /** The statuses that are an answer and no error, such as 404. They give undefined. */
  readonly unless?: readonly number[];
}

/** The start of a service's addresses, up to the slash after its version. */
export function endpointOf(service: keyof typeof HOSTS, env: Env, host: string = HOSTS[service]): string {
  return env[`GOOGLE_${service}_CUSTOM_ENDPOINT`]?.replace(/\/*$/, "/") || `https://${host}.googleapis.com/v1/`;
}

/** The address at which a service account's tokens are handed out. */
export function impersonationUrl(account: string, env: Env): string {
  return `${endpointOf("IAM_CREDENTIALS", env)}projects/-/serviceAccounts/${account}:generateAccessToken`;
}

/** The milliseconds of silence after which a request is given up. */
export function timeoutOf(env: Env): number {
  const seconds = Number(env.STACKCTL_GOOGLE_TIMEOUT);
  return (seconds > 0 ? seconds : 10) * 1000;
}

/** Retries `send` while that may help, and turns what it still throws into a `Failure`. */
export function call<T>(
  session: Session,
  action: Action,
  server: string,
  send: (client: AuthClient, repeated: boolean) => Promise<T>,
): Promise<T> {
  return withRetries(async (repeated) => send(await session.client(), repeated), troubleOf).catch((thrown) => {
    throw googleFailure(thrown, action, { server, as: session.name });
  });
}

/** One request to a JSON API. `read` picks the result from the answer, and gives undefined if it is not there. */
export function request<T>(
  session: Session,
  action: Action,
  { unless = [], ...options }: Request,
  env: Env,
  read: (answer: never) => T | undefined,
): Promise<T | undefined> {
  return call(session, action, options.url.split("/", 3).join("/"), async (client) => {
    try {
      const { data } = await client.request({ ...options, timeout: timeoutOf(env), responseType: "json" });
      return read(Object(data) as never) ?? Promise.reject(new Error("the answer is not that of a Google API"));
    } catch (thrown) {
      if (unless.some((status) => isRefusal(thrown, status))) return undefined;
      throw thrown;
    }
  });
}
