import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

type Files = Readonly<Record<string, string>>;

/** A folder on disk, with its git history in memory. Every edit is committed. */
export class Checkout {
  clones = 0;
  #shallow = false;
  /** Oldest first. */
  #commits: { readonly id: string; readonly files: Files }[] = [];
  #made = 0;

  constructor(private readonly home: string) {}

  get root(): string {
    return join(this.home, `clone-${this.clones}`);
  }

  commit(files: Files): void {
    this.#write(files, this.#commits.at(-1)?.files);
    this.#add(files);
  }

  /** Folds the last commit into the one before, as an amend or a squash merge does. */
  amend(): void {
    this.#add(this.#commits.splice(-2).at(-1)!.files);
  }

  clone(shallow: boolean): void {
    rmSync(this.root, { recursive: true });
    this.clones++;
    this.#shallow = shallow;
    this.#write(this.#commits.at(-1)!.files);
  }

  /** What git prints, or undefined where it would fail. */
  git(args: readonly string[]): string | undefined {
    const commits = this.#shallow ? this.#commits.slice(-1) : this.#commits;
    const line = args.join(" ");
    if (line === "rev-parse --verify HEAD") return commits.at(-1)!.id;
    if (line === "rev-parse --is-shallow-repository") return String(this.#shallow);
    if (args[0] === "status") return "";
    if (args[1] === "--is-ancestor") return commits.some(({ id }) => id === args[2]) ? "" : undefined;
    throw new Error(`the model's git can't answer: git ${line}`);
  }

  #add(files: Files): void {
    this.#commits.push({
      id: createHash("sha1")
        .update(String(this.#made++))
        .digest("hex"),
      files,
    });
  }

  #write(files: Files, before?: Files): void {
    if (!before) mkdirSync(join(this.root, ".git"), { recursive: true });
    for (const [path, text] of Object.entries(files)) {
      if (before?.[path] === text) continue;
      mkdirSync(dirname(join(this.root, path)), { recursive: true });
      writeFileSync(join(this.root, path), text);
    }
  }
}
