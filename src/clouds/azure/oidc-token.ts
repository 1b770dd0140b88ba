import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cached } from "../../core/once.ts";
import type { Env } from "../../host/runner.ts";
import { readCredential, type TokenSource } from "./login.ts";

/** Entra ID exchanges only the OIDC tokens that are for this audience. */
export const EXCHANGE_AUDIENCE = "api://AzureADTokenExchange";

/** One file serves all the clients of a run. */
const files = new WeakMap<Env, Promise<string>>();

export async function oidcToken(source: TokenSource, env: Env): Promise<string> {
  return "text" in source ? source.text : readCredential(await oidcTokenFile(source, env));
}

/** Microsoft's SDKs take an OIDC token only from a file, which they read again whenever they sign in. */
export async function oidcTokenFile(source: TokenSource, env: Env): Promise<string> {
  if ("file" in source) return source.file;
  return cached(files, env, async () => {
    const made = "text" in source ? fileWith(source.text) : await fileFromGithub(env);
    process.once("exit", made.close);
    return made.file;
  });
}

interface TokenFile {
  readonly file: string;
  close(): void;
}

function fileWith(token: string): TokenFile {
  const dir = mkdtempSync(join(tmpdir(), "stackctl-login-"));
  const file = join(dir, "token");
  writeFileSync(file, token, { mode: 0o600 });
  return { file, close: () => rmSync(dir, { recursive: true, force: true }) };
}

async function fileFromGithub(env: Env): Promise<TokenFile> {
  const { githubTokenFile } = await import("../github-token.ts");
  return (await githubTokenFile(EXCHANGE_AUDIENCE, env)) as TokenFile;
}
