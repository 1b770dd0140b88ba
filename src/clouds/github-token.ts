import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { Failure, failure } from "../core/diagnostics.ts";
import type { Env } from "../host/runner.ts";
import { download } from "../host/sources/download.ts";

const LONGEST_WAIT_MS = 60_000;
const FIRST_ATTEMPTS = 4;

/**
 * A file that holds a GitHub Actions job's OIDC token until `close`. A token lasts five minutes, and SDKs read the file
 * again when their session ends, so it is kept fresh. Undefined where the job may not ask for tokens.
 */
export async function githubTokenFile(
  audience: string,
  env: Env,
): Promise<{ file: string; close(): void } | undefined> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = env;
  if (!address || !bearer) return undefined;
  const url = new URL(address);
  url.searchParams.set("audience", audience);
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
    file,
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
