import { Failure, failure } from "../../core/diagnostics.ts";
import { errorName } from "../../host/expected.ts";

/** A request, as a message names it. */
export interface Action {
  /** Completes "could not …", as in "read the secret db in the key vault shop". */
  readonly doing: string;
  readonly host: string;
  /** What to do if it is denied. */
  readonly ifDenied?: string;
  /** What to check if the host does not answer. */
  readonly ifUnreachable?: string;
}

/** The parts of the SDKs' `RestError` that tell what went wrong. */
interface RestError extends Error {
  readonly statusCode?: number;
  readonly response?: { readonly headers: { get(name: string): string | undefined } };
}

export type Trouble = "busy" | "silent" | "unreachable" | "untrusted" | "invalid" | "denied";

const BY_CODE: readonly (readonly [Trouble, RegExp])[] = [
  ["unreachable", /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|EPROTO|ERR_PROXY_TUNNEL)$/],
  ["untrusted", /CERT|^UNABLE_TO_VERIFY/],
  ["busy", /^(ECONNRESET|EPIPE|ERR_STREAM_PREMATURE_CLOSE)$/],
  ["silent", /^(AbortError|ETIMEDOUT)$/],
  ["invalid", /^(AuthenticationFailed|InvalidAuthentication|ExpiredAuthenticationToken)/],
];

export function headerOf(thrown: unknown, name: string): string | undefined {
  return (thrown as RestError | undefined)?.response?.headers.get(name);
}

/** The answer to a HEAD request has no body, so Blob Storage puts the code in a header too. */
export function codeOf(thrown: unknown): string {
  return headerOf(thrown, "x-ms-error-code") ?? errorName(thrown);
}

/**
 * A `catch` handler that turns these codes into an answer. A status alone is never taken for one, as a 404 from a
 * proxy would then pass for missing state.
 */
export function onCode<const T>(codes: readonly string[], answer: T): (thrown: unknown) => T {
  return (thrown) => {
    if (codes.includes(codeOf(thrown))) return answer;
    throw thrown;
  };
}

export function troubleOf(thrown: unknown): Trouble | undefined {
  const named = BY_CODE.find(([, codes]) => codes.test(codeOf(thrown)));
  if (named) return named[0];
  const status = (thrown as RestError | undefined)?.statusCode ?? 0;
  if (status === 401) return "invalid";
  if (status === 403) return "denied";
  return [408, 429, 500, 502, 503, 504].includes(status) ? "busy" : undefined;
}

/** Turns what a client threw into its cause and its fix. */
export function azureFailure(thrown: unknown, { doing, host, ifDenied, ifUnreachable }: Action): Failure {
  if (thrown instanceof Failure) return thrown;
  const code = codeOf(thrown);
  const detail = detailOf(thrown);
  switch (troubleOf(thrown)) {
    case "silent":
    case "unreachable": {
      const cause = { AbortError: "timed out", ERR_PROXY_TUNNEL: "the proxy could not connect" }[code] ?? code;
      return failure("azure-unreachable", `could not ${doing}: no answer from ${host} (${cause})`, {
        hint: ifUnreachable ?? "check the network, and HTTPS_PROXY if it is set",
      });
    }
    case "untrusted":
      return failure("azure-unreachable", `the certificate of ${host} is not trusted (${code})`, {
        hint: "name your certificate authority's file in NODE_EXTRA_CA_CERTS",
      });
    case "busy":
      return failure("azure-unavailable", `could not ${doing}: ${host} kept failing\n${detail}`, {
        hint: "try again in a moment, perhaps with a lower --parallelism",
      });
    case "invalid":
      return failure("azure-credentials-invalid", `could not ${doing}: ${host} refuses the credentials\n${detail}`, {
        hint: "check that they are of its tenant, that any key or SAS token is its own, and this machine's clock",
      });
    case "denied":
      return failure("azure-denied", `access denied: could not ${doing}\n${detail}`, {
        hint: FIREWALLS.includes(code) ? `check that the firewall of ${host} lets this machine in` : ifDenied,
      });
    default:
      return failure("azure-error", `could not ${doing}\n${detail}`);
  }
}

const FIREWALLS = ["AuthorizationFailure", "ForbiddenByFirewall", "ForbiddenByConnection"];

/** Only a message's first line is shown. Later ones hold request ids, or quote the request. */
function detailOf(thrown: unknown): string {
  const { message = "", statusCode, name } = thrown as Partial<RestError>;
  const [line = ""] = message.split(/\r?\n/);
  const code = codeOf(thrown);
  if (statusCode !== undefined && (code === name || code === "PARSE_ERROR")) return `HTTP ${statusCode}`;
  return line === "" || code === name ? line || code : `${code}: ${line}`;
}
