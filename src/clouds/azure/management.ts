import type { Env } from "../../host/runner.ts";
import type { Endpoints } from "./endpoints.ts";
import { codeOf } from "./errors.ts";
import { retrying } from "./retry.ts";
import type { JsonAnswer, JsonRequest } from "./transport.ts";

export interface ManagementRequest extends Omit<JsonRequest, "url"> {
  /** With its query. Of a whole address, as in a link to the next page, only that part is used. */
  readonly path: string;
  readonly doing: string;
  readonly ifDenied?: string;
  /** The error codes that are an answer. */
  readonly expected?: readonly string[];
}

export interface ManagementAnswer<T> extends JsonAnswer<T> {
  /** One of the expected codes. */
  readonly refusal?: string;
}

interface Caller {
  readonly env: Env;
  endpoints(): Promise<Endpoints>;
  token(service: string): Promise<{ readonly token: string }>;
}

/** Azure Resource Manager, as one identity. */
export class Management {
  constructor(private readonly caller: Caller) {}

  async send<T>({
    path,
    method,
    body,
    doing,
    ifDenied,
    expected = [],
  }: ManagementRequest): Promise<ManagementAnswer<T>> {
    const [{ sendJson }, { management }] = await Promise.all([import("./transport.ts"), this.caller.endpoints()]);
    const { token } = await this.caller.token(management);
    const { pathname, search } = new URL(path, management);
    return retrying({ doing, ifDenied, host: new URL(management).host }, () =>
      sendJson<T>({ method, url: management + pathname + search, body }, this.caller.env, token).catch((thrown) => {
        if (expected.includes(codeOf(thrown))) return { refusal: codeOf(thrown) };
        throw thrown;
      }),
    );
  }

  /** Every item of every page. */
  async list<T>(request: ManagementRequest): Promise<T[]> {
    const { body } = await this.send<{ value?: T[]; nextLink?: string }>(request);
    const rest = body?.nextLink ? await this.list<T>({ ...request, path: body.nextLink }) : [];
    return [...(body?.value ?? []), ...rest];
  }
}
