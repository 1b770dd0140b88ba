import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sharedFiles } from "../../host/aws/caller.ts";
import { readIfThere } from "../../host/files.ts";
import { packageFile } from "../../host/package.ts";
import type { Env } from "../../host/runner.ts";
import { shellWord } from "../../host/shell.ts";

const FROM_CONTAINER = /^credential_source\s*=\s*EcsContainer\b/gm;
const PROFILE = "stackctl-container";

/**
 * Pulumi 3.125 assumes a role from a container's credentials only where ECS gives a relative address. EKS Pod Identity
 * and CloudShell give a full one, so there a script of ours fetches them.
 */
export async function containerRoleEnv(env: Env, privateDir: string): Promise<Env> {
  if (!env.AWS_CONTAINER_CREDENTIALS_FULL_URI || env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI) return {};
  const own = readIfThere(sharedFiles(env).configFilepath)?.toString() ?? "";
  const rerouted = own.replace(FROM_CONTAINER, `source_profile = ${PROFILE}`);
  if (rerouted === own) return {};
  const words = [process.execPath, packageFile("assets/pulumi/container-credentials.mjs")];
  const command = words.map(shellWord).join(" ");
  const file = join(privateDir, "aws-config-pulumi");
  await writeFile(file, `${rerouted}\n[profile ${PROFILE}]\ncredential_process = env -u NODE_OPTIONS ${command}\n`, {
    mode: 0o600,
  });
  return { AWS_CONFIG_FILE: file };
}
