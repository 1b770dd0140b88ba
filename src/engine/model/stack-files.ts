import { resolve } from "node:path";
import picomatch from "picomatch";
import { glob } from "tinyglobby";
import type { Module, StackFiles } from "../../adapters/contract/index.ts";
import { listFiles } from "../../adapters/source-files.ts";
import { ignoreFailure } from "../../core/diagnostics.ts";
import { once, weakCache } from "../../core/once.ts";
import { hasUnknown, isMap, leaves, reveal, textOf, type Value, type ValueMap } from "../../core/values.ts";
import { contains, statOf } from "../../host/files.ts";
import type { StatusOf } from "../../snapshot/git-status.ts";
import { gitStatusOf, type Needs } from "../../snapshot/needs.ts";
import type { FileHashes, StackView } from "../../snapshot/stack-view.ts";
import type { ReadingStack } from "../../snapshot/visibility.ts";
import { configOf, type StackConfig } from "./stack-config.ts";

/** The files of a stack: those of its tool, those under `reads`, and those that its hooks name. All are absolute. */
export interface ListedFiles extends StackFiles {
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

/** A stack's settings, as far as the files tell. Evaluating them has the snapshot keep the files that expressions read. */
export const knownSettings = weakCache((config: StackConfig): Promise<ValueMap> => config.comparableSettings());

/** What is wrong with them is reported where they are used. */
async function settingsOf(config: StackConfig): Promise<ValueMap> {
  return (await knownSettings(config).catch(ignoreFailure)) ?? {};
}

/** The files that count as a stack's source, and those that its settings name. */
export async function stackFiles(config: StackConfig, module?: Module): Promise<ListedFiles> {
  const { root } = config.context;
  const files = await (await config.driver()).source.files(
    module ?? (await config.module()),
    await config.unresolved(),
  );
  const globs = await config.reads();
  const ignore = ["**/.git/**", ".stackctl/**", "stackctl.state/**"];
  const reads = globs.length > 0 ? await glob(globs, { cwd: root, ignore, absolute: true, dot: true }) : [];
  const wholeFolders = globs.flatMap((pattern) => {
    const { base, glob: rest, negated } = picomatch.scan(pattern, { unescape: true });
    return !negated && /^(\*\*(\/\*)?)?$/.test(rest) ? [resolve(root, base)] : [];
  });
  const withReads = ({ source }: Pick<StackFiles, "source">): string[] => [...new Set([...source, ...reads])];

  const { hooks, policy } = await settingsOf(config);
  const policyDir = resolve(root, textOf(policy) ?? "");
  const hasPolicy = policy !== undefined && contains(config.context.tree(), policyDir) && statOf(policyDir);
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
    // An earlier hook may build the script. Listing it now lets the run see that a hook made it, and not the user.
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

/** One stack's files, as the command's checkout has them. */
export class StackSource {
  #listed?: { readonly generation: number; readonly files: Promise<ListedFiles> };
  #view?: Promise<{ readonly listed: ListedFiles; readonly view: StackView }>;
  #gitStatus?: Promise<StatusOf>;

  constructor(private readonly config: StackConfig) {}

  settings(): Promise<ValueMap> {
    return settingsOf(this.config);
  }

  /** The list grows with what the run writes, and never shrinks: a checkout may have taken files away since. */
  #list(): Promise<ListedFiles> {
    const { context } = this.config;
    const { generation } = context.checkout;
    const before = this.#listed;
    if (before?.generation === generation) return before.files;
    context.tools.catchUpWith(generation);
    const now = stackFiles(this.config);
    const files = before ? Promise.allSettled([before.files, now]).then(union) : now;
    this.#listed = { generation, files };
    return files;
  }

  /** Stays the same until `invalidate`. */
  current(): Promise<{ readonly listed: ListedFiles; readonly view: StackView }> {
    this.#view ??= this.#open();
    return this.#view;
  }

  /** The list, with the files that settings which waited for an output turn out to name. */
  async listedWith(settings: ValueMap): Promise<ListedFiles> {
    const { config } = this;
    const { listed } = await this.current();
    if (!hasUnknown(await config.toolSettings())) return listed;
    const files = await (await config.driver()).source.files(await config.module(), {
      ...(await config.unresolved()),
      settings,
    });
    return { ...listed, settings: files.settings, firstRelease: files.firstRelease };
  }

  /** Makes the next call of `current` include what the run has written since. */
  invalidate(): void {
    this.#view = undefined;
  }

  restart(): Promise<Needs> {
    this.#listed = this.#view = this.#gitStatus = undefined;
    return this.#needs();
  }

  /** What git ignores in its folders. Asked once, as a checkout may change the answer. */
  gitStatus(): Promise<StatusOf> {
    this.#gitStatus ??= this.#needs().then((needs) => gitStatusOf(this.config.context.checkout.repository, needs));
    return this.#gitStatus;
  }

  async contents(paths: readonly string[]): Promise<FileHashes[]> {
    if (paths.length === 0) return [];
    const [{ view }, gitStatus] = await Promise.all([this.current(), this.gitStatus()]);
    return view.contents(paths, gitStatus);
  }

  readonly reader = once(async (): Promise<ReadingStack> => {
    const { context, definition } = this.config;
    const { id } = definition;
    const dependencies = new Set([id]);
    for (const next of dependencies) {
      const direct = await configOf(context, next)
        .dependencies()
        .catch(() => []);
      for (const dependency of direct) dependencies.add(dependency.id);
    }
    dependencies.delete(id);
    return { id, source: (await this.config.outline()).source.replace(/^\.\/|\/$|\?.*|[^/]*@/g, ""), dependencies };
  });

  async #open(): Promise<{ listed: ListedFiles; view: StackView }> {
    const { checkout } = this.config.context;
    const reader = await this.reader();
    for (let scans = 1; ; scans++) {
      const listed = await this.#list();
      const needs = await this.#needs(listed);
      if (scans < MOST_SCANS && (await checkout.absorbWrites(needs, reader))) continue;
      return { listed, view: await checkout.view(needs, reader) };
    }
  }

  async #needs(listed?: ListedFiles): Promise<Needs> {
    const { context } = this.config;
    const [{ dir, tree }, files, settings] = await Promise.all([
      this.config.folder(),
      listed ?? this.#list(),
      this.settings(),
    ]);
    const { source, folders = [], named = [], written = [], hookScripts, policy } = files;
    return {
      dir,
      tree,
      projectTree: context.tree(),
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

function union([before, now]: readonly [
  PromiseSettledResult<ListedFiles>,
  PromiseSettledResult<ListedFiles>,
]): ListedFiles {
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
