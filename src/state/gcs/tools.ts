import { kms } from "../../clouds/google/kms.ts";
import { failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { TofuLayout } from "../backend.ts";
import type { PulumiAccess, TofuAccess } from "../store.ts";
import type { Objects } from "./objects.ts";
import { customEndpoint, type GcsConfig } from "./service.ts";

/** The tool takes a prefix and no key. It names each state under that prefix after its workspace. */
const STATE_FILE = "default.tfstate";

const prefixOf = (key: string): string => key.slice(0, key.lastIndexOf("/") + 1);
const lockOf = (key: string): string => key.replace(/\.tfstate$/, ".tflock");

export const layout: TofuLayout = {
  type: "gcs",
  stateFile: STATE_FILE,
  refuseKey: (key) =>
    // The tool would drop an empty part or a dot, and so write to another key than the one that is read.
    key === prefixOf(key) + STATE_FILE && key.split("/").every((part) => !/^\.{0,2}$/.test(part))
      ? undefined
      : `on Cloud Storage it must be PREFIX/${STATE_FILE}, where PREFIX is that of the gcs backend`,
  writesEmptyState: true,
  locate(block) {
    const folders = (block.get("prefix") ?? "").split("/").filter((folder) => folder !== "" && folder !== ".");
    return { state: { bucket: block.get("bucket") }, key: [...folders, STATE_FILE].join("/") };
  },
  workspaceKey: (key, workspace) => `${prefixOf(key)}${workspace}.tfstate`,
};

export function tofuAccess({ bucket, kmsKey }: GcsConfig, objects: Objects, env: Env): TofuAccess {
  return {
    async settings(key, tool) {
      if (tool.env.GOOGLE_ENCRYPTION_KEY) {
        throw failure("google-encryption-key", "with GOOGLE_ENCRYPTION_KEY set, stackctl could not read the state", {
          hint: "unset it, and encrypt the state with state.kms_key or tofu.encryption",
        });
      }
      const endpoint = customEndpoint(env);
      const storage_custom_endpoint = endpoint && `${endpoint}/storage/v1/`;
      return { bucket, prefix: prefixOf(key).slice(0, -1), kms_encryption_key: kmsKey, storage_custom_endpoint };
    },
    lockInfo: async (key) => (await objects.get(lockOf(key), { peek: true }))?.body.toString(),
    unlock: (key) => objects.remove(lockOf(key)),
  };
}

export function pulumiAccess({ bucket, kmsKey }: GcsConfig, env: Env): PulumiAccess {
  return {
    env: async (prefix) => ({
      PULUMI_BACKEND_URL: `gs://${bucket}/${prefix}`.slice(0, -1),
      // This is the only endpoint that Pulumi follows, and it is always plain HTTP.
      STORAGE_EMULATOR_HOST: /^http:\/\/(.+)/.exec(customEndpoint(env) ?? "")?.[1],
    }),
    key: kmsKey === undefined ? undefined : { scheme: kms.scheme, url: async () => `${kms.scheme}://${kmsKey}` },
  };
}
