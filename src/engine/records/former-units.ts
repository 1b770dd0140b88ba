import { join, relative, resolve } from "node:path";
import { ignoreFailure } from "../../core/diagnostics.ts";
import { cached, once } from "../../core/once.ts";
import { contains } from "../../host/files.ts";
import { exportCommit } from "../../host/merge-base.ts";
import { storeName } from "../../state/registry.ts";
import { type Context, openCopy } from "../model/context.ts";
import { type Stack, stackOf } from "../model/stack.ts";

/** How many commits and earlier tips of the branch are searched, and how many of those are loaded for one unit. */
const MOST = { commits: 300, tips: 6, loaded: 4 };
/** Matches the lines that name a backend. */
const BACKEND_LINE = "bucket|backend|remote_state|storage_account|container_name";
const CONFIG_FILES = ["hcl", "json", "yaml", "yml", "tfvars", "tfbackend"].map((kind) => `:(top,glob)**/*.${kind}`);
const CHANGED = ["--name-only", "--no-relative", "--no-renames", "--diff-filter=M", "-z"];

/** Files that have changed since a commit, by their absolute paths. */
interface Edit {
  readonly since: string;
  readonly files: readonly string[];
}

const known = new WeakMap<Context["git"], FormerUnits>();

export function formerUnitsOf(context: Context): FormerUnits {
  return cached(known, context.git, () => new FormerUnits(context));
}

/**
 * Units as earlier commits have them. They are read with today's variables and credentials, so a backend that differs
 * from today's was changed in the files, and not chosen by the caller.
 */
export class FormerUnits {
  readonly #edits = new Map<string, Promise<Edit[]>>();
  readonly #files = new Map<string, Promise<Set<string>>>();
  readonly #copies = new Map<string, Promise<Context | undefined>>();

  constructor(private readonly context: Context) {}

  /** The unit before each of the latest edits that may have changed its backend, newest first. */
  async *beforeEdits(unit: Stack): AsyncGenerator<Stack> {
    for (const commit of await this.#commitsBeforeEdits(unit)) {
      const copy = await cached(this.#copies, commit, () => this.#open(commit).catch(ignoreFailure));
      if (copy?.project.stacks.has(unit.id)) yield stackOf(copy, unit.id);
    }
  }

  async #commitsBeforeEdits({ id, definition, environment }: Stack): Promise<string[]> {
    const { root } = this.context;
    // A bucket's name is often put together from the locals of shared files.
    const words = storeName((await environment.state()).backend).match(/[a-z\d]{2,}/gi) ?? [];
    const [ofBackend, ofWords] = await Promise.all([
      this.#editsOf(BACKEND_LINE),
      words.length > 0 ? this.#editsOf(words.join("|")) : [],
    ]);
    if (ofBackend.length + ofWords.length === 0) return [];
    const read = ((await definition.reading?.().catch(ignoreFailure)) ?? []).map((file) => resolve(root, file));
    const shared = read.filter((file) => !contains(resolve(root, id), file));
    const touching = (edits: readonly Edit[], files: readonly string[]): string[] =>
      edits.flatMap((edit) => (edit.files.some((file) => files.includes(file)) ? edit.since : []));
    const latest = (commits: string[]): string[] => [...new Set(commits)].slice(0, MOST.loaded);
    const commits = new Set([...latest(touching(ofBackend, read)), ...latest(touching(ofWords, shared))]);
    const own = resolve(root, definition.stackFile ?? definition.at.file);
    const having = await Promise.all([...commits].map(async (one) => ((await this.#filesAt(one)).has(own) ? one : [])));
    return having.flat();
  }

  /** The edits of lines that match: those not committed, those in the history, and those that were amended away. */
  #editsOf(pattern: string): Promise<Edit[]> {
    const { git } = this.context;
    const sinceTip = async (tip: string): Promise<Edit> => ({
      since: tip,
      files: this.#paths(await git.ask("diff", ...CHANGED, `-G${pattern}`, tip, "--", ...CONFIG_FILES)),
    });
    return cached(this.#edits, pattern, async () => {
      const { commits, tips } = await this.#history();
      const [head] = commits;
      if (head === undefined) return [];
      const log = ["log", "--no-show-signature", "--no-walk=unsorted", "--format=%x01%P", ...CHANGED, `-G${pattern}`];
      const entries = ((await git.ask(...log, ...commits, "--", ...CONFIG_FILES)) ?? "").split("\x01");
      const committed = entries.flatMap((entry) => {
        const [, since, names] = /^(\w+)[\0\n]+(.*)$/s.exec(entry) ?? [];
        return since === undefined ? [] : { since, files: this.#paths(names) };
      });
      const rewritten = await Promise.all(tips.map(sinceTip));
      return [await sinceTip(head), ...rewritten, ...committed].filter(({ files }) => files.length > 0);
    });
  }

  /** The branch's commits, and its earlier tips that are not among them. */
  readonly #history = once(async (): Promise<{ commits: string[]; tips: string[] }> => {
    const { git } = this.context;
    const commits = await git.lines("rev-list", `--max-count=${MOST.commits}`, "HEAD", "--");
    const branch = commits.length > 0 && (await git.branch());
    const reflog = ["rev-list", "--walk-reflogs", `--max-count=${MOST.tips}`, `refs/heads/${branch}`, "--"];
    return { commits, tips: (branch ? await git.lines(...reflog) : []).filter((tip) => !commits.includes(tip)) };
  });

  #filesAt(commit: string): Promise<Set<string>> {
    const list = ["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit];
    return cached(this.#files, commit, async () => new Set(this.#paths(await this.context.git.ask(...list))));
  }

  #paths(listing = ""): string[] {
    return listing.split("\0").flatMap((path) => (path ? join(this.context.tree(), path) : []));
  }

  /** The copy serves every unit, and is removed when the command ends. */
  async #open(commit: string): Promise<Context> {
    const { git, data, root, tree } = this.context;
    const top = await exportCommit(git, { top: tree(), commit }, data.claim("~past-units").privateDir);
    return openCopy(this.context, join(top, relative(tree(), root)), top);
  }
}
