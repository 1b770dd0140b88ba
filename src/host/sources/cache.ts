import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { onError } from "../expected.ts";
import { sha256 } from "../hashing.ts";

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

  #path(key: string): string {
    return join(this.dir, `v1-${sha256(key).slice(0, 32)}`);
  }
}
