import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

export type Environment = Record<string, string>;

export const REPOSITORY: string = path.resolve(fileURLToPath(new URL("..", import.meta.url)));
export const TOOLS: string = path.join(REPOSITORY, ".lab/tools");
/** Put first on PATH, this folder makes `helm` Helm 3. */
export const HELM_3: string = path.join(REPOSITORY, ".lab/helm-3/bin");
export const PROVIDERS: string = path.join(TOOLS, "plugins");

const CLOSED_PORT = "http://127.0.0.1:1";

/** Keeps any AWS client away from real accounts and from the metadata address. */
export const SAFE_AWS: Environment = {
  AWS_ENDPOINT_URL: CLOSED_PORT,
  AWS_ACCESS_KEY_ID: "testing",
  AWS_SECRET_ACCESS_KEY: "testing",
  AWS_REGION: "us-east-1",
  AWS_DEFAULT_REGION: "us-east-1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
};

/** Keeps the clients of Google Cloud and Azure away from their metadata services, and from the caller's logins. */
export const SAFE_OTHER_CLOUDS: Environment = {
  GCE_METADATA_HOST: "127.0.0.1:1",
  GCE_METADATA_IP: "127.0.0.1:1",
  METADATA_SERVER_DETECTION: "none",
  ARM_USE_MSI: "false",
  ARM_USE_CLI: "false",
  ARM_MSI_ENDPOINT: CLOSED_PORT,
  AZURE_POD_IDENTITY_AUTHORITY_HOST: CLOSED_PORT,
  // Microsoft's Go library, in Pulumi and sops, ignores those. With these two it asks here for a managed identity.
  IDENTITY_ENDPOINT: CLOSED_PORT,
  IDENTITY_HEADER: "none",
  ARM_METADATA_HOST: "127.0.0.1:1",
  ARM_METADATA_HOSTNAME: "127.0.0.1:1",
  AZURE_AUTHORITY_HOST: "https://127.0.0.1:1",
};

/**
 * The whole environment of a process in the lab, with `home` set up as its home folder.
 * Only PATH comes from the caller, so no credentials, proxy, cluster or CI setting can leak in.
 */
export function labEnvironment(home: string, node: string = process.execPath): Environment {
  const temporary = path.join(home, "tmp");
  mkdirSync(temporary, { recursive: true });
  return {
    PATH: searchPath(home, node),
    HOME: home,
    TMPDIR: temporary,
    LANG: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
    ...SAFE_AWS,
    ...SAFE_OTHER_CLOUDS,
    // A tool that ignores AWS_ENDPOINT_URL, or looks for an update, meets a closed port and not the internet.
    HTTPS_PROXY: CLOSED_PORT,
    NO_PROXY: "127.0.0.1,localhost",
    TF_CLI_CONFIG_FILE: writeCliConfig(home, PROVIDERS),
    CHECKPOINT_DISABLE: "1",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    SOPS_DISABLE_VERSION_CHECK: "true",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_AUTHOR_NAME: "stackctl lab",
    GIT_AUTHOR_EMAIL: "lab@example.com",
    GIT_COMMITTER_NAME: "stackctl lab",
    GIT_COMMITTER_EMAIL: "lab@example.com",
  };
}

/** Writes the settings with which OpenTofu and Terraform take every provider from a folder, and gives their path. */
export function writeCliConfig(dir: string, mirror: string): string {
  const file = path.join(dir, "providers.tfrc");
  writeFileSync(file, `provider_installation {\n  filesystem_mirror {\n    path = ${JSON.stringify(mirror)}\n  }\n}\n`);
  return file;
}

/** Node gets a folder of its own: the one it is installed in may hold other versions of the pinned tools. */
function searchPath(home: string, node: string): string {
  const nodeOnly = path.join(home, "bin");
  mkdirSync(nodeOnly, { recursive: true });
  if (!existsSync(path.join(nodeOnly, "node"))) symlinkSync(node, path.join(nodeOnly, "node"));
  const folders = [nodeOnly, path.join(TOOLS, "bin"), path.join(REPOSITORY, "lab/pulumi/bin"), process.env.PATH];
  return folders.filter(Boolean).join(path.delimiter);
}
