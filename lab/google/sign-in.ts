import { createHash, randomUUID } from "node:crypto";
import { type Call, Refusal, type Reply, type Route } from "./api.ts";

export interface Use {
  readonly principal: string;
  readonly permission: string;
  readonly resource: string;
}

/** Every project exists, and its number follows from its id. */
export function projectNumber(project: string): string {
  return String(createHash("sha256").update(project).digest().readUIntBE(0, 5));
}

/** A JWT that nobody has signed. The lab reads claims, and checks no signature. */
export function idToken(sub: string, aud: string): string {
  const parts = [{ alg: "none" }, { sub, aud }].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  return `${parts.join(".")}.unsigned`;
}

function claimsOf(jwt: string | null): Record<string, string | undefined> {
  return JSON.parse(Buffer.from(jwt?.split(".")[1] ?? "e30", "base64url").toString());
}

/** Stands in for OAuth, the Security Token Service, IAM Credentials, Resource Manager and GitHub's OIDC endpoint. */
export class SignIn {
  /** The lab has no policies. Everyone may do everything, unless a test says otherwise here. */
  denies: (use: Use) => boolean = () => false;
  /** How long a new token lasts. */
  tokenSeconds = 3600;
  /** What was asked for with a valid token, oldest first. */
  readonly uses: Use[] = [];
  readonly #tokens = new Map<string, { principal: string; ends: number }>();

  token(principal: string): string {
    const token = `ya29.${randomUUID()}`;
    this.#tokens.set(token, { principal, ends: Date.now() + this.tokenSeconds * 1000 });
    return token;
  }

  /** Ends every token so far, as an hour's wait would. */
  expireTokens(): void {
    this.#tokens.clear();
  }

  /** A client that was pointed at an emulator sends no token, and is taken for `anonymous`. */
  authorise(authorization: string | undefined, permission: string, resource: string): string {
    const token = this.#tokens.get(authorization?.replace(/^Bearer /, "") ?? "");
    const isEmulated = authorization === undefined && permission.startsWith("storage.objects.");
    if (!isEmulated && !(token && token.ends > Date.now())) throw new Refusal(401, "authError", "Invalid Credentials");
    const use = { principal: token?.principal ?? "anonymous", permission, resource };
    this.uses.push(use);
    if (!this.denies(use)) return use.principal;
    throw new Refusal(403, "forbidden", `Permission '${permission}' denied on resource (or it may not exist).`);
  }

  readonly routes: readonly Route[] = [
    [/^POST \/(?:v1\/|oauth2\/v4\/)?token$/, (call) => this.#grant(call)],
    [
      /^POST \/v1\/projects\/-\/serviceAccounts\/([^/]+):generateAccessToken$/,
      (call, email) => {
        call.authorise("iam.serviceAccounts.getAccessToken", email);
        if (!JSON.parse(call.body.toString()).scope?.length) throw new Refusal(400, "badRequest", "Scope required.");
        const expireTime = new Date(Date.now() + this.tokenSeconds * 1000).toISOString();
        return { body: { accessToken: this.token(email), expireTime } };
      },
    ],
    [
      /^GET \/v1\/projects\/([^/]+)$/,
      (call, projectId) => {
        call.authorise("resourcemanager.projects.get", projectId);
        return { body: { projectId, projectNumber: projectNumber(projectId), lifecycleState: "ACTIVE" } };
      },
    ],
    [
      /^GET \/-\/id-token$/,
      ({ query, headers }) => {
        if (!headers.authorization) throw new Refusal(401, "authError", "The job's request token is missing.");
        return { body: { value: idToken(query.get("sub") ?? "", query.get("audience") ?? "") } };
      },
    ],
  ];

  #grant({ body }: Call): Reply {
    const principal = principalOf(new URLSearchParams(body.toString()));
    if (principal instanceof Error) {
      return { status: 400, body: { error: "invalid_grant", error_description: principal.message } };
    }
    return { body: { access_token: this.token(principal), token_type: "Bearer", expires_in: this.tokenSeconds } };
  }
}

/** A user's refresh token is their address. A federated principal goes by its token's subject. */
function principalOf(form: URLSearchParams): string | Error {
  const refreshToken = form.get("refresh_token");
  if (refreshToken) return refreshToken.includes("@") ? refreshToken : new Error("Token has been expired or revoked.");
  if (form.has("assertion")) return claimsOf(form.get("assertion")).iss ?? new Error("Invalid JWT Signature.");
  const { sub, aud } = claimsOf(form.get("subject_token"));
  if (sub && aud === `https:${form.get("audience")}`) return sub;
  return new Error(`The audience in ID Token [${aud}] does not match the expected audience.`);
}
