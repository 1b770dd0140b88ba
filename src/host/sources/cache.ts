import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { onError } from "../expected.ts";
import { readIfThere } from "../files.ts";
import { sha256 } from "../hashing.ts";

const NOTE = "leads-to";

/** One download. */
export interface CachedTree {
  readonly tree: string;
  /** The commit or archive digest that the address resolves to now. It is absent for a pinned address. */
  readonly revision?: string;
}

/** Downloads, each in a folder that appears whole and never changes, so that runs can share them without a lock. */
export class Cache {
  constructor(readonly dir: string) {}

  find(key: string): string | undefined {
    return existsSync(this.#path(key)) ? this.#path(key) : undefined;
  }

  /** `fill` writes into an empty folder, and returns the key of what it got. */
  async add(fill: (draft: string) => Promise<string>): Promise<string> {
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    const draft = await mkdtemp(join(this.dir, "draft-"));
    try {
      const path = this.#path(await fill(draft));
      await rename(draft, path).catch(onError(["ENOTEMPTY", "EEXIST"], "another run was faster"));
      return path;
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }

  /** What `remember` has stored under a name, if that download is still in the cache. */
  recall(name: string): { readonly dir: string; readonly tree: string; readonly version?: string } | undefined {
    const [place = "", version] =
      readIfThere(join(this.#path(`name ${name}`), NOTE))
        ?.toString()
        .split("\0") ?? [];
    const [dir, tree] = [join(this.dir, place), join(this.dir, place.split(sep)[0] ?? "")];
    return place !== "" && existsSync(dir) ? { dir, tree, version: version || undefined } : undefined;
  }

  /** Stores which download a pinned address resolves to, so that later runs need no network. */
  async remember(
    name: string,
    { dir, version = "" }: { readonly dir: string; readonly version?: string },
  ): Promise<void> {
    await this.add(async (draft) => {
      await writeFile(join(draft, NOTE), `${relative(this.dir, dir)}\0${version}`);
      return `name ${name}`;
    });
  }

  #path(key: string): string {
    return join(this.dir, `v1-${sha256(key).slice(0, 32)}`);
  }
}
