import { Failure, failure } from "../../core/diagnostics.ts";
import { errorName } from "../../host/expected.ts";

/** A request, as a message names it. */
export interface Action {
  /** The IAM permission that it needs, such as `s3:GetObject`. */
  readonly permission: string;
  readonly resource: string;
  /** An error that passes here, such as not finding what was only just created. */
  readonly transient?: string;
}

/** The parts of an SDK error that tell what went wrong. */
interface SdkError extends Error {
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
}

export type Trouble = "busy" | "silent" | "unreachable" | "untrusted" | "expired" | "invalid" | "region" | "denied";

const BY_NAME: readonly (readonly [Trouble, RegExp])[] = [
  ["unreachable", /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|EPROTO|ERR_INVALID_URL)$/],
  ["untrusted", /CERT|^UNABLE_TO_VERIFY/],
  ["busy", /Throttl|SlowDown|TooManyRequests|RequestLimit|ThroughputExceeded|^RequestTimeout|^(ECONNRESET|EPIPE)$/],
  ["busy", /^(ConditionalRequestConflict|OperationAborted|TransactionConflictException)$/],
  ["silent", /^(TimeoutError|ETIMEDOUT)$/],
  ["expired", /^(ExpiredToken|TokenRefreshRequired)/],
  ["invalid", /^(InvalidAccessKeyId|InvalidClientTokenId|InvalidToken|InvalidSignature|UnrecognizedClient)/],
  ["invalid", /^(SignatureDoesNotMatch|RequestTimeTooSkewed)$/],
  ["region", /^(PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraintException)$/],
  ["denied", /AccessDenied/],
];

export function statusOf(thrown: unknown): number | undefined {
  return (thrown as SdkError | undefined)?.$metadata?.httpStatusCode;
}

export function troubleOf(thrown: unknown): Trouble | undefined {
  // The SDK has just learnt how far off this machine's clock is, so the next try will be signed rightly.
  if ((thrown as SdkError | undefined)?.$metadata?.clockSkewCorrected) return "busy";
  const named = BY_NAME.find(([, names]) => names.test(errorName(thrown)));
  if (named) return named[0];
  // The answer to a HEAD request has no body, and so no name.
  const status = statusOf(thrown) ?? 0;
  if (status === 301) return "region";
  if (status === 403) return "denied";
  return [429, 500, 502, 503, 504].includes(status) ? "busy" : undefined;
}

/** What the SDK threw, as its cause and its fix. */
export function awsFailure(thrown: unknown, action: Action, place: { region: string; endpoint?: string }): Failure {
  if (thrown instanceof Failure) return thrown;
  const request = `${action.permission} on ${action.resource}`;
  const server = place.endpoint ?? `AWS in ${place.region}`;
  const name = errorName(thrown);
  const detail = detailOf(thrown);
  switch (troubleOf(thrown)) {
    case "silent":
    case "unreachable":
      return failure("aws-unreachable", `no answer from ${server} to ${request} (${name})`, {
        hint: place.endpoint
          ? "check that the service is running, and that state.endpoint or AWS_ENDPOINT_URL is right"
          : "check the network and the region's name",
      });
    case "untrusted":
      return failure("aws-unreachable", `the certificate of ${server} is not trusted (${name})`, {
        hint: "name your certificate authority's file in NODE_EXTRA_CA_CERTS",
      });
    case "busy":
      return failure("aws-unavailable", `${server} kept failing ${request}: ${detail}`, {
        hint: "try again in a moment, perhaps with a lower --parallelism",
      });
    case "expired":
      return failure("aws-credentials-expired", `the AWS credentials have expired (${request})`, {
        hint: "get new ones; with SSO, run `aws sso login`",
      });
    case "invalid":
      return failure("aws-credentials-invalid", `${server} does not accept the credentials (${name} for ${request})`, {
        hint: "check the access key, its secret and session token, and this machine's clock",
      });
    case "region": {
      const region = (thrown as SdkError).$response?.headers?.["x-amz-bucket-region"];
      const where = region ? `is in ${region}, not` : "is not";
      return failure("aws-wrong-region", `the bucket of ${action.resource} ${where} in ${place.region}`, {
        hint: `set state.region to ${region ?? "the bucket's region"}`,
      });
    }
    case "denied":
      return failure("aws-denied", `access denied: ${request}${detail.includes(": ") ? `\n${detail}` : ""}`, {
        hint: deniedHint(action.permission),
      });
    default:
      return failure("aws-error", `${request} failed at ${server}: ${detail}`);
  }
}

function deniedHint(permission: string): string {
  if (permission === "sts:AssumeRole") {
    return "the role must exist and trust the caller, with aws.external_id if it asks for one";
  }
  const grant = `check that you are the right identity, and grant it ${permission}`;
  if (!permission.startsWith("s3:")) return grant;
  const listing = permission === "s3:GetObject" ? " and s3:ListBucket" : "";
  return `${grant}${listing}; if another account owns a bucket of that name, choose another state.bucket`;
}

/** Only a message's first line: later ones may quote the request, with its session token. */
function detailOf(thrown: unknown): string {
  const [line = ""] = String((thrown as Error | undefined)?.message).split("\n");
  return /^(Unknown(Error)?)?$/.test(line) ? `HTTP ${statusOf(thrown)}` : `${errorName(thrown)}: ${line}`;
}
