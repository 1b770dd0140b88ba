import { lstatSync, mkdirSync, mkdtempSync, readdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { attempt } from "../../host/expected.ts";
import { contains, isFolder, statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { cliConfiguration } from "../../host/sources/cli-configuration.ts";
import { lockedProviders, packageChecksum } from "./packages.ts";

/** Lets the tool use a cached provider that the lock file has no checksum for. */
export const MAY_BREAK_LOCK = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE";
/** A package lies at HOST/NAMESPACE/TYPE/VERSION/PLATFORM. */
const PACKAGE_DEPTH = 5;

/** The folder that holds each provider once: the user's own if there is one, and else ours. */
export class PluginCache {
  constructor(private readonly ours: string) {}

  /** The variables that point the tool at the cache. OpenTofu can share it, because it locks each package. */
  shared(env: Env): Env {
    return usersCache(env) === undefined ? { TF_PLUGIN_CACHE_DIR: this.#made() } : {};
  }

  /**
   * Gives Terraform a cache of its own. Terraform unpacks a provider over the cached one unless `lock` has its checksum
   * for this platform, and that fails while another stack is running it. So the private cache links to the packages
   * that it will accept. What it adds, and links from `installed`, is then moved to the shared cache.
   */
  async isolated<T>(lock: string, installed: string, env: Env, use: (variables: Env) => Promise<T>): Promise<T> {
    const cache = usersCache(env) ?? this.#made();
    // The draft is inside the cache, so that a package moves in one step. The tool reports an unusable cache.
    const draft = attempt(() => mkdtempSync(join(cache, ".stackctl-")));
    if (draft === undefined) return use({});
    try {
      for (const name of packagesIn(cache)) {
        if (!(await isAccepted(cache, name, lock, env))) continue;
        mkdirSync(dirname(join(draft, name)), { recursive: true });
        symlinkSync(join(cache, name), join(draft, name));
      }
      return await use({ TF_PLUGIN_CACHE_DIR: draft });
    } finally {
      await this.#publish(draft, cache, installed);
      rmSync(draft, { recursive: true, force: true });
    }
  }

  /** Only the packages that the tool has linked are complete and checked, so only those are moved. */
  async #publish(draft: string, cache: string, installed: string): Promise<void> {
    for (const name of packagesIn(installed)) {
      const [own, drafted, cached] = [join(installed, name), join(draft, name), join(cache, name)];
      if (!contains(draft, targetOf(own) ?? "")) continue;
      const same =
        targetOf(drafted) === cached ||
        movedUnlessThere(drafted, cached) ||
        (await packageChecksum(cached)) === (await packageChecksum(drafted));
      rmSync(own);
      // Another build of that version may be running, so this one stays with its stack.
      if (same) symlinkSync(cached, own);
      else await cp(drafted, own, { recursive: true, dereference: true });
    }
  }

  #made(): string {
    mkdirSync(this.ours, { recursive: true, mode: 0o700 });
    return this.ours;
  }
}

async function isAccepted(cache: string, name: string, lock: string, env: Env): Promise<boolean> {
  const [provider, version] = [name.split("/").slice(0, 3).join("/"), name.split("/")[3]];
  const entry = lockedProviders(lock).find(({ address }) => address === provider);
  if (entry === undefined) return !["", "0"].includes(env[MAY_BREAK_LOCK] ?? "");
  if (entry.version !== version || !entry.checksums.some((one) => one.startsWith("h1:"))) return false;
  return entry.checksums.includes(await packageChecksum(join(cache, name)));
}

function usersCache(env: Env): string | undefined {
  if (env.TF_PLUGIN_CACHE_DIR) return resolve(env.TF_PLUGIN_CACHE_DIR);
  const named = /^\s*"?plugin_cache_dir"?\s*[=:]\s*"([^"]+)"/m.exec(cliConfiguration(env))?.[1];
  return named && resolve(named.replace(/\$+\{?(\w+)\}?/g, (_, name: string) => env[name] ?? ""));
}

function packagesIn(top: string, folder = top, depth = PACKAGE_DEPTH): string[] {
  if (!isFolder(folder)) return [];
  if (depth === 0) return [relative(top, folder)];
  const names = readdirSync(folder).filter((name) => !name.startsWith("."));
  return names.flatMap((name) => packagesIn(top, join(folder, name), depth - 1));
}

function targetOf(path: string): string | undefined {
  const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? resolve(dirname(path), readlinkSync(path)) : undefined;
}

function movedUnlessThere(from: string, to: string): boolean {
  if (statOf(to)) return false;
  mkdirSync(dirname(to), { recursive: true });
  try {
    renameSync(from, to);
    return true;
  } catch (thrown) {
    // Another run may have been first.
    if (statOf(to)) return false;
    throw thrown;
  }
}
