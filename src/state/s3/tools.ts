import { isIP } from "node:net";
import { endpointOf } from "../../clouds/aws/service.ts";
import { STATE_PROFILE } from "../../clouds/aws/tool-config.ts";
import type { PulumiAccess, StateStore, TofuAccess } from "../store.ts";
import type { BackendServices, S3Config } from "./services.ts";
import type { Rows } from "./table-rows.ts";

/** `rows` is given where `state.lock` uses the table. Like the tool, this looks only where that setting says. */
export function tofuAccess(
  services: BackendServices,
  objects: Pick<StateStore, "read" | "remove">,
  rows?: Rows,
): TofuAccess {
  const { backend } = services;
  const { endpoint } = services.s3;
  // Reading first lets a role that may not delete rows get by where there are none.
  const removeRow = async (key: string): Promise<void> => {
    if (await rows?.get(key)) await rows?.remove(key);
  };
  return {
    async settings(key, tool) {
      const [region, kmsKey] = await Promise.all([services.region(), services.keyArn()]);
      return {
        bucket: backend.bucket,
        key,
        region,
        profile: tool.env[STATE_PROFILE],
        // The store encrypts its own objects by the same rule. Many S3-compatible services refuse the header.
        encrypt: kmsKey !== undefined || endpoint === undefined,
        kms_key_id: kmsKey,
        dynamodb_table: rows && backend.lockTable,
        use_lockfile: backend.lock === "dynamodb" ? undefined : true,
        // These credentials have just read the state, so asking STS about them would only cost time.
        skip_credentials_validation: true,
        skip_requesting_account_id: true,
        ...(endpoint !== undefined && {
          endpoints: { s3: endpoint },
          use_path_style: true,
          skip_region_validation: true,
        }),
        ...(backend.endpoint !== undefined && { skip_s3_checksum: true }),
      };
    },
    async lockInfo(key) {
      const inBucket = backend.lock === "dynamodb" ? undefined : objects.read(`${key}.tflock`, { peek: true });
      const [row, object] = await Promise.all([rows?.get(key), inBucket]);
      return row?.Info ?? object?.toString() ?? (row && "");
    },
    unlock: (key) => removeRow(key).then(() => objects.remove(`${key}.tflock`)),
    checksums: rows && {
      get: (key) => rows.get(`${key}-md5`).then((row) => row && (row.Digest ?? "")),
      put: (key, Digest) => rows.put(`${key}-md5`, { Digest }),
      remove: (key) => removeRow(`${key}-md5`),
    },
    hidesObjects: "S3 can hide an object for a while after versioning is first enabled",
  };
}

/** The options of an `s3://` URL that depend on the version of the AWS SDK. */
const SDK_OPTIONS = ["awssdk", "s3ForcePathStyle", "use_path_style", "disableSSL", "disable_https"];

export function pulumiAccess(services: BackendServices): PulumiAccess {
  const { backend } = services;
  const { endpoint } = services.s3;
  const url = async (): Promise<string> => `awskms:///${(await services.keyArn()) ?? backend.kmsKey}`;
  return {
    key: backend.kmsKey === undefined ? undefined : { scheme: "awskms", url },
    async env(prefix, tool) {
      const options = new URLSearchParams(backend.urlOptions);
      options.set("region", await services.region());
      const profile = tool.env[STATE_PROFILE];
      if (profile && !options.has("profile")) options.set("profile", profile);
      // Only a write needs the key, and finding it takes a request. The key may not serve another bucket than its own.
      const own = tool.store.config as S3Config;
      const key = own.kind === "s3" && own.bucket === backend.bucket && tool.store.pulumi.key;
      if (tool.access === "write" && key && !options.has("ssetype")) {
        options.set("ssetype", "aws:kms");
        options.set("kmskeyid", (await key.url()).replace("awskms:///", ""));
      }
      if (!options.has("endpoint")) addEndpoint(options, endpoint, endpointOf("S3", tool.env));
      return { PULUMI_BACKEND_URL: `s3://${backend.bucket}/${prefix.slice(0, -1)}?${options}` };
    },
  };
}

/**
 * Only version 2 of the Go SDK follows AWS_ENDPOINT_URL_*, for STS too, but it uses path-style addresses only for an
 * IP address. Version 1 can be told to use them.
 */
function addEndpoint(options: URLSearchParams, endpoint: string | undefined, inToolsEnv: string | undefined): void {
  for (const name of SDK_OPTIONS) options.delete(name);
  const addressable = endpoint === undefined || isIP(new URL(endpoint).hostname) !== 0;
  if (addressable && endpoint === inToolsEnv) options.set("awssdk", "v2");
  else if (endpoint !== undefined) {
    options.set("endpoint", endpoint);
    options.set("s3ForcePathStyle", "true");
  }
}
