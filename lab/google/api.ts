import type { IncomingHttpHeaders } from "node:http";

export interface Call {
  readonly query: URLSearchParams;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
  /** Whose token the call carries. Throws the service's refusal unless they have the permission. */
  authorise(permission: string, resource: string): string;
}

export interface Reply {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON, unless it is a buffer. */
  readonly body?: object;
}

/** The pattern is matched against `METHOD /path`, and its groups are passed on decoded. */
export type Route = readonly [pattern: RegExp, answer: (call: Call, ...groups: string[]) => Reply];

const STATUS_NAMES: Readonly<Record<number, string>> = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  409: "ALREADY_EXISTS",
  501: "UNIMPLEMENTED",
};

/** An error in the form that all Google's JSON APIs share. Cloud Storage gives a reason, and the others a status. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    readonly reason: string,
    message: string,
    readonly status: string | undefined = STATUS_NAMES[code],
  ) {
    super(message);
  }

  get reply(): Reply {
    const { code, reason, message, status } = this;
    return {
      status: code,
      body: { error: { code, message, status, errors: [{ domain: "global", reason, message }] } },
    };
  }
}
