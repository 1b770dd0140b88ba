import { readdir, realpath, stat } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import pLimit from "p-limit";
import { failure, suggest } from "../../core/diagnostics.ts";
import { kept } from "../../core/once.ts";
import { onError } from "../expected.ts";
import type { Env } from "../runner.ts";
import { type Address, parseAddress, shownAddress } from "./address.ts";
import { Cache } from "./cache.ts";

export { isRemote, shownAddress } from "./address.ts";

export interface Fetched {
  /** The module. Nobody may write to it. */
  readonly dir: string;
  /** The top of the download that holds it. */
  readonly tree: string;
}

export interface Sources {
  fetch(address: string): Promise<Fetched>;
}

const MAX_FORWARDS = 4;
/** Hosts refuse a burst of connections: sshd by default starts to at ten. */
const PARALLEL_CLONES = 6;

/** The remote sources of one run. Each is looked up once, so all its stacks get the same commit. */
export function createSources({ cacheDir, env }: { cacheDir: string; env: Env }): Sources {
  const cache = new Cache(cacheDir);
  const origins = new Map<string, Promise<Fetched>>();
  const limit = pLimit(PARALLEL_CLONES);

  async function fetch(address: string, forwards: number, release?: string): Promise<Fetched> {
    if (forwards > MAX_FORWARDS) throw failure("source-unavailable", `${shownAddress(address)} forwards without end`);
    const { origin, subfolder } = parseAddress(address);
    // With `forwards` in the key, an address that forwards to itself can't wait for itself.
    const key = JSON.stringify([origin, release, origin.kind === "git" || forwards]);
    return descend(await kept(origins, key, () => fetchOrigin(origin, forwards, release)), subfolder, address);
  }

  async function fetchOrigin(origin: Address["origin"], forwards: number, release?: string): Promise<Fetched> {
    const whole = (tree: string): Fetched => ({ dir: tree, tree });
    if (origin.kind === "git") {
      const { fetchGit } = await import("./git.ts");
      return whole(await limit(() => fetchGit(origin, cache, env)));
    }
    const { locateRelease, locationIn } = await import("./registry.ts");
    if (origin.kind === "registry") {
      const { version, location } = await locateRelease(origin, env);
      return fetch(location, forwards + 1, `registry ${origin.host}/${origin.module} ${version}`);
    }
    if (origin.format) return whole(await (await import("./archive.ts")).fetchArchive(origin, cache, release));
    const { download } = await import("./download.ts");
    const page = new URL(`${origin.url}${origin.url.includes("?") ? "&" : "?"}terraform-get=1`);
    return fetch(locationIn(await download(page)), forwards + 1, release);
  }

  return { fetch: (address) => fetch(address, 0) };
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
  return { dir, tree };
}
