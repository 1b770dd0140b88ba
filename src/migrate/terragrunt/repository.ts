import { dirname, relative } from "node:path";
import { cached } from "../../core/once.ts";
import { type Body, invalid, parseBody } from "../../hcl/index.ts";
import { contains } from "../../host/files.ts";
import type { Host } from "../../terragrunt/host.ts";
import { type ParsedFile, Repository } from "../../terragrunt/repository.ts";
import { type Shape, UNIT } from "../../terragrunt/schema.ts";
import { withoutStrings } from "./ignored-files.ts";

/** Terragrunt 1.0 removed some attributes, but a repository that leaves Terragrunt may never have got that far. */
const ANY_VERSION: Shape = {
  ...UNIT,
  optional: {
    ...UNIT.optional,
    skip: "bool",
    retryable_errors: "strings",
    retry_max_attempts: "number",
    retry_sleep_interval_sec: "number",
  },
};

/** The user's files, and which of them the new project may quote or point at. The host's `root` is that project's. */
export class MigratedRepository extends Repository {
  constructor(
    host: Host,
    /** The files and folders that git ignores. They may hold secrets. */
    private readonly ignored: ReadonlySet<string>,
  ) {
    super(host);
  }

  override parse(path: string, shape: Shape): ParsedFile {
    const file = super.parse(path, shape === UNIT ? ANY_VERSION : shape);
    return this.isIgnored(path) ? { ...file, body: withoutStrings(file.body) } : file;
  }

  /** A download lies in a temporary folder, so its files go by its address. */
  override label(path: string): string {
    const [dir, address] = this.#downloadWith(path) ?? [];
    return dir === undefined ? super.label(path) : `${address}/${relative(dir, path)}`;
  }

  /** A path as the new project's files and our messages give it. */
  relative(path: string): string {
    return this.label(this.isDownloaded(path) ? path : this.real(path));
  }

  isDownloaded(path: string): boolean {
    return this.#downloadWith(this.real(path)) !== undefined;
  }

  /** Whether the new project can point at a path, as it can't at a download. */
  isOwn(path: string): boolean {
    return !this.isDownloaded(path) && contains(this.host.tree, this.real(path));
  }

  isIgnored(path: string): boolean {
    for (let at = this.real(path); at !== dirname(at); at = dirname(at)) if (this.ignored.has(at)) return true;
    return false;
  }

  text(path: string): string {
    if (this.kind(path) !== "file") throw invalid(`there is no file ${this.relative(path)}`);
    return new TextDecoder().decode(this.read(path));
  }

  /** The code of a module, which many units share. */
  parseCode(text: string, file: string): Body {
    return cached(this.parsedCode, `${file}\n${text}`, () => parseBody(text, file));
  }

  #downloadWith(path: string): [dir: string, address: string] | undefined {
    return [...this.downloads].find(([dir]) => contains(dir, path));
  }
}
