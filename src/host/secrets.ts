import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { Failure, failure } from "../core/diagnostics.ts";
import { parseJson } from "../core/json.ts";
import type { SecretRequest } from "../core/requests.ts";
import { mapLeaves, markSecret, type Value } from "../core/values.ts";
import type { Identity } from "./aws/identity.ts";
import { regionOf, service } from "./aws/service.ts";
import { onError } from "./expected.ts";
import { cannotStart } from "./process-runner.ts";
import { SOPS } from "./programs.ts";
import type { Env } from "./runner.ts";

export interface SecretContext {
  readonly root: string;
  readonly env: Env;
  readonly identity: Identity;
}

/** Every leaf of the answer is secret. A map's keys are not: sops leaves them readable too. */
export async function readSecret({ kind, name }: SecretRequest, context: SecretContext): Promise<Value> {
  const read = { sops: decrypt, ssm: parameter, secretsmanager: managedSecret }[kind];
  return mapLeaves(await read(name, context), (leaf) => markSecret(leaf));
}

async function parameter(Name: string, context: SecretContext): Promise<string> {
  const ssm = service("SSM", context.identity, context.env, { region: regionOf(Name) });
  const found = await ssm.call({ permission: "ssm:GetParameter", resource: Name }, (client) =>
    client
      .getParameter({ Name, WithDecryption: true })
      .catch(onError(["ParameterNotFound", "ParameterVersionNotFound"], undefined)),
  );
  return found?.Parameter?.Value ?? notFound("SSM parameter", Name, context.identity);
}

async function managedSecret(SecretId: string, context: SecretContext): Promise<string> {
  const manager = service("SECRETS_MANAGER", context.identity, context.env, { region: regionOf(SecretId) });
  const found = await manager.call({ permission: "secretsmanager:GetSecretValue", resource: SecretId }, (client) =>
    client.getSecretValue({ SecretId }).catch(onError(["ResourceNotFoundException"], undefined)),
  );
  if (found?.SecretBinary) return Buffer.from(found.SecretBinary).toString("base64");
  return found?.SecretString ?? notFound("Secrets Manager secret", SecretId, context.identity);
}

async function notFound(what: string, name: string, identity: Identity): Promise<never> {
  throw failure("secret-not-found", `there is no ${what} "${name}" in ${regionOf(name) ?? (await identity.region())}`, {
    hint: "check the name, and the environment's aws.region and account",
  });
}

/** The formats that sops knows by a file's name. It takes any other file as one text. */
const STRUCTURED = /\.(ya?ml|json|env|ini)$/;
const SOPS_TIMEOUT_MS = 120_000;
/** By exit code. What sops prints is never passed on, as it may quote the file or a key. */
const SOPS_REASONS: Readonly<Record<number, string>> = {
  25: "it was edited without sops",
  51: "it was edited without sops",
  128: "none of its keys is available",
};

async function decrypt(path: string, { root, env, identity }: SecretContext): Promise<Value> {
  const file = resolve(root, path);
  const encrypted = await readFile(file, "utf8").catch(onError(["ENOENT", "EISDIR"], undefined));
  if (encrypted === undefined) {
    throw failure("secret-not-found", `there is no file ${path}`, { hint: "paths are relative to the project's root" });
  }
  const kmsKey = /arn:[\w-]+:kms:[\w-]+:/.exec(encrypted)?.[0];
  const aws = kmsKey === undefined ? { env } : await actingAs(identity, regionOf(kmsKey), env);
  const structured = STRUCTURED.test(file);
  const { execa } = await import("execa");
  const result = await execa("sops", ["--decrypt", ...(structured ? ["--output-type", "json"] : []), file], {
    cwd: root,
    env: aws.env,
    extendEnv: false,
    reject: false,
    stdin: "ignore",
    stripFinalNewline: false,
    timeout: SOPS_TIMEOUT_MS,
  });
  if (!result.failed) return structured ? parseJson(result.stdout) : result.stdout;
  if (result.code !== undefined) throw cannotStart(SOPS.name, [SOPS], result.code);
  if (aws.problem) throw aws.problem;
  const reason = result.timedOut ? "it did not finish" : SOPS_REASONS[result.exitCode ?? 0];
  throw failure("sops-failed", `sops could not decrypt ${path}: ${reason ?? "it is not a file that sops encrypted"}`, {
    hint: `\`sops --decrypt ${path}\` tells more`,
  });
}

/** Where the identity can't be had, sops gets no AWS credentials at all, and may still succeed with another key. */
async function actingAs(
  identity: Identity,
  region: string | undefined,
  env: Env,
): Promise<{ env: Env; problem?: Failure }> {
  try {
    const keys = await (await identity.clientConfig(region)).credentials();
    const own = { AWS_ACCESS_KEY_ID: keys.accessKeyId, AWS_SECRET_ACCESS_KEY: keys.secretAccessKey };
    return { env: { ...env, ...own, AWS_SESSION_TOKEN: keys.sessionToken } };
  } catch (problem) {
    if (!(problem instanceof Failure)) throw problem;
    const others = Object.entries(env).filter(([name]) => !/^AWS_(?!ENDPOINT_URL)/.test(name));
    const none = { AWS_CONFIG_FILE: "/dev/null", AWS_SHARED_CREDENTIALS_FILE: "/dev/null" };
    return { env: { ...Object.fromEntries(others), ...none, AWS_EC2_METADATA_DISABLED: "true" }, problem };
  }
}
