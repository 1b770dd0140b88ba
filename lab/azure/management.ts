// Stands in for Resource Manager: subscriptions (2022-12-01), resource groups (2022-09-01), storage accounts
// (2023-05-01) and role assignments (2022-04-01).
import { createHash } from "node:crypto";
import { type Directory, may, type Principal, type Right, SUBSCRIPTION, TENANT_ID } from "./directory.ts";
import { type Call, json, type Reply, refusal } from "./exchange.ts";

export const STORAGE_SUFFIX = "azure.test";
export const VAULT_SUFFIX = "vault.azure.test";

const BLOB_DATA_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe";
/** Small, so that clients have to follow `nextLink`. */
const PAGE = 2;

export interface StorageAccount {
  readonly id: string;
  readonly name: string;
  location: string;
  tags: Record<string, string>;
  properties: Record<string, unknown>;
  blobService: Record<string, unknown>;
  /** How many more requests find it still being created. */
  creating: number;
}

export function accountKey(name: string): string {
  return createHash("sha512").update(name).digest("base64");
}

export class Management {
  /** By id. */
  readonly groups = new Map<string, { location: string; tags?: object }>();
  /** By name, which is unique in the whole cloud. */
  readonly accounts = new Map<string, StorageAccount>();
  /** The subscriptions in which nobody has used storage yet. */
  readonly unregistered = new Set<string>();

  constructor(private readonly directory: Directory) {}

  /** Adds an account as someone made it by hand, with Azure's defaults. */
  addAccount(name: string, group = "state", subscription: string = SUBSCRIPTION): StorageAccount {
    const groupId = `/subscriptions/${subscription}/resourceGroups/${group}`;
    if (!this.groups.has(groupId)) this.groups.set(groupId, { location: "westeurope" });
    const account = {
      id: `${groupId}/providers/Microsoft.Storage/storageAccounts/${name}`,
      name,
      location: "westeurope",
      tags: {},
      properties: { supportsHttpsTrafficOnly: true, minimumTlsVersion: "TLS1_0", allowBlobPublicAccess: false },
      blobService: { deleteRetentionPolicy: { enabled: false } },
      creating: 0,
    };
    this.accounts.set(name, account);
    return account;
  }

  answer(call: Call): Reply {
    const { origin, pathname: path, searchParams } = call.url;
    if (!searchParams.has("api-version")) return refusal(400, "MissingApiVersionParameter", "api-version is required.");
    if (path === "/metadata/endpoints") return json(200, endpoints(origin));
    const caller = this.directory.bearerOf(call, origin);
    if (!caller) return refusal(401, "InvalidAuthenticationToken", "The access token is invalid.");
    const reachable = [...new Set(caller.roles.map(({ scope }) => scope.split("/")[2]))];
    if (path === "/subscriptions") return page(call, reachable.map(subscriptionBody));
    const [, , subscription = ""] = path.split("/");
    if (!reachable.includes(subscription)) {
      return refusal(404, "SubscriptionNotFound", `The subscription '${subscription}' could not be found.`);
    }
    if (path.endsWith("/Microsoft.Storage/storageAccounts")) {
      const seen = [...this.accounts.values()].filter(({ id }) => id.includes(subscription) && may(caller, "see", id));
      return page(call, seen.map(accountBody));
    }
    if (!may(caller, rightFor(call), path)) {
      const text = `The client '${caller.objectId}' does not have authorization to perform action over scope '${path}'.`;
      return refusal(403, "AuthorizationFailed", text);
    }
    return this.#inSubscription(call, subscription, call.body.length > 0 ? JSON.parse(call.body.toString()) : {});
  }

  #inSubscription(call: Call, subscription: string, body: Body): Reply {
    const path = call.url.pathname;
    if (path.endsWith("/Microsoft.Storage/register")) {
      this.unregistered.delete(subscription);
      return json(200, { namespace: "Microsoft.Storage", registrationState: "Registering" });
    }
    if (path.endsWith("/checkNameAvailability")) {
      if (this.unregistered.has(subscription)) return refusal(404, "SubscriptionNotFound", "It was not found.");
      const taken = this.accounts.has(body.name ?? "");
      return json(200, taken ? { nameAvailable: false, reason: "AlreadyExists" } : { nameAvailable: true });
    }
    const operation = /\/asyncoperations\/(\w+)$/.exec(path)?.[1];
    if (operation !== undefined) return this.#progress(call, this.accounts.get(operation) as StorageAccount);

    const [, groupId = "", group = "", name, rest = ""] =
      /^(\/subscriptions\/[^/]+\/resourceGroups\/([^/]+))(?:\/providers\/Microsoft\.Storage\/storageAccounts\/(\w+)(.*))?$/.exec(
        decodeURIComponent(path),
      ) ?? [];
    if (groupId === "") return refusal(404, "InvalidResourceType", `The lab has nothing at ${path}.`);
    if (name === undefined && call.method === "PUT") return this.#putGroup(groupId, body);
    if (!this.groups.has(groupId)) {
      return refusal(404, "ResourceGroupNotFound", `Resource group '${group}' could not be found.`);
    }
    if (name === undefined) return json(200, { id: groupId, name: group, ...this.groups.get(groupId) });
    if (rest === "" && call.method === "PUT") return this.#putAccount(call, { subscription, group, name }, body);
    const account = this.accounts.get(name);
    if (!account?.id.startsWith(`${groupId}/`)) return refusal(404, "ResourceNotFound", `'${name}' was not found.`);
    return this.#onAccount(`${call.method} ${rest}`, account, body);
  }

  #putGroup(id: string, { location = "", tags }: Body): Reply {
    const existing = this.groups.get(id);
    if (existing && existing.location !== location) {
      return refusal(409, "InvalidResourceGroupLocation", `The resource group is in '${existing.location}'.`);
    }
    if (!/^(westeurope|northeurope|eastus)$/.test(location)) {
      const text = `The provided location '${location}' is not available for resource group.`;
      return refusal(400, "LocationNotAvailableForResourceGroup", text);
    }
    this.groups.set(id, { location, tags });
    return json(existing ? 200 : 201, { id, location, tags, properties: { provisioningState: "Succeeded" } });
  }

  #putAccount(
    call: Call,
    { subscription, group, name }: Record<"subscription" | "group" | "name", string>,
    body: Body,
  ) {
    if (this.unregistered.has(subscription)) {
      const text = "The subscription is not registered to use namespace 'Microsoft.Storage'.";
      return refusal(409, "MissingSubscriptionRegistration", text);
    }
    const existing = this.accounts.get(name);
    if (existing && existing.id !== decodeURIComponent(call.url.pathname)) {
      return refusal(409, "StorageAccountAlreadyTaken", `The storage account named ${name} is already taken.`);
    }
    if (existing?.creating) return refusal(409, "StorageAccountOperationInProgress", "An operation is in progress.");
    const account = existing ?? Object.assign(this.addAccount(name, group, subscription), { creating: 2 });
    Object.assign(account, { location: body.location, tags: body.tags ?? {} });
    Object.assign(account.properties, body.properties);
    return this.#progress(call, account);
  }

  #progress({ url }: Call, account: StorageAccount): Reply {
    if (account.creating === 0 || --account.creating === 0) return json(200, accountBody(account));
    const scope = account.id.split("/resourceGroups")[0];
    const path = `${scope}/providers/Microsoft.Storage/locations/${account.location}/asyncoperations/${account.name}`;
    return { status: 202, headers: { location: `${url.origin}${path}?api-version=2023-05-01`, "retry-after": "0" } };
  }

  #onAccount(request: string, account: StorageAccount, body: Body): Reply {
    if (account.creating > 0) {
      const seen = accountBody(account);
      account.creating--;
      if (request === "GET ") return json(200, seen);
      return refusal(409, "StorageAccountIsNotProvisioned", "The provisioning state must be 'Succeeded'.");
    }
    if (request.startsWith("PUT /providers/Microsoft.Authorization/roleAssignments/"))
      return this.#grant(account, body);
    switch (request) {
      case "GET ":
        return json(200, accountBody(account));
      case "PATCH ":
        account.tags = body.tags ?? account.tags;
        return json(200, accountBody(account));
      case "POST /listKeys":
        return json(200, { keys: [{ keyName: "key1", value: accountKey(account.name), permissions: "FULL" }] });
      case "PUT /blobServices/default":
        return json(200, { name: "default", properties: Object.assign(account.blobService, body.properties) });
      case "GET /blobServices/default":
        return json(200, { name: "default", properties: account.blobService });
      default:
        return refusal(404, "HttpResourceNotFound", `The lab does not answer ${request}.`);
    }
  }

  #grant({ id: scope }: StorageAccount, { properties = {} }: Body): Reply {
    const principal = this.directory.principals.find(({ objectId }) => objectId === properties.principalId);
    if (!principal) return refusal(400, "PrincipalNotFound", "The principal does not exist in the directory.");
    if (!String(properties.roleDefinitionId).endsWith(`/roleDefinitions/${BLOB_DATA_CONTRIBUTOR}`)) {
      return refusal(400, "RoleDefinitionDoesNotExist", "The role definition does not exist.");
    }
    const granted: Principal["roles"][number] = { role: "Storage Blob Data Contributor", scope };
    if (principal.roles.some(({ role, scope }) => role === granted.role && scope === granted.scope)) {
      return refusal(409, "RoleAssignmentExists", "The role assignment already exists.");
    }
    principal.roles.push(granted);
    return json(201, { properties: { ...properties, scope } });
  }
}

interface Body {
  readonly name?: string;
  readonly location?: string;
  readonly tags?: Record<string, string>;
  readonly properties?: Record<string, unknown>;
}

function rightFor({ method, url }: Call): Right {
  if (method === "GET" || url.pathname.endsWith("/checkNameAvailability")) return "see";
  return url.pathname.includes("/Microsoft.Authorization/") ? "grant" : "manage";
}

function page({ url }: Call, all: readonly object[]): Reply {
  const start = Number(url.searchParams.get("$skiptoken"));
  const next = new URL(url);
  next.searchParams.set("$skiptoken", String(start + PAGE));
  return json(200, { value: all.slice(start, start + PAGE), nextLink: start + PAGE < all.length ? next : undefined });
}

function subscriptionBody(subscriptionId: string | undefined): object {
  const displayName = subscriptionId === SUBSCRIPTION ? "Lab" : "Another";
  return { id: `/subscriptions/${subscriptionId}`, subscriptionId, tenantId: TENANT_ID, displayName, state: "Enabled" };
}

function accountBody({ id, name, location, tags, properties, creating }: StorageAccount): object {
  const provisioningState = creating > 0 ? "Creating" : "Succeeded";
  const primaryEndpoints = { blob: `https://${name}.blob.${STORAGE_SUFFIX}/` };
  const sku = { name: "Standard_LRS", tier: "Standard" };
  const all = { ...properties, provisioningState, primaryEndpoints };
  return { id, name, kind: "StorageV2", location, sku, tags, properties: all };
}

/** What tells the tools where this cloud's services are. */
function endpoints(origin: string): object {
  return {
    name: "lab",
    resourceManager: origin,
    microsoftGraphResourceId: origin,
    authentication: { loginEndpoint: origin, audiences: [origin], tenant: "common", identityProvider: "AAD" },
    suffixes: { storage: STORAGE_SUFFIX, keyVaultDns: VAULT_SUFFIX },
  };
}
