import { relative } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { once } from "../core/once.ts";
import type { DataDir } from "../host/data-dir.ts";
import { attempt } from "../host/expected.ts";
import { readIfThere } from "../host/files.ts";

const FILE = "made-files.json";
const VERSION = 1;

export interface MadeFile {
  /** The hash that the file was made with, or a symlink's text. */
  readonly content: string;
  /** The stack whose hook or tool made it. */
  readonly by: string;
}

/**
 * The files that hooks and tools have created directly in this checkout. Every stack sees them, and they don't count as
 * source. If this list is lost they do count, so a receipt holds a digest for that case too.
 */
export class MadeFiles {
  constructor(
    private readonly root: string,
    private readonly data: Pick<DataDir, "peek" | "path">,
  ) {}

  get(path: string): MadeFile | undefined {
    return this.#files().size === 0 ? undefined : this.#files().get(relative(this.root, path));
  }

  add(made: ReadonlyMap<string, MadeFile>): void {
    if (made.size === 0) return;
    for (const [path, file] of made) this.#files().set(relative(this.root, path), file);
    // Another run may have added its own since.
    const files = [...new Map([...this.#read(), ...this.#files()])];
    writeFileAtomic.sync(this.data.path(FILE), JSON.stringify({ version: VERSION, files }), { mode: 0o600 });
  }

  readonly #files = once(() => new Map(this.#read()));

  #read(): [string, MadeFile][] {
    const stored = attempt(() => JSON.parse(String(readIfThere(this.data.peek(FILE)))));
    return stored?.version === VERSION ? stored.files : [];
  }
}
