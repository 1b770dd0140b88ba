import { Failure, failure } from "../../core/diagnostics.ts";
import { errorName } from "../../host/expected.ts";

/** A request, as a message names it. */
export interface Action {
  /** The IAM permission that it needs, such as `storage.objects.get`. */
  readonly permission: string;
  readonly resource: string;
}

/** Nothing came from the server for too long. */
export class Silence extends Error {
  readonly code = "ETIMEDOUT";
}

/** Cloud Storage says this where it is not the caller who lacks a right, but the service itself. */
export const KEY_DENIAL = "denied on Cloud KMS key";

type Trouble = "busy" | "silent" | "unreachable" | "untrusted" | "invalid" | "disabled" | "denied";

interface ApiError {
  readonly message?: string;
  readonly status?: string;
  readonly errors?: readonly { readonly reason?: string }[];
  readonly details?: readonly { readonly reason?: string; readonly metadata?: Record<string, string> }[];
}

/** The parts of an error that tell what went wrong. Google's two libraries each have names of their own for them. */
interface Thrown extends Error {
  readonly type?: string;
  readonly error?: { readonly type?: string };
  readonly response?: { status?: number; statusCode?: number; data?: unknown; body?: unknown };
}

export interface Answer {
  /** Undefined where the server did not answer. */
  readonly status?: number;
  readonly message: string;
  /** Set where the answer is an error of a Google API, and not for example a proxy's page. */
  readonly error?: ApiError;
}

export function answerOf(thrown: unknown): Answer {
  const { response, message } = Object(thrown) as Thrown;
  const status = response?.status ?? response?.statusCode;
  if (status === undefined) return { message: String(message) };
  // The storage library puts the body of a failed download in place of the message.
  const bodies = [response?.data, response?.body, message].map(asObject);
  const { error, error_description: description } = bodies.find((body) => body.error) ?? {};
  if (typeof error === "string") return { status, message: description ? `${description} (${error})` : error };
  const isSentence = /^[^<{\n]{1,500}$/.test(message) && !message.startsWith("Request failed");
  return { status, error, message: error?.message ?? `HTTP ${status}${isSentence ? `: ${message}` : ""}` };
}

function asObject(body: unknown): { error?: string | ApiError; error_description?: string } {
  try {
    return Object(typeof body === "string" ? JSON.parse(body) : body);
  } catch {
    return {};
  }
}

/** Whether the service itself turned down this one request with that status. */
export function isRefusal(thrown: unknown, status: number): boolean {
  const answer = answerOf(thrown);
  return answer.status === status && answer.error !== undefined && troubleOf(thrown) !== "busy";
}

export function troubleOf(thrown: unknown): Trouble | undefined {
  if (thrown instanceof Failure) return undefined;
  const { status, error } = answerOf(thrown);
  const name = errorName(thrown);
  if (status === undefined) {
    const { type, error: cause } = Object(thrown) as Thrown;
    if (name === "ETIMEDOUT" || (type ?? cause?.type)?.endsWith("-timeout")) return "silent";
    if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|EPROTO)$/.test(name)) return "unreachable";
    if (/CERT|^UNABLE_TO_VERIFY/.test(name)) return "untrusted";
    return /^(ECONNRESET|EPIPE|ERR_STREAM_PREMATURE_CLOSE|CONTENT_DOWNLOAD_MISMATCH)$/.test(name) ? "busy" : undefined;
  }
  const reasons = [...(error?.errors ?? []), ...(error?.details ?? [])].map(({ reason }) => reason).join();
  if ([408, 429, 500, 502, 503, 504].includes(status) || /RateLimitExceeded/i.test(reasons)) return "busy";
  if (status === 401) return "invalid";
  if (/SERVICE_DISABLED|accessNotConfigured/.test(reasons)) return "disabled";
  return status === 403 ? "denied" : undefined;
}

/** What a library threw, as its cause and its fix. `as` is who made the request. */
export function googleFailure(
  thrown: unknown,
  action: Action,
  { server, as }: { server: string; as?: string },
): Failure {
  if (thrown instanceof Failure) return thrown;
  const request = `${action.permission} ${as === undefined ? "with" : "on"} ${action.resource}`;
  const { message, error } = answerOf(thrown);
  const trouble = troubleOf(thrown);
  switch (trouble) {
    case "silent":
    case "unreachable": {
      const cause = trouble === "silent" ? "timed out" : errorName(thrown);
      return failure("google-unreachable", `no answer from ${server} to ${request} (${cause})`, {
        hint:
          /^https?:/.test(server) && !server.endsWith(".googleapis.com")
            ? "check that the service is running, and that this endpoint is the right one"
            : "check the network, and HTTPS_PROXY",
      });
    }
    case "untrusted":
      return failure("google-unreachable", `the certificate of ${server} is not trusted (${errorName(thrown)})`, {
        hint: "name your certificate authority's file in NODE_EXTRA_CA_CERTS",
      });
    case "busy":
      return failure("google-unavailable", `${server} kept failing ${request}: ${message}`, {
        hint: "try again in a moment, perhaps with a lower --parallelism",
      });
    case "invalid":
      return failure("google-credentials-invalid", `${server} does not accept the credentials of ${as}`, {
        hint: "get new ones; an access token lasts an hour",
      });
    case "disabled": {
      const { service = "SERVICE", consumer = "PROJECT" } = error?.details?.find((it) => it.metadata)?.metadata ?? {};
      return failure("google-api-disabled", `${request} needs an API that is turned off\n${message}`, {
        hint: `run \`gcloud services enable ${service} --project ${consumer.replace("projects/", "")}\``,
      });
    }
    case "denied":
      return failure("google-denied", `access denied to ${as}: ${request}\n${message}`, {
        hint: deniedHint(action.permission, message),
      });
    default:
      return failure("google-error", `${request} failed at ${server}: ${message}`);
  }
}

export function isDenial(thrown: unknown): thrown is Failure {
  return thrown instanceof Failure && thrown.diagnostics[0]?.code === "google-denied";
}

function deniedHint(permission: string, message: string): string {
  if (permission === "iam.serviceAccounts.getAccessToken") {
    return "the service account must exist, and grant the caller roles/iam.serviceAccountTokenCreator (or a CI job roles/iam.workloadIdentityUser)";
  }
  const grant = `check that you are the right identity, and grant it ${permission}`;
  if (!permission.startsWith("storage.")) return grant;
  if (message.includes(KEY_DENIAL)) {
    return "let Cloud Storage use the key: `gcloud storage service-agent --project PROJECT --authorize-cmek KEY`";
  }
  return `${grant}; if someone else owns a bucket of that name, choose another state.bucket`;
}
