import type { IncomingHttpHeaders } from "node:http";

/** A request to one of the stand-ins. */
export interface Call {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
  /** The name of whoever's access token it carries. */
  readonly caller?: string;
}

export interface Reply {
  readonly status: number;
  readonly headers?: IncomingHttpHeaders;
  readonly body?: string | Buffer;
}

export function json(status: number, value: unknown, headers: IncomingHttpHeaders = {}): Reply {
  return { status, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(value) };
}

/** An error as Resource Manager and Key Vault send it. */
export function refusal(status: number, code: string, message: string, headers?: IncomingHttpHeaders): Reply {
  return json(status, { error: { code, message } }, headers);
}

/** An error as Blob Storage sends it. */
export function blobRefusal(status: number, code: string, message: string): Reply {
  const body = `<?xml version="1.0" encoding="utf-8"?><Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  return { status, headers: { "content-type": "application/xml", "x-ms-error-code": code }, body };
}
