import { join, resolve } from "node:path";
import { onAbort } from "../../../core/abort.ts";
import type { Env, Finished } from "../../../host/runner.ts";
import { cliConfiguration } from "../../../host/sources/cli-configuration.ts";
import type { PreparedModule } from "../initialise.ts";
import { DATA_DIR } from "../module-records.ts";
import type { LockedProvider } from "../packages.ts";
import { installedProvider, wordsInCode } from "./installed.ts";
import { ProviderProcess } from "./provider-process.ts";
import { SchemaCache } from "./schema-cache.ts";
import { type Provider, Sockets } from "./sockets.ts";
import { canSeeTool, REATTACH } from "./tool-process.ts";

/** What a stack's run of the tool depends on. */
export interface Needs {
  readonly providers: readonly LockedProvider[];
  /** The folders of all its modules. */
  readonly modules: readonly string[];
  readonly typesInState: readonly string[];
}

export type Command = (prepared: PreparedModule) => Promise<Finished>;

/** How a command went through the relay. */
export type Outcome = { readonly result: Finished } | { readonly failure: string };

/**
 * Spares the tool most of its start-up with a large provider. By itself it hashes the provider and decodes the schema
 * of every type, in each command. Through the relay it gets only the types in use, from a cache.
 */
export class Relay {
  readonly #cache: SchemaCache;

  constructor(cacheDir: string) {
    this.#cache = new SchemaCache(join(cacheDir, "schemas"));
  }

  /** Undefined, with nothing run, if no provider of the stack would gain. */
  async run(prepared: PreparedModule, needs: Needs, command: Command): Promise<Outcome | undefined> {
    if (managesProviders(prepared.program.env) || !canSeeTool(prepared.program)) return undefined;
    const sockets = new Sockets();
    const prepare = async (): Promise<PreparedModule | undefined> => {
      const providers = await this.#gaining(prepared, needs.providers, sockets);
      if (providers.length === 0) return undefined;
      return sockets.serve(prepared, providers, new Set([...wordsInCode(needs.modules), ...needs.typesInState]));
    };
    try {
      const relayed = await prepare().catch((cause: unknown) => sockets.fail(cause));
      const result = relayed ? await command(relayed) : undefined;
      return sockets.failure === undefined ? result && { result } : { failure: sockets.failure };
    } finally {
      await sockets.close();
    }
  }

  async #gaining({ dir, program }: PreparedModule, locked: Needs["providers"], sockets: Sockets): Promise<Provider[]> {
    const { env, runner } = program;
    const found = locked.map(async (provider): Promise<Provider[]> => {
      const installed = await installedProvider(resolve(dir, env.TF_DATA_DIR ?? DATA_DIR), provider);
      if (installed === undefined) return [];
      const { executable, checksum } = installed;
      const schema = await this.#cache.get(checksum, async (use) => {
        runner.signal.throwIfAborted();
        const running = new ProviderProcess(executable, { cwd: dir, env }, sockets.dir());
        const stopListening = onAbort(runner.signal, () => running.kill());
        return use(running).finally(() => {
          stopListening();
          return running.stop();
        });
      });
      return schema ? [{ address: provider.address, executable, schema }] : [];
    });
    return (await Promise.all(found)).flat();
  }
}

/** Whether the user runs providers in a way of their own, or wants their logs. The relay would override either. */
function managesProviders(env: Env): boolean {
  const isSet = ([name, value]: [string, string | undefined]): boolean =>
    Boolean(value) && (name === REATTACH || /^TF_LOG(_PROVIDER|_SDK|$)/.test(name));
  return Object.entries(env).some(isSet) || cliConfiguration(env).includes("dev_overrides");
}
