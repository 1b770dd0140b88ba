import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { basename, extname, isAbsolute, join, relative, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { groupBy } from "../core/group-by.ts";
import { fileNameOf } from "../core/ids.ts";
import { cached } from "../core/once.ts";
import { makePrivateFolder } from "../host/data-dir.ts";
import { readIfThere } from "../host/files.ts";
import { sha256 } from "../host/hashing.ts";
import { count, type DocumentFormat, readDocument, writeDocument } from "../state/document.ts";
import { copyWithTimes, type FileVersion, inPlace } from "./file-store.ts";
import { listNow } from "./snapshot.ts";

const INDEX = "files.json";

const entry = z.object({
  /** From the project's root. In a downloaded module, from that module's folder. */
  path: z.string(),
  downloaded: z.boolean().optional(),
  /** The SHA-256 of what the stack wrote. Absent where it removed the file. */
  content: z.string().optional(),
  /** The SHA-256 of the user's file that the stack changed or removed. Absent where it made a new one. */
  replaced: z.string().optional(),
  /** How many of the folders above it the stack made too. */
  new_folders: count.optional(),
  /** What last reached the repository, and when, in milliseconds since the epoch. */
  delivered: z.object({ content: z.string().optional(), at: count }).optional(),
});

const schema = z.object({ id: z.string(), source: z.string(), files: z.array(entry) });

const FORMAT: DocumentFormat<z.infer<typeof schema>> = {
  name: "file-list",
  version: 1,
  schema,
  remedy: "restore it from a backup, or delete its folder: the stack then sees the repository's own files",
};

export interface WritingStack {
  readonly id: string;
  /** Its module, which identifies the stacks that run the same code. */
  readonly source: string;
}

/** A stack, and a path as its entries give it. */
interface Owned {
  readonly id: string;
  readonly path: string;
}

/** What one stack wrote at one path. */
export interface WrittenFile extends Omit<z.infer<typeof entry>, "path"> {
  readonly writer: WritingStack;
  /** Absolute, unless the file is in a downloaded module. */
  readonly path: string;
}

/**
 * Each stack's own version of the files that its applies wrote. One may be the only copy of a password, so they are
 * stored beside local state and not in `.stackctl/`.
 */
export class WrittenFiles {
  readonly #dir: string;
  readonly #byStack = new Map<string, readonly WrittenFile[]>();
  readonly #contents = new Map<string, FileVersion | undefined>();
  readonly #changed = new Set<string>();
  #byPath?: Map<string, WrittenFile[]>;

  constructor(private readonly root: string) {
    this.#dir = join(root, "stackctl.state", "_written");
    for (const name of existsSync(this.#dir) ? readdirSync(this.#dir) : []) this.#load(join(this.#dir, name));
  }

  of(id: string): readonly WrittenFile[] {
    return this.#byStack.get(id) ?? [];
  }

  /** Every stack's, by their paths in the repository. */
  byPath(): ReadonlyMap<string, readonly WrittenFile[]> {
    const inRepository = (): WrittenFile[] => [...this.#byStack.values()].flat().filter((file) => !file.downloaded);
    this.#byPath ??= groupBy(inRepository(), (file) => file.path);
    return this.#byPath;
  }

  /** The stored file with this hash. */
  content({ id, path }: Owned, hash: string | undefined): FileVersion | undefined {
    if (hash === undefined) return undefined;
    const stored = this.storedAt({ id, path }, hash);
    return cached(this.#contents, stored, () => inPlace(stored));
  }

  /** Each path has its own stored file, because files with equal content can differ in mode and time. */
  storedAt({ id, path }: Owned, hash: string): string {
    const name = isAbsolute(path) ? relative(this.root, path) : path;
    return join(this.#folderOf(id), `${sha256(name).slice(0, 12)}-${hash}${extname(name).slice(0, 16)}`);
  }

  /** Stores a file, and returns the hash by which an entry refers to it. */
  async keep(owned: Owned, file: FileVersion): Promise<string | undefined> {
    const hash = await file.hash();
    if (hash === undefined) return undefined;
    const stored = this.storedAt(owned, hash);
    this.#makeFolder(owned.id);
    copyWithTimes(file.stored(), `${stored}.draft`);
    renameSync(`${stored}.draft`, stored);
    this.#contents.delete(stored);
    return hash;
  }

  /** Reads a stack's entries again, and returns those that another run has delivered since. */
  reload(id: string): WrittenFile[] {
    const before = new Map(this.of(id).map(({ path, delivered }) => [path, delivered?.at]));
    this.#load(this.#folderOf(id));
    return this.of(id).filter(({ path, delivered }) => delivered?.at !== before.get(path));
  }

  /** Sets these entries of a stack, and drops those at the `dropped` paths. */
  record(writer: WritingStack, changed: readonly Omit<WrittenFile, "writer">[], dropped: readonly string[] = []): void {
    const files = new Map(this.of(writer.id).map((file) => [file.path, file]));
    for (const path of dropped) files.delete(path);
    for (const file of changed) files.set(file.path, { ...file, writer });
    if (changed.length === 0 && files.size === this.of(writer.id).length) return;
    const folder = this.#makeFolder(writer.id);
    const entries = [...files.values()].map(({ writer: _, path, ...rest }) => ({
      path: rest.downloaded ? path : relative(this.root, path),
      ...rest,
    }));
    writeFileAtomic.sync(join(folder, INDEX), writeDocument(FORMAT, { ...writer, files: entries }), { mode: 0o600 });
    this.#changed.add(writer.id);
    this.#byStack.set(writer.id, [...files.values()]);
    this.#byPath = undefined;
  }

  /**
   * Removes stored files that no entry refers to. Call it only after the run, when no stack can still be copying one.
   */
  prune(): void {
    for (const id of this.#changed) {
      const folder = this.#folderOf(id);
      this.#load(folder);
      const named = new Set([join(folder, INDEX), ...this.#storedFor(id)]);
      for (const name of listNow(folder).keys())
        if (!named.has(join(folder, name))) rmSync(join(folder, name), { force: true });
    }
  }

  /** Hands a renamed stack its files. */
  rename(from: string, to: string): void {
    const files = this.of(from);
    if (from === to || files[0] === undefined) return;
    this.#makeFolder(to);
    for (const stored of this.#storedFor(from)) copyWithTimes(stored, join(this.#folderOf(to), basename(stored)));
    this.record({ ...files[0].writer, id: to }, files);
    rmSync(this.#folderOf(from), { recursive: true });
    this.#byStack.delete(from);
  }

  #storedFor(id: string): string[] {
    return this.of(id).flatMap(({ path, content, replaced }) =>
      [content ?? [], replaced ?? []].flat().map((hash) => this.storedAt({ id, path }, hash)),
    );
  }

  #folderOf(id: string): string {
    return join(this.#dir, fileNameOf(id));
  }

  #makeFolder(id: string): string {
    makePrivateFolder(join(this.#dir, ".."));
    makePrivateFolder(this.#dir);
    mkdirSync(this.#folderOf(id), { recursive: true, mode: 0o700 });
    return this.#folderOf(id);
  }

  #load(folder: string): void {
    const index = join(folder, INDEX);
    const bytes = existsSync(index) ? readIfThere(index) : undefined;
    if (bytes === undefined) return;
    const { id, source, files } = readDocument(FORMAT, bytes, relative(this.root, index));
    const writer = { id, source };
    this.#byPath = undefined;
    const absolute = (file: z.infer<typeof entry>): string =>
      file.downloaded ? file.path : resolve(this.root, file.path);
    this.#byStack.set(
      id,
      files.map((file) => ({ ...file, writer, path: absolute(file) })),
    );
  }
}
