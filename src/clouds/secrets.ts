import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { type Failure, failure } from "../core/diagnostics.ts";
import { parseJson } from "../core/json.ts";
import type { SecretRequest } from "../core/requests.ts";
import { mapLeaves, markSecret, type Value } from "../core/values.ts";
import { onError } from "../host/expected.ts";
import { cannotStart } from "../host/process-runner.ts";
import { SOPS } from "../host/programs.ts";
import type { Env } from "../host/runner.ts";
import type { Identities } from "./cloud.ts";
import { CLOUDS } from "./registry.ts";

export interface SecretContext {
  readonly root: string;
  readonly env: Env;
  readonly identities: Identities;
}

/** Every leaf of the answer is secret. A map's keys are not: sops leaves them readable too. */
export async function readSecret({ store, args }: SecretRequest, context: SecretContext): Promise<Value> {
  const cloud = CLOUDS.find(({ secrets }) => store in secrets);
  const found = await cloud?.secrets[store]?.read(args, context.identities.in(cloud), context.env);
  return mapLeaves(found ?? (await decrypt(args[0] ?? "", context)), (leaf) => markSecret(leaf));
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

async function decrypt(path: string, context: SecretContext): Promise<Value> {
  return STRUCTURED.test(path) ? parseJson(await decryptText(path, context, "json")) : decryptText(path, context);
}

/** By default, in the file's own format. */
export async function decryptText(
  path: string,
  { root, env, identities }: SecretContext,
  format?: "json",
): Promise<string> {
  const file = resolve(root, path);
  const encrypted = await readFile(file, "utf8").catch(onError(["ENOENT", "EISDIR"], undefined));
  if (encrypted === undefined) {
    throw failure("secret-not-found", `there is no file ${path}`, { hint: "paths are relative to the project's root" });
  }
  let signedIn: { env: Env; problem?: Failure } = { env };
  for (const cloud of CLOUDS)
    signedIn = { ...signedIn, ...(await identities.in(cloud).sopsEnv?.(encrypted, signedIn.env)) };
  const { execa } = await import("execa");
  const result = await execa("sops", ["--decrypt", ...(format ? ["--output-type", format] : []), file], {
    cwd: root,
    env: signedIn.env,
    extendEnv: false,
    reject: false,
    stdin: "ignore",
    stripFinalNewline: false,
    timeout: SOPS_TIMEOUT_MS,
  });
  if (!result.failed) return result.stdout;
  if (result.code !== undefined) throw cannotStart(SOPS.name, [SOPS], result.code);
  if (signedIn.problem) throw signedIn.problem;
  const reason = result.timedOut ? "it did not finish" : SOPS_REASONS[result.exitCode ?? 0];
  throw failure("sops-failed", `sops could not decrypt ${path}: ${reason ?? "it is not a file that sops encrypted"}`, {
    hint: `\`sops --decrypt ${path}\` tells more`,
  });
}
