import { randomUUID } from "node:crypto";
import type { Call } from "./exchange.ts";

/**
 * Microsoft's Go library asks login.microsoftonline.com about any other sign-in server before it uses it, and OpenTofu
 * and Pulumi can't be told not to. The one exception is this tenant, which Azure Stack has.
 */
export const TENANT = "adfs";
export const TENANT_ID = "7e4a47aa-0000-4000-8000-000000000001";
export const SUBSCRIPTION = "5ab5c41b-0000-4000-8000-000000000001";

export type Right = "see" | "manage" | "grant" | "read-blobs" | "write-blobs" | "read-secrets" | "use-keys";

/** The built-in roles, as far as the stand-ins tell them apart. As on Azure, an owner has no right to data. */
const ROLES = {
  Owner: ["see", "manage", "grant"],
  Contributor: ["see", "manage"],
  Reader: ["see"],
  "Storage Blob Data Contributor": ["read-blobs", "write-blobs"],
  "Storage Blob Data Reader": ["read-blobs"],
  "Key Vault Secrets User": ["read-secrets"],
  "Key Vault Crypto User": ["use-keys"],
} as const satisfies Record<string, readonly Right[]>;

export type Role = keyof typeof ROLES;

export interface Principal {
  readonly name: string;
  readonly clientId: string;
  readonly objectId: string;
  readonly secret: string;
  /** A scope is the id of a subscription, a resource group or a resource. */
  readonly roles: { role: Role; scope: string }[];
}

/** Who exists, what they may do, and the access tokens that they were given. */
export class Directory {
  readonly principals: Principal[] = [];
  readonly #tokens = new Map<string, { principal: Principal; audience: string; expires: number }>();
  /** How long a new access token lasts. */
  tokenSeconds = 3600;

  /** Adds an application with these roles on the lab's subscription. */
  add(name: string, ...roles: Role[]): Principal {
    const number = String(this.principals.length + 1).padStart(12, "0");
    const principal = {
      name,
      clientId: `c11e471d-0000-4000-8000-${number}`,
      objectId: `0b1ec71d-0000-4000-8000-${number}`,
      secret: `client-secret-of-${name}`,
      roles: roles.map((role) => ({ role, scope: `/subscriptions/${SUBSCRIPTION}` })),
    };
    this.principals.push(principal);
    return principal;
  }

  /** Azurite checks the issuer and the audience, and no signature. */
  issue(principal: Principal, scope: string): string {
    const audience = scope.replace(/\/*(\.default)?$/, "");
    const now = Math.floor(Date.now() / 1000);
    const claims = {
      aud: audience,
      iss: `https://sts.windows.net/${TENANT_ID}/`,
      iat: now - 1,
      nbf: now - 1,
      exp: now + this.tokenSeconds,
      tid: TENANT_ID,
      oid: principal.objectId,
      ...(principal.name.includes("@") ? { upn: principal.name } : { appid: principal.clientId }),
    };
    const token = jwt(claims);
    this.#tokens.set(token, { principal, audience, expires: claims.exp * 1000 });
    return token;
  }

  /** Whoever's unexpired token a request carries, if it is for that audience. */
  bearerOf({ headers }: Pick<Call, "headers">, audience?: string): Principal | undefined {
    const found = this.#tokens.get(headers.authorization?.replace(/^Bearer /, "") ?? "");
    const valid = found && found.expires > Date.now() && found.audience === (audience ?? found.audience);
    return valid ? found.principal : undefined;
  }
}

export function may({ roles }: Principal, right: Right, resource: string): boolean {
  return roles.some(
    ({ role, scope }) =>
      (ROLES[role] as readonly Right[]).includes(right) &&
      `${resource}/`.toLowerCase().startsWith(`${scope}/`.toLowerCase()),
  );
}

export function jwt(claims: object): string {
  const parts = [JSON.stringify({ alg: "RS256", typ: "JWT" }), JSON.stringify(claims), randomUUID()];
  return parts.map((part) => Buffer.from(part).toString("base64url")).join(".");
}
