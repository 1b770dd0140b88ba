import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Position } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { contains, statOf } from "../../host/files.ts";
import type { HclParser } from "../hcl/parse.ts";
import type { Body } from "../hcl/syntax.ts";
import { Stuck, type TermMap } from "../hcl/term.ts";

export interface RepositoryOptions {
  /** Where the new project goes. Positions and paths in its files are relative to it. */
  readonly projectRoot: string;
  /** The top of the git repository, or else the folder being migrated. */
  readonly top: string;
  readonly parser: HclParser;
  /** The files and folders that git ignores. They may hold secrets. */
  readonly ignored: ReadonlySet<string>;
  /** Environment variables whose values the user gave for this migration. */
  readonly assumed: ReadonlyMap<string, string>;
}

/** A folder that `terragrunt stack generate` would fill. */
export interface Mount {
  readonly source: string;
  /** Whether the source is a download, which the new project can't point at. */
  readonly remote: boolean;
  readonly values?: TermMap;
}

/** The user's files as Terragrunt sees them, generated units included. It only reads. Paths are absolute. */
export class Repository {
  readonly mounts = new Map<string, Mount>();
  readonly #bodies = new Map<string, Body>();

  constructor(readonly options: RepositoryOptions) {}

  /** Where a file really is, and whether that is inside a download. */
  locate(path: string): { readonly real: string; readonly remote: boolean } {
    for (let dir = path; dir !== dirname(dir); dir = dirname(dir)) {
      const mount = this.mounts.get(dir);
      if (!mount) continue;
      const real = join(mount.source, relative(dir, path));
      // What a user keeps beside a generated unit's files stays where it is.
      if (dir.includes(".terragrunt-stack") || statOf(real) || !statOf(path)) return { real, remote: mount.remote };
    }
    return { real: path, remote: false };
  }

  /** A path as the new project's files and our messages give it. */
  relative(path: string): string {
    const { real, remote } = this.locate(path);
    return relative(this.options.projectRoot, remote ? path : real) || ".";
  }

  /** Whether the new project can point at a path, as it can't at a download. */
  isOwn(path: string): boolean {
    const { real, remote } = this.locate(path);
    return !remote && contains(this.options.top, real);
  }

  topOf(file: string): Position {
    return { file: this.relative(file), line: 1, column: 1 };
  }

  exists(path: string): boolean {
    return statOf(this.locate(path).real) !== undefined;
  }

  isFolder(path: string): boolean {
    return statOf(this.locate(path).real)?.isDirectory() ?? false;
  }

  list(dir: string): string[] {
    return this.isFolder(dir) ? readdirSync(this.locate(dir).real).sort() : [];
  }

  isIgnored(path: string): boolean {
    for (let at = this.locate(path).real; at !== dirname(at); at = dirname(at)) {
      if (this.options.ignored.has(at)) return true;
    }
    return false;
  }

  read(path: string): string {
    const { real } = this.locate(path);
    if (!statOf(real)?.isFile()) throw new Stuck(`there is no file ${this.relative(path)}`, "error");
    return new TextDecoder().decode(readFileSync(real));
  }

  parse(path: string): Body {
    const file = this.relative(path);
    return cached(this.#bodies, file, () => this.options.parser.body(this.read(path), file));
  }

  /** For generated code, which many units share. */
  parseText(text: string, file: string): Body {
    return cached(this.#bodies, `${file}\0${text}`, () => this.options.parser.body(text, file));
  }
}
