import { failure } from "../../core/diagnostics.ts";
import { onError } from "../../host/expected.ts";
import type { Env } from "../../host/runner.ts";
import type { AwsIdentity } from "./identity.ts";
import { regionOf, service } from "./service.ts";

export async function parameter([Name = ""]: readonly string[], identity: AwsIdentity, env: Env): Promise<string> {
  const ssm = service("SSM", identity, env, { region: regionOf(Name) });
  const found = await ssm.call({ permission: "ssm:GetParameter", resource: Name }, (client) =>
    client
      .getParameter({ Name, WithDecryption: true })
      .catch(onError(["ParameterNotFound", "ParameterVersionNotFound"], undefined)),
  );
  return found?.Parameter?.Value ?? notFound("SSM parameter", Name, identity);
}

export async function managedSecret(
  [SecretId = ""]: readonly string[],
  identity: AwsIdentity,
  env: Env,
): Promise<string> {
  const manager = service("SECRETS_MANAGER", identity, env, { region: regionOf(SecretId) });
  const found = await manager.call({ permission: "secretsmanager:GetSecretValue", resource: SecretId }, (client) =>
    client.getSecretValue({ SecretId }).catch(onError(["ResourceNotFoundException"], undefined)),
  );
  if (found?.SecretBinary) return Buffer.from(found.SecretBinary).toString("base64");
  return found?.SecretString ?? notFound("Secrets Manager secret", SecretId, identity);
}

async function notFound(what: string, name: string, identity: AwsIdentity): Promise<never> {
  throw failure("secret-not-found", `there is no ${what} "${name}" in ${regionOf(name) ?? (await identity.region())}`, {
    hint: "check the name, and the environment's aws.region and account",
  });
}
