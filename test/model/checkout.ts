import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

type Files = Readonly<Record<string, string>>;

/** A folder on disk, with one branch of commits in memory. Every edit is committed. */
export class Checkout {
  clones = 0;
  #shallow = false;
  #files: Files = {};
  /** Oldest first. */
  readonly #commits: string[] = [];
  /** The files of every commit that was ever made. */
  readonly #trees = new Map<string, Files>();

  constructor(private readonly home: string) {}

  get root(): string {
    return join(this.home, `clone-${this.clones}`);
  }

  commit(files: Files): void {
    for (const [path, text] of Object.entries({ ...files, ".git/HEAD": "ref: refs/heads/main\n" })) {
      if (this.#files[path] === text) continue;
      mkdirSync(dirname(join(this.root, path)), { recursive: true });
      writeFileSync(join(this.root, path), text);
      this.#files = { ...this.#files, [path]: text };
    }
    const id = String(this.#trees.size).padStart(40, "c");
    this.#commits.push(id);
    this.#trees.set(id, this.#files);
  }

  /** Folds the last commit into the one before, as an amend or a squash merge does. */
  amend(): void {
    this.#commits.splice(-2);
    this.commit(this.#files);
  }

  clone(shallow: boolean): void {
    const files = this.#files;
    rmSync(this.root, { recursive: true });
    this.clones++;
    this.#shallow = shallow;
    this.#files = {};
    this.commit(files);
  }

  /** What git prints, or undefined where it fails. It fails to show earlier files, so those are never evidence. */
  git(args: readonly string[]): string | undefined {
    const commits = this.#shallow ? this.#commits.slice(-1) : this.#commits;
    if (args[0] === "status") return "";
    const then = args[0] === "diff" && this.#trees.get(args.at(-3)!);
    if (then)
      return Object.keys(this.#files)
        .filter((path) => then[path] !== this.#files[path])
        .join("\0");
    if (args[1] === "--is-ancestor" || args[1] === "-e") return commits.includes(args[2]!) ? "" : undefined;
    return {
      "rev-parse --verify HEAD": commits.at(-1),
      "rev-parse --is-shallow-repository": String(this.#shallow),
      "branch --show-current": "main",
      "config --get remote.origin.url": "https://example.com/shop.git",
    }[args.join(" ")];
  }
}
