import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import pLimit from "p-limit";
import type { WebIdentity } from "../../core/backend.ts";
import { Failure, failure } from "../../core/diagnostics.ts";
import type { Env } from "../../host/runner.ts";
import type { AwsCredentials } from "./identity.ts";
import { service } from "./service.ts";

const FRESH_MS = 5 * 60_000;
/** No tool starts with a session that has less left, because it could not save its state once that has ended. */
const LEAST_LEFT_MS = 15 * 60_000;
const DEFAULT_SECONDS = 3600;

/**
 * Sessions of a role for a token. A tool can't renew the session that it is given, so each one is as new as it can be.
 * A CI job's token may last only minutes. Once it no longer works, the last session serves while enough of it is left.
 */
export function webSessions(identity: WebIdentity, region: string, env: Env): () => Promise<AwsCredentials> {
  const inTurn = pLimit(1);
  let last: { readonly keys: AwsCredentials; readonly askedAt: number } | undefined;
  return () =>
    inTurn(async () => {
      if (last && Date.now() - last.askedAt < FRESH_MS) return last.keys;
      const keys = await signIn(identity, region, env).catch((thrown: unknown) => {
        const held = last?.keys;
        if (thrown instanceof Failure && held && Number(held.expiration) - Date.now() > LEAST_LEFT_MS) return held;
        throw thrown;
      });
      last = { keys, askedAt: Date.now() };
      return keys;
    });
}

async function signIn(identity: WebIdentity, region: string, env: Env): Promise<AwsCredentials> {
  const { role, file, session = "stackctl", seconds = DEFAULT_SECONDS } = identity;
  const inFile = existsSync(file);
  const token = inFile ? await tokenIn(file) : identity.token;
  // This request is not signed, so the caller needs no credentials.
  const credentials = async (): Promise<AwsCredentials> => ({ accessKeyId: "", secretAccessKey: "" });
  const sts = service("STS", { clientConfig: async () => ({ region, credentials }) }, env);
  const request = { RoleArn: role, RoleSessionName: session, WebIdentityToken: token, DurationSeconds: seconds };
  const { Credentials: granted } = await sts
    .call({ permission: "sts:AssumeRoleWithWebIdentity", resource: role }, (client) =>
      client.assumeRoleWithWebIdentity(request),
    )
    .catch((thrown: unknown) => {
      if (!(thrown instanceof Failure)) throw thrown;
      const origin = inFile ? `the token in ${file}` : "the token (it names no file, so it was sent as it is)";
      const hint = `check that ${origin} has not expired, and that the role trusts its issuer`;
      const isAboutToken = (code: string): boolean => !["aws-unreachable", "aws-unavailable"].includes(code);
      throw new Failure(thrown.diagnostics.map((one) => (isAboutToken(one.code) ? { ...one, hint } : one)));
    });
  return {
    accessKeyId: String(granted?.AccessKeyId),
    secretAccessKey: String(granted?.SecretAccessKey),
    sessionToken: granted?.SessionToken,
    expiration: granted?.Expiration,
  };
}

async function tokenIn(file: string): Promise<string> {
  const text = await readFile(file, "utf8").catch(({ code }: NodeJS.ErrnoException) => {
    throw failure("aws-no-credentials", `the web identity token in ${file} can't be read (${code})`);
  });
  return text.trim();
}
