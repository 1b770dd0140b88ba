import { readdir, realpath, stat } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import pLimit from "p-limit";
import { failure, suggest } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { attempt, onError } from "../expected.ts";
import type { Env } from "../runner.ts";
import { looksPinned, type Origin, parseAddress, shownAddress } from "./address.ts";
import { Cache, type CachedTree } from "./cache.ts";

export { isRemote, shownAddress } from "./address.ts";

export interface Fetched {
  /** The module. Nobody may write to it. */
  readonly dir: string;
  /** The top of the download that holds it. */
  readonly tree: string;
  /** The version that a registry gave. */
  readonly version?: string;
  /** The commit, version or digest that the address resolves to in this run. It is absent for a pinned address. */
  readonly revision?: string;
}

export interface Sources {
  fetch(address: string): Promise<Fetched>;
  /**
   * Fetches a module that another module calls, with its stack's environment variables. As with the tool itself, a
   * pinned address is not looked up again once it is in the cache.
   */
  fetchCalled(address: string, env: Env): Promise<Fetched>;
}

/** Whether an address is valid, and by its form always names the same content. */
export function isPinned(address: string): boolean {
  return attempt(() => looksPinned(parseAddress(address).origin)) ?? false;
}

/** One look-up, as it is handed from a registry or a page to the address that those name. */
interface Lookup {
  readonly env: Env;
  readonly forwards: number;
  readonly reusePinned?: boolean;
  /** The cache key of content that never changes, such as one version in a registry. */
  readonly release?: string;
}

const MAX_FORWARDS = 4;
/** Hosts refuse a burst of connections. By default sshd starts to refuse them at ten. */
const PARALLEL_CLONES = 6;

/** The remote sources of one run. Each is looked up once, so all its stacks get the same commit. */
export function createSources({ cacheDir, env: callerEnv }: { cacheDir: string; env: Env }): Sources {
  const cache = new Cache(cacheDir);
  const origins = new Map<string, Promise<Fetched>>();
  const limit = pLimit(PARALLEL_CLONES);

  async function fetch(address: string, lookup: Lookup): Promise<Fetched> {
    const { forwards, release } = lookup;
    if (forwards > MAX_FORWARDS) throw failure("source-unavailable", `${shownAddress(address)} forwards without end`);
    const { origin, subfolder } = parseAddress(address);
    // With `forwards` in the key, an address that forwards to itself can't wait for itself.
    const key = JSON.stringify(origin.kind === "git" ? origin : [origin, release, forwards]);
    return descend(await cached(origins, key, () => fetchUnlessCached(origin, lookup)), subfolder, address);
  }

  async function fetchUnlessCached(origin: Origin, lookup: Lookup): Promise<Fetched> {
    if (!lookup.reusePinned || !looksPinned(origin)) return fetchOrigin(origin, lookup);
    const name = JSON.stringify({ ...origin, login: undefined });
    const known = cache.recall(name);
    if (known) return known;
    const fetched = await fetchOrigin(origin, lookup);
    if (fetched.revision === undefined) await cache.remember(name, fetched);
    return fetched;
  }

  async function fetchOrigin(origin: Origin, { env, forwards, release }: Lookup): Promise<Fetched> {
    const whole = (checkout: CachedTree): Fetched => ({ ...checkout, dir: checkout.tree });
    if (origin.kind === "git") {
      const { fetchGit } = await import("./git.ts");
      return whole(await limit(() => fetchGit(origin, cache, env)));
    }
    const { locateRelease, locationIn } = await import("./registry.ts");
    const next = { env, forwards: forwards + 1, release };
    if (origin.kind === "registry") {
      const { version, location } = await locateRelease(origin, env);
      const found = await fetch(location, { ...next, release: `registry ${origin.host}/${origin.module} ${version}` });
      // A registry may name a tag, and that can move under the version.
      const revision = [looksPinned(origin) ? undefined : version, found.revision].filter(Boolean).join(" ");
      return { ...found, version, revision: revision || undefined };
    }
    if (origin.format) return whole(await (await import("./archive.ts")).fetchArchive(origin, cache, release));
    const { download } = await import("./download.ts");
    const page = new URL(`${origin.url}${origin.url.includes("?") ? "&" : "?"}terraform-get=1`);
    const location = locationIn(await download(page));
    const found = await fetch(location, next);
    return { ...found, revision: found.revision ?? (release === undefined ? shownAddress(location) : undefined) };
  }

  return {
    fetch: (address) => fetch(address, { env: callerEnv, forwards: 0 }),
    fetchCalled: (address, env) => fetch(address, { env, forwards: 0, reusePinned: true }),
  };
}

/** A step of `*` stands for the only folder, which is how registries name the top of an archive. */
async function descend(from: Fetched, steps: readonly string[], address: string): Promise<Fetched> {
  const { tree } = from;
  let { dir } = from;
  for (const step of steps) {
    const names = await readdir(dir);
    const path = join(dir, (step === "*" && names.length === 1 && names[0]) || step);
    const found = await stat(path).catch(onError(["ENOENT", "ELOOP"], undefined));
    if (!found?.isDirectory()) {
      throw failure("source-not-found", `the source ${shownAddress(address)} has no folder "${step}"`, {
        hint: suggest(step, names),
      });
    }
    const inside = relative(await realpath(tree), await realpath(path));
    if (inside.split(sep)[0] === "..") {
      throw failure("invalid-source", `the source ${shownAddress(address)} leaves its download by the link "${step}"`);
    }
    dir = join(tree, inside);
  }
  return { ...from, dir };
}
