import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readlinkSync, renameSync, rmdirSync, rmSync, symlinkSync } from "node:fs";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import { contains } from "../host/files.ts";
import type { CopiedTree, CopyChange } from "./copied-tree.ts";
import { copyWithTimes, type FileVersion, inPlace, lstatOf } from "./file-store.ts";
import { INSTALLED_PACKAGES } from "./footprint.ts";
import type { MadeFile } from "./made-files.ts";
import type { Repository } from "./repository.ts";
import { listNow } from "./snapshot.ts";
import { type Visibility, versionInRepository } from "./visibility.ts";
import type { StackCopy } from "./work-copy.ts";
import type { WritingStack, WrittenFile } from "./written-files.ts";

export interface Delivered {
  /** Files that are new in the repository. */
  readonly created: readonly string[];
  /** Files that were not overwritten because someone else changed them, and where the stack's version is stored. */
  readonly withheld: readonly { readonly path: string; readonly keptAt?: string }[];
}

export interface DeliveryOptions {
  readonly writer: WritingStack;
  /** Which version the stack saw of each file that stacks have written. */
  readonly visibilities: ReadonlyMap<string, Visibility>;
  /** True for a command that a person typed. Its changes to their files count as ordinary edits. */
  readonly byHand: boolean;
  /** Whether a module of the project is treated as a downloaded one, so that nothing is delivered from its tree. */
  readonly apart?: boolean;
}

type Entry = Omit<WrittenFile, "writer">;

/** Copies what a tool wrote in its work copy to the repository. It never overwrites a person's edit. */
export class Delivery {
  readonly #entries: Entry[] = [];
  readonly #dropped: string[] = [];
  readonly #created: string[] = [];
  readonly #withheld: { path: string; keptAt?: string }[] = [];
  readonly #links = new Map<string, MadeFile>();
  readonly #newFolders = new Set<string>();
  readonly #own: ReadonlyMap<string, WrittenFile>;
  /** Whether the repository has changed. */
  changed = false;

  constructor(
    private readonly repository: Repository,
    private readonly options: DeliveryOptions,
  ) {
    const own = repository.written().of(options.writer.id);
    this.#own = new Map(own.map((file) => [file.path, file]));
  }

  async from(copy: StackCopy): Promise<Delivered> {
    const written = new Set<string>();
    for (const tree of copy.trees) {
      let usersGit: string | undefined;
      for (const change of tree.written()) {
        if (this.#isUsersGit(change)) usersGit = change.path;
        if ((usersGit && contains(usersGit, change.path)) || (await isUnchanged(change))) continue;
        if (change.kind === "folder") this.#newFolders.add(change.path);
        written.add(change.path);
        if (tree === copy.module && (copy.trees.length > 1 || this.options.apart))
          await this.#keepDownloaded(change, copy.dir);
        else await this.#deliver(change, tree);
      }
    }
    for (const [path, visibility] of this.options.visibilities) {
      const own = visibility.sees === "written" && visibility.file.writer.id === this.options.writer.id;
      if (own && !written.has(path) && !this.options.byHand) await this.#restoreOwn(visibility.file);
    }
    this.repository.written().record(this.options.writer, this.#entries, this.#dropped);
    this.repository.made.add(this.#links);
    return { created: this.#created, withheld: this.#withheld };
  }

  /** The copy lacks the user's `.git`, so `git init` makes a new one there, which must not replace theirs. */
  #isUsersGit({ path, before }: CopyChange): boolean {
    if (basename(path) !== ".git" || lstatOf(path) === undefined) return false;
    return [path, join(path, "HEAD")].every((file) => this.#versionsOf(file).length === 0) && before === undefined;
  }

  /** How many of the folders above a path this apply, or an earlier one of the stack, has made. */
  #newFoldersAbove(path: string): number | undefined {
    let made = 0;
    for (let up = dirname(path); this.#newFolders.has(up); up = dirname(up)) made++;
    return made || this.#own.get(path)?.new_folders;
  }

  /** Stores a file that was written in a downloaded module. It has no place in the repository. */
  async #keepDownloaded({ copy, kind, before }: CopyChange, dir: string): Promise<void> {
    if (kind !== "file" && before === undefined) return;
    const path = relative(dir, copy);
    const replaced = this.#own.has(path) ? this.#own.get(path)?.replaced : await before?.hash();
    this.#entries.push({ path, downloaded: true, content: await this.#keep(path, inPlace(copy)), replaced });
  }

  async #deliver(change: CopyChange, tree: CopiedTree): Promise<void> {
    const { path, copy, kind, before } = change;
    if (kind !== "file" && before === undefined) return this.#deliverOther(change, tree);
    const version = inPlace(copy);
    const visibility = this.options.visibilities.get(path) ?? { sees: "repository" };
    const current = await inPlace(path)?.hash();
    const replaceable = current === (await version?.hash()) || this.#mayReplace(path, current, visibility);
    const packaged = relative(tree.top, path)
      .split(sep)
      .some((name) => INSTALLED_PACKAGES.test(name));
    // A tool that replaces a link to a file of the user's, as `sed -i` does, has changed that file.
    const original = before ?? (change.linked && this.#versionsOf(path).length === 0 ? inPlace(path) : undefined);
    const edit = this.options.byHand && original !== undefined && visibility.sees === "repository";
    if (replaceable && (packaged || edit)) {
      this.#dropped.push(path);
      return this.#put(path, version);
    }

    const replaced = await this.#replacedBy({ ...change, before: original }, visibility);
    const entry = {
      path,
      content: await this.#keep(path, version),
      replaced,
      new_folders: this.#newFoldersAbove(path),
    };
    if (replaceable) {
      if (current === undefined && version) this.#created.push(path);
      this.#put(path, version);
      if (kind !== "file" && kind !== undefined) this.#deliverOther(change, tree);
    } else {
      const keptAt =
        entry.content && this.repository.written().storedAt({ id: this.options.writer.id, path }, entry.content);
      this.#withheld.push({ path, keptAt });
    }
    const delivered = replaceable ? { content: entry.content, at: Date.now() } : this.#own.get(path)?.delivered;
    // If a person's edit won, the stack's version is stored for them, and the stack sees the edit from now on.
    this.#entries.push({ ...entry, replaced: replaceable ? entry.replaced : undefined, delivered });
  }

  /** Delivers a folder or a symlink. Unlike files, these have no version for each stack. */
  #deliverOther({ path, copy, kind }: CopyChange, tree: CopiedTree): void {
    const { snapshot } = this.repository;
    const current = lstatOf(path);
    // A folder stays while it holds anything that the stack did not see.
    if (current && (kind === "folder" || (current.isDirectory() && listNow(path).size > 0))) return;
    if (kind !== "folder" && (snapshot.differs(path) || (current?.isFile() && kind === "link"))) {
      this.#withheld.push({ path });
      return;
    }
    if (kind === "folder") mkdirSync(path, { recursive: true, mode: lstatSync(copy).mode });
    else if (current?.isDirectory()) rmdirSync(path);
    else rmSync(path, { force: true });
    if (kind === "link") {
      const target = tree.original(readlinkSync(copy));
      symlinkSync(target, path);
      this.#links.set(path, { content: target, by: this.options.writer.id });
      if (!current) this.#created.push(path);
    }
    snapshot.update(path);
    this.changed = true;
  }

  /** Puts the stack's own version of a file back in the repository, though this apply did not write it again. */
  async #restoreOwn(file: WrittenFile): Promise<void> {
    const { path, content, writer } = file;
    const current = await inPlace(path)?.hash();
    const shown = versionInRepository(this.#versionsOf(path), current);
    if (content === undefined || (current === content && shown === file && file.delivered)) return;
    if (current !== undefined && shown === undefined) return;
    const version = this.repository.written().content({ id: writer.id, path }, content);
    if (version === undefined) return;
    if (current === undefined) this.#created.push(path);
    this.#put(path, version);
    this.#entries.push({ ...file, delivered: { content, at: Date.now() } });
  }

  /** Whether nothing would be lost: the file there is the one that the stack saw, or a version that is stored. */
  #mayReplace(path: string, current: string | undefined, visibility: Visibility): boolean {
    const { snapshot, startedAt } = this.repository;
    if (current !== undefined && versionInRepository(this.#versionsOf(path), current)) return true;
    if (snapshot.differs(path) || lstatOf(path)?.isDirectory()) return false;
    if (current === undefined) return true;
    return visibility.sees === "repository" && (snapshot.holds(path) || Number(lstatOf(path)?.ctimeMs) <= startedAt);
  }

  /** Stores the user's own file that the stack replaced, because other stacks go on seeing it. Returns its hash. */
  async #replacedBy({ path, before }: CopyChange, visibility: Visibility): Promise<string | undefined> {
    if (visibility.sees !== "repository") {
      return this.#keep(
        path,
        this.repository.written().content({ id: visibility.file.writer.id, path }, visibility.file.replaced),
      );
    }
    const madeByStack = this.#versionsOf(path).some(({ replaced }) => replaced === undefined);
    const madeByHook = before !== undefined && this.repository.made.get(path)?.content === (await before.hash());
    return madeByStack || madeByHook ? undefined : this.#keep(path, before);
  }

  #versionsOf(path: string): readonly WrittenFile[] {
    return this.repository.written().byPath().get(path) ?? [];
  }

  async #keep(path: string, version: FileVersion | undefined): Promise<string | undefined> {
    return version && this.repository.written().keep({ id: this.options.writer.id, path }, version);
  }

  /** Writes or removes a file of the repository atomically. */
  #put(path: string, version: FileVersion | undefined): void {
    if (version === undefined) rmSync(path, { force: true });
    else {
      mkdirSync(dirname(path), { recursive: true });
      const draft = join(dirname(path), `.stackctl-${randomUUID()}${extname(path)}`);
      try {
        copyWithTimes(version.stored(), draft);
        renameSync(draft, path);
      } finally {
        rmSync(draft, { force: true });
      }
    }
    this.repository.snapshot.update(path);
    this.repository.snapshot.file(path);
    this.changed = true;
  }
}

async function isUnchanged({ copy, kind, before }: CopyChange): Promise<boolean> {
  if (kind !== "file" || before === undefined) return false;
  const sameMode = Number(lstatOf(copy)?.mode) === before.mode;
  return sameMode && (await inPlace(copy)?.hash()) === (await before.hash());
}
