import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { Failure, failure } from "../../core/diagnostics.ts";
import type { Env } from "../runner.ts";
import { download } from "../sources/download.ts";

const LONGEST_WAIT_MS = 60_000;
const FIRST_ATTEMPTS = 4;

export interface GithubLogin {
  /** To lay over the job's environment. `undefined` unsets. */
  readonly env: Env;
  /** Ends the renewals, and removes the token. Synchronous, so it can run as we exit. */
  close(): void;
}

/**
 * Logs a GitHub Actions job in as a role, for as long as this process lives. Every AWS SDK reads the web identity
 * token's file again when its session ends. GitHub's tokens last five minutes, so that file is kept fresh.
 */
export async function logInToGithubRole(role: string, env: Env): Promise<GithubLogin | undefined> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = env;
  if (!address || !bearer) return undefined;
  const url = new URL(address);
  url.searchParams.set("audience", role.startsWith("arn:aws-cn:") ? "sts.amazonaws.com.cn" : "sts.amazonaws.com");
  let token = await firstToken(url, bearer);
  const dir = mkdtempSync(join(env.RUNNER_TEMP || tmpdir(), "stackctl-login-"));
  const file = join(dir, "token");
  await writeFileAtomic(file, token, { mode: 0o600, fsync: false });

  const stop = new AbortController();
  async function renew(): Promise<void> {
    while (await sleep(waitAfter(token), true, { signal: stop.signal, ref: false }).catch(() => false)) {
      try {
        token = await requestToken(url, bearer as string);
        await writeFileAtomic(file, token, { mode: 0o600, fsync: false });
      } catch {
        // The token in the file outlasts several more tries, and a session outlasts the token.
      }
    }
  }
  void renew();
  return {
    env: {
      AWS_ACCESS_KEY_ID: undefined,
      AWS_SECRET_ACCESS_KEY: undefined,
      AWS_SESSION_TOKEN: undefined,
      AWS_ROLE_ARN: role,
      AWS_ROLE_SESSION_NAME: "GitHubActions",
      AWS_WEB_IDENTITY_TOKEN_FILE: file,
    },
    close() {
      stop.abort();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

async function firstToken(url: URL, bearer: string): Promise<string> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await requestToken(url, bearer);
    } catch (thrown) {
      if (attempt < FIRST_ATTEMPTS) await sleep(100 * 2 ** attempt);
      else {
        // A parser's message would quote the answer.
        const cause = thrown instanceof Failure ? thrown.message : "its answer holds none";
        throw failure("ci-login", `GitHub gave this job no OIDC token: ${cause}`, {
          hint: "check that the job has the permission id-token: write, and run it again",
        });
      }
    }
  }
}

async function requestToken(url: URL, bearer: string): Promise<string> {
  const { body } = await download(url, bearer);
  return z.object({ value: z.string().min(1) }).parse(JSON.parse(body.toString())).value;
}

/** A fifth of the token's life, by its own claims, so that the runner's clock plays no part. */
function waitAfter(token: string): number {
  try {
    const { iat, exp } = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
    const wait = ((exp - iat) * 1000) / 5;
    return wait > 0 ? Math.min(wait, LONGEST_WAIT_MS) : LONGEST_WAIT_MS;
  } catch {
    return LONGEST_WAIT_MS;
  }
}
