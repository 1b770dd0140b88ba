import { onCode } from "../../clouds/azure/errors.ts";
import type { PulumiAccess, TofuAccess } from "../store.ts";
import { blobAddress, URL_VARIABLES } from "./address.ts";
import { uriOf } from "./config.ts";
import type { Container } from "./container.ts";

/** The tool's lock is a lease on the state's blob that never ends. This entry of the blob's metadata says whose it is. */
const LOCK_INFO = "terraformlockid";

export function tofuAccess(container: Container): TofuAccess {
  const { config, identity, account } = container;
  const propertiesOf = (key: string) =>
    container.onBlobs({ doing: `read ${uriOf(config, key)}`, needs: "read" }, (client) =>
      client
        .getBlobClient(key)
        .getProperties()
        .catch(onCode(["BlobNotFound"], undefined)),
    );
  return {
    async settings(key, tool) {
      const place = { storage_account_name: config.account, container_name: config.container, key };
      if (container.given) return place;
      const byKey = (await container.auth())?.key !== undefined;
      const login = identity.login();
      return {
        ...place,
        use_azuread_auth: !byKey,
        // The tool gets the key for itself, so that no file holds it.
        resource_group_name: byKey ? config.resourceGroup : undefined,
        subscription_id: byKey ? account.subscription : identity.choice.subscription,
        // The variables say who the stack deploys as, which may be someone else than its environment.
        ...(login.kind !== "cli" && login.clientId !== tool.env.ARM_CLIENT_ID && { client_id: login.clientId }),
        ...("tenant" in login && login.tenant !== tool.env.ARM_TENANT_ID && { tenant_id: login.tenant }),
      };
    },
    async lockInfo(key) {
      const blob = await propertiesOf(key);
      if (blob?.leaseStatus !== "locked") return undefined;
      return Buffer.from(blob.metadata?.[LOCK_INFO] ?? "", "base64").toString();
    },
    async unlock(key) {
      const blob = await propertiesOf(key);
      if (blob?.leaseStatus !== "locked") return;
      const { [LOCK_INFO]: _, ...metadata } = blob.metadata ?? {};
      const action = { doing: `break the lease on ${uriOf(config, key)}`, needs: "write" } as const;
      // Both requests leave alone a lock that someone has taken since, as taking one changes the blob's ETag.
      const conditions = { ifMatch: blob.etag };
      const overtaken = onCode(
        ["ConditionNotMet", "LeaseIdMissing", "LeaseNotPresentWithLeaseOperation", "BlobNotFound"],
        undefined,
      );
      await container.onBlobs(action, (client) =>
        client.getBlobClient(key).getBlobLeaseClient().breakLease(0, { conditions }).catch(overtaken),
      );
      await container.onBlobs(action, (client) =>
        client.getBlobClient(key).setMetadata(metadata, { conditions }).catch(overtaken),
      );
    },
  };
}

export function pulumiAccess(container: Container): PulumiAccess {
  const { config, identity } = container;
  return {
    async env(prefix) {
      const { key, sas } = (await container.auth()) ?? container.given ?? {};
      const options = new URLSearchParams(config.urlOptions);
      options.set("storage_account", config.account);
      if (!options.has("domain")) {
        options.set("domain", new URL(await blobAddress(config, identity)).host.slice(config.account.length + 1));
      }
      return {
        // Pulumi's backend reads the AZURE_ variables, and its providers the ARM_ ones, so each has its own identity.
        ...(container.given && !identity.isNamed ? {} : await identity.sdkEnv()),
        ...Object.fromEntries(Object.values(URL_VARIABLES).map((variable) => [variable, undefined])),
        AZURE_STORAGE_ACCOUNT: config.account,
        AZURE_STORAGE_KEY: key,
        AZURE_STORAGE_SAS_TOKEN: sas?.replace(/^\?/, ""),
        AZURE_STORAGE_CONNECTION_STRING: undefined,
        PULUMI_BACKEND_URL: `azblob://${config.container}/${prefix.slice(0, -1)}?${options}`,
      };
    },
  };
}
