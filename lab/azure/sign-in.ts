// Stands in for the Microsoft identity platform's client credentials flow, and for the places that its assertions and
// a managed identity's tokens come from.
import { type Directory, jwt, TENANT, TENANT_ID } from "./directory.ts";
import { type Call, json, type Reply } from "./exchange.ts";

const EXCHANGE_AUDIENCE = "api://AzureADTokenExchange";

/** An ID token such as a CI system gives a job. Every application in the lab trusts it. */
export function idToken(seconds: number, audience: string = EXCHANGE_AUDIENCE): string {
  const iat = Math.floor(Date.now() / 1000);
  return jwt({ iss: "lab", sub: "job", aud: audience, iat, exp: iat + seconds });
}

/** Undefined for a request that is not about signing in. */
export function signIn(call: Call, directory: Directory): Reply | undefined {
  const { origin, pathname, searchParams } = call.url;
  if (pathname === "/ci/id-token") return json(200, { value: idToken(300, searchParams.get("audience") ?? "") });
  if (pathname === "/machine/token") return machineToken(call, directory);
  const [, tenant, request] =
    /^\/([^/]+)\/(?:v2\.0\/|oauth2\/(?:v2\.0\/)?)?(\.well-known|token)\b/.exec(pathname) ?? [];
  if (tenant === undefined) return undefined;
  if (tenant !== TENANT && tenant !== TENANT_ID) {
    return refused(400, "invalid_tenant", 90002, `Tenant '${tenant}' not found.`);
  }
  if (request === "token") return token(new URLSearchParams(call.body.toString()), directory);
  return json(200, {
    issuer: `${origin}/${tenant}/v2.0`,
    authorization_endpoint: `${origin}/${tenant}/oauth2/v2.0/authorize`,
    token_endpoint: `${origin}/${tenant}/oauth2/v2.0/token`,
    jwks_uri: `${origin}/${tenant}/discovery/v2.0/keys`,
  });
}

function token(form: URLSearchParams, directory: Directory): Reply {
  const client = form.get("client_id");
  const principal = directory.principals.find(({ clientId }) => clientId === client);
  if (!principal) {
    return refused(400, "unauthorized_client", 700016, `Application with identifier '${client}' was not found.`);
  }
  const assertion = form.get("client_assertion");
  if (assertion === null && form.get("client_secret") !== principal.secret) {
    return refused(401, "invalid_client", 7000215, "Invalid client secret provided.");
  }
  if (assertion !== null) {
    const { aud, exp } = JSON.parse(Buffer.from(assertion.split(".")[1] ?? "e30", "base64url").toString());
    if (aud !== EXCHANGE_AUDIENCE) {
      return refused(401, "invalid_client", 700212, `No matching federated identity record found for '${aud}'.`);
    }
    if (exp * 1000 < Date.now()) {
      return refused(401, "invalid_client", 700024, "Client assertion is not within its valid time range.");
    }
  }
  const scope = form.get("scope")?.split(" ")[0] ?? form.get("resource") ?? "";
  const access_token = directory.issue(principal, scope);
  return json(200, { token_type: "Bearer", expires_in: directory.tokenSeconds, access_token });
}

/** In the form that App Service gives. The lab's `az` gets its tokens here too. */
function machineToken({ url }: Call, directory: Directory): Reply {
  const { client_id, resource = "" } = Object.fromEntries(url.searchParams);
  const principal = directory.principals.find(({ clientId }) => clientId === (client_id ?? clientId));
  if (!principal) return json(400, { statusCode: 400, message: "Unable to load the proper Managed Identity." });
  const expires_on = String(Math.floor(Date.now() / 1000) + directory.tokenSeconds);
  return json(200, { token_type: "Bearer", access_token: directory.issue(principal, resource), expires_on, resource });
}

function refused(status: number, error: string, number: number, text: string): Reply {
  const error_description = `AADSTS${number}: ${text} Trace ID: 0 Correlation ID: 0 Timestamp: 2026-01-01 00:00:00Z`;
  return json(status, { error, error_description, error_codes: [number] });
}
