import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { onCode } from "../../clouds/azure/errors.ts";
import type { ManagementAnswer, ManagementRequest } from "../../clouds/azure/management.ts";
import type { BackendPart } from "../../core/backend.ts";
import { Failure, failure } from "../../core/diagnostics.ts";
import { type AccountResource, type AccountStatus, STORAGE_API } from "./account.ts";
import { MARK, REPOSITORY, uriOf } from "./config.ts";
import { type Container, DATA_ROLES, isReady } from "./container.ts";

const BLOB_DATA_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe";
/** Microsoft gives a new role assignment this long to take effect. Everything else is quicker. */
const PATIENCE_MS = 10 * 60_000;
const KEPT_DAYS = 30;
/** How Resource Manager says that this run or another is still at work on an account. */
const IN_PROGRESS = [
  "StorageAccountOperationInProgress",
  "StorageAccountIsNotProvisioned",
  "StorageAccountBeingCreated",
];
const NAME_TAKEN = [
  "StorageAccountAlreadyTaken",
  "StorageAccountAlreadyExists",
  "StorageAccountInAnotherResourceGroup",
];
const ifDenied =
  "grant the role Contributor on the subscription or the resource group to whoever `stackctl doctor` shows";

/** Every step can be repeated. The account is tagged as unfinished by the request that creates it, and until the last. */
export async function createParts(
  container: Container,
  status: AccountStatus,
  missing: readonly BackendPart[],
  created: (part: BackendPart) => void,
  repository = "none",
): Promise<void> {
  const [group, account, inner] = ["resource-group", "storage-account", "container"].map((kind) =>
    missing.find((part) => part.kind === kind),
  );
  if (group) await createGroup(container).then(() => created(group));
  if (status === "no-group" || status === "no-account") await createAccount(container);
  if (account === undefined) await createContainer(container, repository);
  else {
    const resource = await until(`the storage account ${account.name}`, async () => {
      const now = await container.account.status();
      return isReady(now) ? now : undefined;
    });
    await keepVersions(container);
    // Where its key can't be used, the account is of no use without a role. Nobody is given one otherwise.
    if (!container.allowsKey(resource)) await grantRole(container, resource, created);
    await untilReachable(() => createContainer(container, repository));
    await untilReachable(() => container.auth());
    await change(container, {
      method: "PATCH",
      path: `${resource.id}?${STORAGE_API}`,
      body: { tags: { ...resource.tags, [MARK]: "finished" } },
      doing: `tag the storage account ${account.name}`,
    });
    created(account);
  }
  if (inner) created(inner);
}

async function createGroup({ config, identity, account }: Container): Promise<void> {
  const { resourceGroup, location } = config;
  if (location === undefined) {
    throw failure(
      "backend-missing",
      `the resource group ${resourceGroup} does not exist, and there is no location to create it in`,
      {
        hint: "set azure.location",
      },
    );
  }
  await identity.management.send({
    method: "PUT",
    path: `${account.groupId}?api-version=2022-09-01`,
    body: { location },
    doing: `create the resource group ${resourceGroup}`,
    ifDenied,
    // Another environment has just created it, in a location of its own.
    expected: ["InvalidResourceGroupLocation"],
  });
}

async function createAccount(container: Container): Promise<void> {
  const { config, identity, account } = container;
  const { management } = identity;
  const doing = `create the storage account ${config.account}`;
  const group = { path: `${account.groupId}?api-version=2022-09-01`, doing, ifDenied };
  const body = {
    location: config.location ?? (await management.send<{ location: string }>(group)).body?.location,
    kind: "StorageV2",
    // No other kind of redundancy is offered in every location.
    sku: { name: "Standard_LRS" },
    tags: { [MARK]: "unfinished" },
    properties: {
      supportsHttpsTrafficOnly: true,
      minimumTlsVersion: "TLS1_2",
      allowBlobPublicAccess: false,
      allowCrossTenantReplication: false,
      ...(config.useAzureAd && { allowSharedKeyAccess: false }),
    },
  };
  const expected = [...IN_PROGRESS, ...NAME_TAKEN];
  const put = (also: string[]): Promise<ManagementAnswer<unknown>> =>
    management.send({
      method: "PUT",
      path: `${account.id}?${STORAGE_API}`,
      body,
      doing,
      ifDenied,
      expected: [...expected, ...also],
    });
  const UNREGISTERED = "MissingSubscriptionRegistration";
  let answer = await put([UNREGISTERED]);
  if (answer.refusal === UNREGISTERED) {
    const path = `/subscriptions/${account.subscription}/providers/Microsoft.Storage/register?api-version=2022-09-01`;
    await management.send({ method: "POST", path, doing: "register the subscription for Microsoft.Storage", ifDenied });
    answer = await until("the registration for Microsoft.Storage", async () => {
      const next = await put([UNREGISTERED]);
      return next.refusal === UNREGISTERED ? undefined : next;
    });
  }
  if (NAME_TAKEN.includes(answer.refusal ?? "")) await account.refuseNamesake();
  const path = answer.progress;
  // Only the operation itself tells why it failed, if it does.
  if (path)
    await until(`the storage account ${config.account}`, async () => (await management.send({ path, doing })).body);
}

function keepVersions(container: Container): Promise<unknown> {
  const kept = { enabled: true, days: KEPT_DAYS };
  return change(container, {
    method: "PUT",
    path: `${container.account.id}/blobServices/default?${STORAGE_API}`,
    body: {
      properties: { isVersioningEnabled: true, deleteRetentionPolicy: kept, containerDeleteRetentionPolicy: kept },
    },
    doing: `turn on versioning in the storage account ${container.config.account}`,
  });
}

/** A caller that may not assign roles can still have one on the whole resource group or subscription. */
async function grantRole(
  container: Container,
  resource: AccountResource,
  created: (part: BackendPart) => void,
): Promise<void> {
  const { identity, account } = container;
  const { objectId, name, isPerson } = await identity.principal();
  const roleDefinitionId = `/subscriptions/${account.subscription}/providers/Microsoft.Authorization/roleDefinitions/${BLOB_DATA_CONTRIBUTOR}`;
  const { refusal } = await identity.management.send({
    method: "PUT",
    path: `${resource.id}/providers/Microsoft.Authorization/roleAssignments/${randomUUID()}?api-version=2022-04-01`,
    body: {
      properties: { roleDefinitionId, principalId: objectId, principalType: isPerson ? "User" : "ServicePrincipal" },
    },
    doing: `give ${name} a role on the storage account ${resource.name}`,
    expected: ["RoleAssignmentExists", "AuthorizationFailed"],
  });
  if (refusal === undefined)
    created({ kind: "role-assignment", name: `${DATA_ROLES.write} for ${name}`, region: resource.location });
  // The container comes only once the role works. Until then, every run can tell that there is no state.
  const hasRole = await untilReachable(async () => {
    if (refusal === "AuthorizationFailed") return container.hasRole();
    return until(`the role of ${name} on ${resource.name}`, async () => (await container.hasRole()) || undefined);
  });
  if (hasRole) return;
  throw failure(
    "azure-denied",
    `the storage account ${resource.name} takes no keys, and ${name} may not give itself a role on its blobs`,
    {
      hint: await container.grantHint("write"),
    },
  );
}

function createContainer(container: Container, repository: string): Promise<unknown> {
  return container.onAccount({ doing: `create ${uriOf(container.config)}`, needs: "write" }, (client) =>
    client
      .getContainerClient(container.config.container)
      .create({ metadata: { [REPOSITORY]: repository } })
      .catch(onCode(["ContainerAlreadyExists"], undefined)),
  );
}

/** An account takes one change at a time. */
function change({ identity, config }: Container, request: ManagementRequest): Promise<unknown> {
  return until(`another change to the storage account ${config.account}`, async () => {
    const { refusal } = await identity.management.send({ ...request, ifDenied, expected: IN_PROGRESS });
    return refusal === undefined || undefined;
  });
}

/** A new account's name takes a moment to reach every DNS server. */
async function untilReachable<T>(send: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + 60_000; ; await sleep(2000)) {
    try {
      return await send();
    } catch (thrown) {
      const unreachable = thrown instanceof Failure && thrown.diagnostics[0]?.code === "azure-unreachable";
      if (!unreachable || Date.now() > deadline) throw thrown;
    }
  }
}

/** Asks until there is an answer. */
async function until<T>(what: string, ask: () => Promise<T | undefined>): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 25; Date.now() < deadline; pause = Math.min(pause * 2, 5000)) {
    const answer = await ask();
    if (answer !== undefined) return answer;
    await sleep(pause);
  }
  throw failure("azure-unavailable", `gave up waiting for ${what} after ${PATIENCE_MS / 60_000} minutes`, {
    hint: "run `stackctl bootstrap`, which goes on from here",
  });
}
