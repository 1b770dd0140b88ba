import { checkSafeguard } from "../../bootstrap/inspect.ts";
import { type Diagnostic, warning } from "../../core/diagnostics.ts";
import { type AccountStatus, STORAGE_API } from "./account.ts";
import type { Container } from "./container.ts";

/** Warns of each setting that protects state and that an existing account lacks. */
export async function checkSafeguards(container: Container, status: AccountStatus): Promise<Diagnostic[]> {
  const { account: name, resourceGroup } = container.config;
  if (typeof status !== "object") {
    const hint = container.given
      ? "sign in, and unset ARM_ACCESS_KEY and ARM_SAS_TOKEN"
      : "set state.resource_group and azure.subscription, and have the role Reader on the account";
    return [warning("bucket-unchecked", `the settings of the storage account ${name} could not be checked`, { hint })];
  }
  const { allowBlobPublicAccess, supportsHttpsTrafficOnly, minimumTlsVersion = "TLS1_0" } = status.properties;
  const blobService = container.identity.management.send<{ properties: { isVersioningEnabled?: boolean } }>({
    path: `${status.id}/blobServices/default?${STORAGE_API}`,
    doing: `read the settings of the storage account ${name}`,
  });
  const lacks = `the storage account ${name}`;
  const place = `--resource-group "${resourceGroup}" --subscription ${container.account.subscription}`;
  const found = await Promise.all([
    checkSafeguard(
      blobService.then(({ body }) => body?.properties.isVersioningEnabled === true),
      "bucket-not-versioned",
      `${lacks} keeps no versions, so state that is overwritten or deleted is lost`,
      `az storage account blob-service-properties update --account-name ${name} ${place} --enable-versioning true`,
    ),
    checkSafeguard(
      Promise.resolve(allowBlobPublicAccess === false),
      "bucket-not-private",
      `${lacks} does not rule out anonymous access`,
      `az storage account update --name ${name} ${place} --allow-blob-public-access false`,
    ),
    checkSafeguard(
      Promise.resolve(supportsHttpsTrafficOnly !== false && minimumTlsVersion >= "TLS1_2"),
      "bucket-allows-http",
      `${lacks} takes requests ${supportsHttpsTrafficOnly === false ? "without TLS" : "with TLS older than 1.2"}`,
      `az storage account update --name ${name} ${place} --https-only true --min-tls-version TLS1_2`,
    ),
  ]);
  return found.flat();
}
