import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { execa } from "execa";
import { Failure, onFailure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { sortedEntries } from "../../core/values.ts";
import { statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { Cache } from "../../host/sources/cache.ts";
import { type Fetched, isPinned, type Sources, shownAddress } from "../../host/sources/index.ts";
import {
  blocksOf,
  type Call,
  type Configuration,
  type Flavour,
  hasComputedSource,
  isLocalSource,
  modulesOf,
} from "./code/configuration.ts";
import type { CodeReader } from "./code/reader.ts";
import { type FoundCall, installedAt, moduleRecords } from "./module-records.ts";

/** The commit or version behind each branch or range in this run. The addresses hold no credentials. */
export type Revisions = Readonly<Record<string, string>>;

interface Resolution {
  readonly calls: readonly FoundCall[];
  readonly revisions: Revisions;
  /** Whether only the tool can work out the source of some call. */
  readonly uncertain: boolean;
}

const REGISTRIES: Readonly<Record<Flavour, string>> = {
  tofu: "registry.opentofu.org",
  terraform: "registry.terraform.io",
};
const REGISTRY_SOURCE = /^(?!github\.com\/|bitbucket\.org\/)([^/]+\.[^/]+\/)?(\w[\w-]*\/\w[\w-]*\/[a-z\d]+)(\/\/.*)?$/i;
const GIT_SOURCE = /^(git::(?!\.)|git@|(github\.com|gitlab\.com|bitbucket\.org)\/)/;
/** An address on the web, but not in a cloud's bucket. The tool fetches those with the stack's identity. */
const WEB_SOURCE = /^https?:\/\/(?![^/]*\.(amazonaws|googleapis)\.com\/)/;

/** Whether any module of some code is not in the repository, or may not be. */
export function mayCallRemote(code: Configuration): boolean {
  return modulesOf(code).some((module) =>
    [...blocksOf(module, "module").keys()].some((name) => !isLocalSource(module.calls.get(name)?.source ?? "")),
  );
}

/**
 * Finds the remote modules that code calls, at any depth. Each address is fetched once for a run, and `init` gets those
 * same downloads, so the run's digests describe the code that really runs.
 */
export class RemoteModules {
  readonly #downloads = new Map<string, Promise<Fetched | undefined>>();
  readonly #resolutions = new Map<Configuration, Promise<Resolution>>();

  constructor(
    private readonly reader: CodeReader,
    private readonly sources: () => Sources,
    private readonly cacheDir: string,
  ) {}

  async resolve(code: Configuration, program: string, env: Env): Promise<Resolution> {
    if (!mayCallRemote(code)) return { calls: [], revisions: {}, uncertain: false };
    return cached(this.#resolutions, code, () => this.#resolve(code, program, env));
  }

  async #resolve({ origin }: Configuration, program: string, env: Env): Promise<Resolution> {
    const downloads = new Map<string, Fetched>();
    const download = async (call: Call): Promise<string | undefined> => {
      const fetched = await this.#download(call, origin.flavour, program, env);
      if (fetched) downloads.set(call.key, fetched);
      return fetched?.dir;
    };
    const brief = await this.reader.read({ ...origin, download, callsOnly: true });
    const root = hasComputedSource(brief) ? await this.reader.read({ ...origin, download }) : brief;

    const callsIn = (code: Configuration, dir: string): FoundCall[] =>
      [...code.calls].flatMap(([name, call]) => {
        const [child, fetched] = [code.children.get(name), downloads.get(call.key)];
        if (child === undefined) return [call];
        const own = fetched
          ? join(installedAt(call), relative(fetched.tree, fetched.dir))
          : join(dir, relative(code.dir, child.dir));
        return [{ ...call, dir: own, download: fetched }, ...callsIn(child, own)];
      });
    const calls = callsIn(root, ".");
    const moving = calls.flatMap(({ source, version, download }) => {
      const address = shownAddress(source) + (version === undefined ? "" : `?version=${version}`);
      return download?.revision === undefined ? [] : [[address, download.revision] as const];
    });
    return {
      calls,
      revisions: Object.fromEntries(sortedEntries(Object.fromEntries(moving))),
      uncertain: modulesOf(root).some((module) =>
        [...blocksOf(module, "module").keys()].some((name) => !module.calls.has(name) && !module.candidates.has(name)),
      ),
    };
  }

  /** Undefined for a module that is left to `init`. */
  #download(call: Call, flavour: Flavour, program: string, env: Env): Promise<Fetched | undefined> {
    const [, host = `${REGISTRIES[flavour]}/`, module, folder = ""] = REGISTRY_SOURCE.exec(call.source) ?? [];
    const version = encodeURIComponent(call.version ?? ">= 0");
    const address = module === undefined ? call.source : `tfr://${host}${module}${folder}?version=${version}`;
    const isGit = module === undefined && GIT_SOURCE.test(address);
    if (module === undefined && !isGit && !WEB_SOURCE.test(address)) return Promise.resolve(undefined);

    return cached(this.#downloads, address, async () => {
      const keepFailure = (thrown: unknown): Failure => onFailure(thrown as Failure)(thrown);
      const own = await this.sources().fetchCalled(address, env).catch(keepFailure);
      if (!(own instanceof Failure)) return own;
      // The tool knows more ways to log in to a registry, and more forms of address. If git failed, so would it.
      const worthAsking = module !== undefined || (isGit && own.diagnostics[0]?.code === "invalid-source");
      const found = worthAsking ? await downloadWithTool(call, program, env, this.cacheDir) : undefined;
      // A pinned address needs no look-up, and an archive's name usually has its version. `init` can fetch those.
      if (found || isPinned(address) || (module === undefined && !isGit)) return found;
      throw own;
    });
  }
}

const TIMEOUT_MS = 10 * 60_000;

/** Has the tool itself fetch a module from git or a registry. Undefined where it can't either. */
async function downloadWithTool(call: Call, program: string, env: Env, cacheDir: string): Promise<Fetched | undefined> {
  const { source, version: constraint } = call;
  const cache = new Cache(cacheDir);
  const name = JSON.stringify([program, shownAddress(source), constraint]);
  const known = cache.recall(name);
  if (known) return known;

  await mkdir(cacheDir, { recursive: true, mode: 0o700 });
  const scratch = await mkdtemp(join(cacheDir, "get-"));
  try {
    await writeFile(join(scratch, "main.tf.json"), JSON.stringify({ module: { it: { source, version: constraint } } }));
    const quiet = { ...env, TF_DATA_DIR: undefined, GIT_DIR: undefined, GIT_TERMINAL_PROMPT: "0" };
    const options = { env: quiet, extendEnv: false, reject: false, stdin: "ignore", timeout: TIMEOUT_MS } as const;
    // The exit code is ignored: the tool may fetch the module, and then fail on the call's missing arguments.
    await execa(program, ["get"], { ...options, cwd: scratch });
    const record = moduleRecords(scratch).find(({ Key }) => Key === "it");
    if (record === undefined) return undefined;

    const top = join(scratch, installedAt({ ...call, key: "it" }));
    const isCheckout = statOf(join(top, ".git")) !== undefined;
    const commit = isCheckout
      ? (await execa("git", ["rev-parse", "HEAD"], { ...options, cwd: top })).stdout
      : undefined;
    const content = record.Version ?? commit;
    if (!content) return undefined;
    // Git keeps the address there, with any token in it.
    await rm(join(top, ".git"), { recursive: true, force: true });
    const tree = await cache.add(async (draft) => {
      await rename(top, draft);
      return `${name} ${content} ${commit}`;
    });
    const fetched = { tree, dir: join(tree, relative(top, join(scratch, record.Dir))), version: record.Version };
    const asked = constraint?.replace(/^\s*=?\s*v?/, "") ?? /[?&]ref=([\da-f]{7,})(&|$)/.exec(source)?.[1];
    const pinned = asked !== undefined && (record.Version ? content === asked : content.startsWith(asked));
    if (pinned) await cache.remember(name, fetched);
    return pinned ? fetched : { ...fetched, revision: content };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
