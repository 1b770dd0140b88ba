import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { type Failure, failure, onFailure, suggest } from "../../core/diagnostics.ts";
import { cannotStart } from "../process-runner.ts";
import { GIT } from "../programs.ts";
import type { Env } from "../runner.ts";
import type { GitOrigin } from "./address.ts";
import type { Cache, CachedTree } from "./cache.ts";

const TIMEOUT_MS = 10 * 60_000;
const WHOLE_COMMIT = /^[\da-f]{40}$/i;
const COMMIT = /^[\da-f]{4,40}$/i;

type Git = (cwd: string, ...args: string[]) => Promise<string>;

/** The checkout of the commit that the ref names now. A cached commit, named in full, needs no network. */
export async function fetchGit(origin: GitOrigin, cache: Cache, env: Env): Promise<CachedTree> {
  const git = gitFor(origin, cache, env);
  const keyOf = (commit: string): string => `git ${origin.url} ${commit}`;
  const wanted = WHOLE_COMMIT.test(origin.ref)
    ? { name: origin.ref, commit: origin.ref.toLowerCase() }
    : await resolveRef(git, origin, cache.dir);
  const cached = wanted && cache.find(keyOf(wanted.commit));
  let revision = WHOLE_COMMIT.test(origin.ref) ? undefined : wanted?.commit;
  if (cached) return { tree: cached, revision };

  const tree = await cache.add(async (draft) => {
    await git(draft, "init", "--quiet", "--template=");
    await git(draft, "remote", "add", "--", "origin", origin.url);
    // Some servers refuse to send a single commit, and none accepts an abbreviated id. Then everything is fetched.
    const shallow = wanted && (await succeeds(git(draft, "fetch", "--depth=1", "--no-tags", "origin", wanted.name)));
    if (!shallow) {
      const named = wanted && wanted.name !== origin.ref && wanted.name !== "HEAD" ? [wanted.name] : [];
      await git(draft, "fetch", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*", ...named);
    }
    // The folder is named for what arrived, as the ref may have moved since it was looked up.
    const target = shallow ? "FETCH_HEAD" : (wanted?.commit ?? origin.ref);
    const commit = await git(draft, "rev-parse", "--verify", `${target}^{commit}`).catch(() => {
      throw unknownRef(origin);
    });
    await git(draft, "checkout", "--detach", commit);
    await git(draft, "submodule", "update", "--init", "--recursive");
    const printPath = 'printf "%s\\0" "$displaypath"';
    const submodules = await git(draft, "submodule", "foreach", "--quiet", "--recursive", printPath);
    for (const folder of submodules.split("\0"))
      await rm(join(draft, folder, ".git"), { recursive: true, force: true });
    revision &&= commit;
    return keyOf(commit);
  });
  return { tree, revision };
}

/** As in git, a tag wins over a branch of the same name. Returns undefined for what may be an abbreviated commit id. */
async function resolveRef(
  git: Git,
  origin: GitOrigin,
  cwd: string,
): Promise<{ name: string; commit: string } | undefined> {
  await mkdir(cwd, { recursive: true, mode: 0o700 });
  const list = async (options: string[], patterns: string[]): Promise<Map<string, string>> => {
    const lines = (await git(cwd, "ls-remote", ...options, "--", origin.url, ...patterns)).matchAll(/^(\w+)\t(.+)$/gm);
    return new Map([...lines].map(([, commit = "", name = ""]) => [name, commit]));
  };
  const names = ["", "refs/", "refs/tags/", "refs/heads/"].map((prefix) => prefix + origin.ref);
  const refs = await list([], [origin.ref, `${origin.ref}^{}`]);
  for (const name of names) {
    const commit = refs.get(`${name}^{}`) ?? refs.get(name);
    if (commit !== undefined) return { name, commit };
  }
  if (COMMIT.test(origin.ref)) return undefined;
  const known = [...(await list(["--heads", "--tags", "--refs"], [])).keys()];
  throw unknownRef(
    origin,
    known.map((name) => name.replace(/^refs\/\w+\//, "")),
  );
}

function unknownRef({ url, ref }: GitOrigin, known: readonly string[] = []): Failure {
  return failure("source-not-found", `${url} has no branch, tag or commit "${ref}"`, { hint: suggest(ref, known) });
}

function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(() => true, onFailure(false));
}

function gitFor(origin: GitOrigin, cache: Cache, callerEnv: Env): Git {
  const env = gitEnvironment(origin, cache, callerEnv);
  return async (cwd, ...args) => {
    const options = { cwd, env, extendEnv: false, reject: false, stdin: "ignore", timeout: TIMEOUT_MS } as const;
    const result = await execa("git", args, options);
    if (!result.failed) return result.stdout;
    if (result.code !== undefined) throw cannotStart(GIT.name, [GIT], result.code);
    // A submodule's URL, or one that the user's own config rewrote, may hold credentials too.
    const said = result.timedOut ? "it did not finish" : result.stderr.trim().replace(/:\/\/[^/\s]*@/g, "://");
    const secret = origin.login?.password || origin.login?.user;
    const message = `git could not fetch ${origin.url}\n${secret ? said.replaceAll(secret, "***") : said}`;
    const hint = "check the address; git is never allowed to prompt, so it needs ssh-agent or a credential helper";
    throw failure("source-unavailable", message, { hint });
  };
}

/** Set inside a git hook, these would turn our commands on the user's own repository. */
const OF_A_REPOSITORY =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|\w*OBJECT_DIRECTOR\w+|SHALLOW_FILE)$/;

function gitEnvironment({ url, login }: GitOrigin, cache: Cache, env: Env): Env {
  const settings: [string, string][] = [
    // Every machine must get the same bytes, and run nothing.
    ["core.autocrlf", "false"],
    ["core.hooksPath", "/dev/null"],
    ["gc.auto", "0"],
    ["maintenance.auto", "false"],
  ];
  if (/^(file:|\/)/.test(url)) settings.push(["protocol.file.allow", "always"]);
  if (login) {
    // Credentials go in the environment, because a URL would show in the process list and in git's files. The empty
    // helper turns off the user's helpers, which might store the password. With no password given, they stay on.
    const scope = `credential.${new URL(url).origin}`;
    const answer = `!f() { printf 'username=%s\\npassword=%s\\n' "$STACKCTL_GIT_USER" "$STACKCTL_GIT_PASSWORD"; }; f`;
    settings.push(login.password ? [`${scope}.helper`, ""] : [`${scope}.username`, login.user]);
    settings.push([`${scope}.helper`, answer]);
  }
  const inherited = Number(env.GIT_CONFIG_COUNT ?? 0);
  const numbered = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${inherited + index}`, key],
    [`GIT_CONFIG_VALUE_${inherited + index}`, value],
  ]);
  return {
    GIT_HTTP_LOW_SPEED_LIMIT: "1",
    GIT_HTTP_LOW_SPEED_TIME: "60",
    ...Object.fromEntries([...Object.entries(env).filter(([name]) => !OF_A_REPOSITORY.test(name)), ...numbered]),
    GIT_CONFIG_COUNT: String(inherited + settings.length),
    GIT_CEILING_DIRECTORIES: dirname(cache.dir),
    GIT_TERMINAL_PROMPT: "0",
    GCM_INTERACTIVE: "never",
    // This makes every prompt of ssh fail, without replacing the user's own ssh command.
    SSH_ASKPASS: "false",
    SSH_ASKPASS_REQUIRE: "force",
    STACKCTL_GIT_USER: login?.user,
    STACKCTL_GIT_PASSWORD: login?.password,
  };
}
