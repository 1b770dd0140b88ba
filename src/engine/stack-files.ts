import { resolve } from "node:path";
import picomatch from "picomatch";
import { glob } from "tinyglobby";
import type { Module, StackFiles } from "../adapters/adapter.ts";
import { listFiles } from "../adapters/source-files.ts";
import { Failure } from "../core/diagnostics.ts";
import { once } from "../core/once.ts";
import { hasUnknown, isMap, leaves, reveal, textOf, type Value, type ValueMap } from "../core/values.ts";
import { contains, statOf } from "../host/files.ts";
import type { Standings } from "../snapshot/git-status.ts";
import { type Needs, standingsOf } from "../snapshot/needs.ts";
import type { Content, StackView } from "../snapshot/stack-view.ts";
import type { Reader } from "../snapshot/visibility.ts";
import { comparableSettings } from "./compare.ts";
import type { Stack } from "./stack.ts";
import type { Workspace } from "./workspace.ts";

/** The files of a stack: those of its tool, those under `reads`, and those that its hooks name. All are absolute. */
export interface Listed extends StackFiles {
  readonly reads: readonly string[];
  /** The files of its policy. */
  readonly policy: readonly string[];
  /** For each hook, the files and folders that its commands name. */
  readonly hookPaths: Readonly<Record<string, readonly string[]>>;
  /** For each hook, those among them that it runs. */
  readonly hookScripts: Readonly<Record<string, readonly string[]>>;
}

/** The hooks that decide what an apply does. */
export const APPLY_HOOKS = ["before_apply", "after_apply"] as const;

const SCRIPT = /\.(sh|bash|zsh|py|rb|pl|php|ps1|[cm]?[jt]s)$/;
/** Enough for a hook that makes folders within folders, each of which is found by a scan of the one above. */
const MOST_SCANS = 50;
/** More than this is a folder of data, which is too costly to store anew for each run. */
const MOST_SETTINGS_FILES = 200;

/** The files that count as a stack's source, and those that its settings name. */
export async function stackFiles(stack: Stack, module?: Module): Promise<Listed> {
  const { root } = stack.workspace.options;
  const files = await (await stack.driver()).files(module ?? (await stack.module()), await stack.sketch());
  const globs = await stack.reads();
  const ignore = ["**/.git/**", ".stackctl/**", "stackctl.state/**"];
  const reads = globs.length > 0 ? await glob(globs, { cwd: root, ignore, absolute: true, dot: true }) : [];
  const wholeFolders = globs.flatMap((pattern) => {
    const { base, glob: rest, negated } = picomatch.scan(pattern, { unescape: true });
    return !negated && /^(\*\*(\/\*)?)?$/.test(rest) ? [resolve(root, base)] : [];
  });
  const withReads = ({ source }: Pick<StackFiles, "source">): string[] => [...new Set([...source, ...reads])];

  const { hooks, policy } = await stack.files.settings();
  const policyDir = resolve(root, textOf(policy) ?? "");
  const hasPolicy = policy !== undefined && contains(stack.workspace.tree(), policyDir) && statOf(policyDir);
  const hookPaths = Object.entries(isMap(hooks) ? hooks : {}).map(([name, commands]) => {
    const words = textsOf(commands).flatMap((text) => [text, ...text.split(/[\s"'`;&|()<>=]+/)]);
    const paths = new Set(words.filter((word) => /^[^\0\n]{1,255}$/.test(word)).map((word) => resolve(root, word)));
    return [name, [...paths].filter((path) => path !== root && contains(root, path))] as const;
  });
  const programs = Object.values(isMap(hooks) ? hooks : {})
    .flatMap((commands) => (Array.isArray(commands) ? commands : []))
    .flatMap((command) => textsOf(command).slice(0, 1))
    .flatMap((program) => (program.includes("/") ? resolve(root, program) : []));
  const isScript = (path: string): boolean => {
    const stats = statOf(path);
    // An earlier hook may build it, and the run must see that happen to know that it is no file of the user's.
    if (stats === undefined) return SCRIPT.test(path) || programs.includes(path);
    return stats.isFile() && (SCRIPT.test(path) || (stats.mode & 0o100) !== 0);
  };
  return {
    ...files,
    source: withReads(files),
    named: [...(files.named ?? []), ...wholeFolders, ...reads],
    firstRelease: files.firstRelease && { ...files.firstRelease, source: withReads(files.firstRelease) },
    reads,
    policy: hasPolicy ? (hasPolicy.isDirectory() ? await listFiles(policyDir) : [policyDir]) : [],
    hookPaths: Object.fromEntries(hookPaths.map(([name, paths]) => [name, paths.filter((path) => statOf(path))])),
    hookScripts: Object.fromEntries(hookPaths.map(([name, paths]) => [name, paths.filter(isScript)])),
  };
}

/** Starts the snapshot of a run, with all that these stacks name. A stack that can't be read fails in its own turn. */
export function takeSnapshot(workspace: Workspace, stacks: readonly Stack[]): Promise<void> {
  const writes = workspace.options.access === "write";
  // Selecting them may have taken a while.
  if (stacks.some(({ files }) => files.listedEarlier)) workspace.checkout.generation++;
  return workspace.checkout.freeze((keep) =>
    Promise.allSettled([
      writes && workspace.head(),
      ...stacks.map(async (stack) => {
        keep(await stack.files.restart());
        await Promise.all([stack.declared(), stack.state.access()]);
        if (writes || (await stack.files.settings()).hooks !== undefined) await workspace.checkout.repository.commit();
        if (writes) await Promise.all([stack.files.standings(), stack.revisions()]);
      }),
    ]),
  );
}

/** One stack's files, as the command's checkout has them. */
export class FilesOfStack {
  #listed?: { readonly generation: number; readonly files: Promise<Listed> };
  #view?: Promise<{ readonly listed: Listed; readonly view: StackView }>;
  #standings?: Promise<Standings>;

  constructor(private readonly stack: Stack) {}

  get listedEarlier(): boolean {
    return this.#listed !== undefined;
  }

  /** Its settings, as far as the files tell. Evaluating them has the snapshot keep the files that expressions read. */
  readonly settings = once(
    (): Promise<ValueMap> =>
      comparableSettings(this.stack).catch((thrown: unknown) => {
        // What is wrong with them is reported where they are used.
        if (thrown instanceof Failure) return {};
        throw thrown;
      }),
  );

  /** The list grows with what the run writes, and never shrinks: a checkout may have taken files away since. */
  #list(): Promise<Listed> {
    const { workspace } = this.stack;
    const { generation } = workspace.checkout;
    const before = this.#listed;
    if (before?.generation === generation) return before.files;
    workspace.catchUpWithFiles();
    const now = stackFiles(this.stack);
    const files = before ? Promise.allSettled([before.files, now]).then(union) : now;
    this.#listed = { generation, files };
    return files;
  }

  /** Stays the same until `refresh`. */
  current(): Promise<{ readonly listed: Listed; readonly view: StackView }> {
    this.#view ??= this.#open();
    return this.#view;
  }

  /** The list, with the files that settings which waited for an output turn out to name. */
  async listedWith(settings: ValueMap): Promise<Listed> {
    const { stack } = this;
    const { listed } = await this.current();
    if (!hasUnknown(await stack.toolSettings())) return listed;
    const files = await (await stack.driver()).files(await stack.module(), { ...(await stack.sketch()), settings });
    return { ...listed, settings: files.settings, firstRelease: files.firstRelease };
  }

  /** Has the next view take in what the run has written since. */
  refresh(): void {
    this.#view = undefined;
  }

  restart(): Promise<Needs> {
    this.#listed = this.#view = this.#standings = undefined;
    return this.#needs();
  }

  /** What git ignores in its folders. Asked once, as a checkout may change the answer. */
  standings(): Promise<Standings> {
    this.#standings ??= this.#needs().then((needs) => standingsOf(this.stack.workspace.checkout.repository, needs));
    return this.#standings;
  }

  async contents(paths: readonly string[]): Promise<Content[]> {
    if (paths.length === 0) return [];
    const [{ view }, standings] = await Promise.all([this.current(), this.standings()]);
    return view.contents(paths, standings);
  }

  readonly reader = once(async (): Promise<Reader> => {
    const { id, workspace } = this.stack;
    const dependencies = new Set([id]);
    for (const next of dependencies) {
      const direct = await workspace
        .stack(next)
        .dependencies()
        .catch(() => []);
      for (const dependency of direct) dependencies.add(dependency.id);
    }
    dependencies.delete(id);
    return { id, source: (await this.stack.outline()).source.replace(/^\.\/|\/$|\?.*|[^/]*@/g, ""), dependencies };
  });

  async #open(): Promise<{ listed: Listed; view: StackView }> {
    const { checkout } = this.stack.workspace;
    const reader = await this.reader();
    for (let scans = 1; ; scans++) {
      const listed = await this.#list();
      const needs = await this.#needs(listed);
      if (scans < MOST_SCANS && (await checkout.takeIn(needs, reader))) continue;
      return { listed, view: await checkout.view(needs, reader) };
    }
  }

  async #needs(listed?: Listed): Promise<Needs> {
    const { workspace } = this.stack;
    const [{ dir, tree }, files, settings] = await Promise.all([
      this.stack.folder(),
      listed ?? this.#list(),
      this.settings(),
    ]);
    const { source, folders = [], named = [], written = [], hookScripts, policy } = files;
    return {
      dir,
      tree,
      projectTree: workspace.tree(),
      counted: [...new Set([...source, ...files.settings, ...Object.values(hookScripts).flat(), ...policy])],
      folders,
      named,
      written,
      mayBeSecret: files.settings.length > MOST_SETTINGS_FILES ? [] : files.settings,
      texts: textsOf([settings.inputs ?? null, settings.env_vars ?? null]).filter(mayNamePath),
    };
  }
}

function mayNamePath(text: string): boolean {
  return text.includes("..") || /^[^\s/]\S{0,254}$/.test(text);
}

export function textsOf(value: Value): string[] {
  return leaves(reveal(value)).filter((leaf) => typeof leaf === "string");
}

function union([before, now]: readonly [PromiseSettledResult<Listed>, PromiseSettledResult<Listed>]): Listed {
  if (before.status === "rejected" || now.status === "rejected") {
    const listed = before.status === "fulfilled" ? before : now;
    if (listed.status === "fulfilled") return listed.value;
    throw listed.reason;
  }
  const both = (key: "source" | "settings" | "folders" | "named" | "written" | "reads"): string[] => [
    ...new Set([...(before.value[key] ?? []), ...(now.value[key] ?? [])]),
  ];
  const { hookPaths, hookScripts, policy } = before.value;
  const lists = { source: both("source"), settings: both("settings"), reads: both("reads") };
  return {
    ...now.value,
    ...lists,
    folders: both("folders"),
    named: both("named"),
    written: both("written"),
    hookPaths,
    hookScripts,
    policy,
  };
}
