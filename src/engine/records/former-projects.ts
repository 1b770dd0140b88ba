import { dirname, resolve } from "node:path";
import pLimit from "p-limit";
import { PROJECT_FILE } from "../../config/document.ts";
import { loadProject } from "../../config/load.ts";
import type { Project } from "../../config/model.ts";
import { ignoreFailure } from "../../core/diagnostics.ts";
import { cached, once } from "../../core/once.ts";
import type { Request } from "../../core/requests.ts";
import { field, Unknown, type Value } from "../../core/values.ts";
import { readIfThere } from "../../host/files.ts";
import { exportFiles } from "../../host/past-files.ts";
import { storeName } from "../../state/registry.ts";
import type { Context } from "../model/context.ts";
import { MEMBERS } from "../model/members.ts";

/** How many commits that changed the project's files are searched, and how many of each kind are loaded. */
const SEARCHED = 300;
const LOADED = { latest: 3, matching: 8, deleting: 4 };
const LAYERS = /^live\/.*\.ya?ml$/s;

/** The project as other commits have it, and the other projects of its repository. One that doesn't load is left out. */
export class FormerProjects {
  readonly #loaded = new Map<string, Promise<Project | undefined>>();
  readonly #oneAtATime = pLimit(1);

  constructor(private readonly context: Context) {}

  at(commit: string): Promise<Project | undefined> {
    const { git, data, project } = this.context;
    const wanted = (path: string): boolean => LAYERS.test(path) || project.files.includes(path);
    const load = async (): Promise<Project | undefined> => {
      const { privateDir, release } = data.claim("~past");
      try {
        return (await exportFiles(git, commit, wanted, privateDir))
          ? await this.#load(privateDir, project.root)
          : undefined;
      } finally {
        release();
      }
    };
    return cached(this.#loaded, commit, () => this.#oneAtATime(load));
  }

  /** This branch before its latest changes, and before those that deleted a file or touched a line that matches. */
  async versions(pattern: string): Promise<Project[]> {
    const { git } = this.context;
    const paths = this.#paths();
    const [commits, edited] = await Promise.all([
      git.lines("rev-list", `--max-count=${SEARCHED}`, "HEAD", "--", ...paths),
      git.lines("diff", "--name-only", "HEAD", "--", ...paths),
    ]);
    if (commits.length === 0) return [];
    const parents = async (most: number, ...filter: string[]): Promise<string[]> => {
      const log = ["log", "--no-show-signature", "--no-walk=unsorted", "--no-renames", "--format=%P", ...filter];
      return (await git.lines(...log, ...commits, "--", ...paths)).slice(0, most).flatMap((line) => line.split(" "));
    };
    const before = await Promise.all([
      parents(LOADED.latest),
      parents(LOADED.matching, `-G${pattern}`),
      parents(LOADED.deleting, "--diff-filter=D"),
    ]);
    return this.all([...(edited.length > 0 ? ["HEAD"] : []), ...before.flat()]);
  }

  async all(commits: readonly string[]): Promise<Project[]> {
    return (await Promise.all([...new Set(commits)].map((commit) => this.at(commit)))).flatMap((one) => one ?? []);
  }

  /** The other projects in the work tree. */
  readonly siblings = once(async (): Promise<Project[]> => {
    const { git, project } = this.context;
    const pathspec = `:(top,glob)**/${PROJECT_FILE}`;
    const files = await git.ask("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", pathspec);
    const roots = (files ?? "").split("\0").flatMap((file) => (file ? resolve(project.root, dirname(file)) : []));
    const others = roots.filter((root) => root !== project.root);
    return (await Promise.all(others.map((root) => this.#load(root, root)))).flatMap((one) => one ?? []);
  });

  /** Whether the caller's environment chooses the bucket, as where each developer has one of their own. */
  async takesBucketFromCaller(environment: string): Promise<boolean> {
    const { root } = this.context.project;
    const read: string[] = [];
    const project = await this.#load(root, root, (value) => read.push(value));
    const { backend } = (await project?.environments.get(environment)?.state().catch(ignoreFailure)) ?? {};
    return backend !== undefined && read.some((value) => storeName(backend).includes(value.toLowerCase()));
  }

  #paths(): string[] {
    const outsideLayers = this.context.project.files.filter((file) => !LAYERS.test(file));
    return [...outsideLayers.map((file) => `:(literal)${file}`), ":(glob)live/**/*.yaml", ":(glob)live/**/*.yml"];
  }

  /** Its expressions get today's environment, and today's files from `filesRoot`. */
  #load(root: string, filesRoot: string, onVariable?: (value: string) => void): Promise<Project | undefined> {
    const { env, masker } = this.context;
    const fulfil = async (request: Request): Promise<Value> => {
      if (request.kind === "getenv") {
        const value = field(env, request.name);
        if (value) onVariable?.(value);
        return value ?? null;
      }
      if (request.kind !== "file") return new Unknown([], true);
      return readIfThere(resolve(filesRoot, request.path))?.toString() ?? "";
    };
    return loadProject({ root, ...MEMBERS, fulfil, onSecret: (secret) => masker.add(secret) }).catch(ignoreFailure);
  }
}
