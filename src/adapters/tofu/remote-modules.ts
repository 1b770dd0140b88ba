import { join, relative } from "node:path";
import { Failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { sortedEntries } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import { type Fetched, isPinned, type Sources, shownAddress } from "../../host/sources/index.ts";
import {
  blocksOf,
  type Call,
  type CodeReader,
  type Configuration,
  type Flavour,
  hasComputedSource,
  isLocalSource,
  modulesOf,
} from "./code/configuration.ts";

/** What each moving address stands for in this run. The addresses have no credentials in them. */
export type Revisions = Readonly<Record<string, string>>;

/** A call whose module is at hand. */
export interface FoundCall extends Call {
  /** The module's folder once it is installed, from the root module. */
  readonly dir?: string;
  readonly download?: Fetched;
}

export interface Resolution {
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
/** The tool fetches an address of these hosts as a cloud's object, with the stack's identity. */
const WEB_SOURCE = /^https?:\/\/(?![^/]*\.(amazonaws|googleapis)\.com\/)/;

/** Whether any module of some code is not in the repository, or may not be. */
export function mayCallRemote(code: Configuration): boolean {
  return modulesOf(code).some((module) =>
    [...blocksOf(module, "module").keys()].some((name) => !isLocalSource(module.calls.get(name)?.source ?? "")),
  );
}

/**
 * Finds the remote modules that code calls, at any depth. Each address is looked up once for a run, and `init` is
 * handed those very downloads, so that what runs is what the run's digests say.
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
      const own = await this.sources().fetchCalled(address, env).catch(asFailure);
      if (!(own instanceof Failure)) return own;
      // The tool knows more ways to log in, and more forms of address. With git itself it would fare no better.
      const worthAsking = module !== undefined || (isGit && own.diagnostics[0]?.code === "invalid-source");
      const found = worthAsking
        ? await (await import("./tool-download.ts")).downloadWithTool(call, { program, env, cacheDir: this.cacheDir })
        : undefined;
      // What can't move needs no look-up, and an archive is named for its version as a rule.
      if (found || isPinned(address) || (module === undefined && !isGit)) return found;
      throw own;
    });
  }
}

/** Where the tool keeps the download of a call, from the root module. */
export function installedAt({ key }: Call): string {
  return join(".terraform/modules", key);
}

function asFailure(thrown: unknown): Failure {
  if (thrown instanceof Failure) return thrown;
  throw thrown;
}
