import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type {
  Adapter,
  Job,
  JobState,
  Module,
  ResolvedStack,
  StateAccess,
  UnresolvedStack,
  Workplace,
} from "../../src/adapters/contract/index.ts";
import { versionOf } from "../../src/adapters/programs.ts";
import { connectClouds } from "../../src/clouds/identities.ts";
import type { BackendConfig } from "../../src/core/backend.ts";
import { fromPlain } from "../../src/core/json.ts";
import { Masker } from "../../src/core/masker.ts";
import { once } from "../../src/core/once.ts";
import type { LogSpan } from "../../src/core/results.ts";
import { field, hasSecret, type ValueMap } from "../../src/core/values.ts";
import { DataDir } from "../../src/host/data-dir.ts";
import { Git } from "../../src/host/git.ts";
import { ProcessRunner } from "../../src/host/process-runner.ts";
import type { Env } from "../../src/host/runner.ts";
import { createSources } from "../../src/host/sources/index.ts";
import { Checkout } from "../../src/snapshot/checkout.ts";
import { StackCopy } from "../../src/snapshot/work-copy.ts";
import { inFolder, openStore } from "../../src/state/registry.ts";
import { labEnv, tempDir, writeFiles } from "./lab.ts";

interface StackOptions
  extends Partial<Omit<ResolvedStack, "inputs" | "settings"> & JobState & Workplace & Pick<Job, "args">> {
  /** Relative to the project's root. */
  source?: string;
  /** Plain data, which may hold `Secret`, `Unknown` and `Numeral`. So are `settings` and `generated`. */
  inputs?: object;
  settings?: object;
  generated?: object;
}

/** A project folder with an adapter loaded in it, and no engine: real processes, a real store. */
export async function adapterRig(
  adapter: Adapter,
  files: Record<string, string>,
  { env = labEnv(), backend, schemaCache = true }: { env?: Env; backend?: BackendConfig; schemaCache?: boolean } = {},
) {
  const root = await tempDir();
  await writeFiles(root, files);
  const checkout = new Checkout({ root, data: new DataDir(root), git: new Git(root, env) });
  const masker = new Masker();
  const cacheDir = join(root, ".stackctl/cache", adapter.name);
  const driver = await adapter.load({
    projectRoot: root,
    cacheDir,
    schemaCache,
    env,
    sources: once(() => createSources({ cacheDir: join(root, ".stackctl/sources"), env })),
    addSecret: (value) => masker.add(value),
    conceal: (value) => masker.restoreMarks(value),
    isMasked: (value) => hasSecret(masker.conceal(value)),
    addReplaced: (before, after) => masker.addReplaced(before, after),
  });
  const identities = connectClouds(env)({ aws: { region: "us-east-1" } }, "write");
  const store = openStore(backend ?? inFolder(join(root, "stackctl.state")), identities, env);
  /** Every program that was started, as `[program, ...args]`. */
  const commands: string[][] = [];
  /** The subcommands that ran through the relay for providers. */
  const relayed: string[] = [];
  /** What was shown live. */
  const lines: string[] = [];
  let interrupt = new AbortController();

  function workplace(name: string) {
    const workDir = join(root, ".stackctl/work", name);
    const privateDir = join(root, ".stackctl/private", name);
    rmSync(privateDir, { recursive: true, force: true });
    for (const dir of [workDir, privateDir]) mkdirSync(dir, { recursive: true, mode: 0o700 });
    const runner = new ProcessRunner({
      logFile: join(root, ".stackctl/logs", `${randomUUID()}.log`),
      masker,
      interrupt: interrupt.signal,
      kill: new AbortController().signal,
      onLine: (line) => lines.push(line),
    });
    const run = runner.run.bind(runner);
    runner.run = (program, args, options) => {
      commands.push([program, ...args]);
      if (options.env.TF_REATTACH_PROVIDERS) relayed.push(args[0]);
      return run(program, args, options);
    };
    return { workDir, privateDir, env, runner };
  }

  async function access({ id = "dev/app", source = "module", settings = {} }: StackOptions = {}): Promise<StateAccess> {
    const block = fromPlain(settings) as ValueMap;
    const locator = Object.fromEntries(Object.entries(block).filter(([key]) => adapter.locating.includes(key)));
    const module = { dir: join(root, source), tree: root, generated: {} };
    const stack = {
      ...{ project: "shop", id, locator, store, moduleDir: async () => module.dir },
      setting: async (key: string) => field(block, key),
      code: { module: async () => module, env: async () => ({}), inputs: async () => ({}) },
      positionOf: () => ({ file: "live/stacks.yaml", line: 1, column: 1 }),
    };
    return {
      id,
      store,
      location: await driver.state.locate(stack),
      setting: stack.setting,
      mayLock: true,
      workplace: async () => workplace(`${id.replaceAll("/", ".")}~state`),
    };
  }

  /** A copy as the engine makes it. Nothing is delivered from it. */
  async function copyOf(module: Module, place: { workDir: string; privateDir: string }, stack: UnresolvedStack) {
    driver.source.filesChanged?.();
    const files = await driver.source.files(module, stack);
    const needs = {
      ...{ dir: module.dir, tree: module.tree, projectTree: root, counted: [...files.source, ...files.settings] },
      ...{
        folders: files.folders ?? [],
        named: files.named ?? [],
        written: files.written ?? [],
        texts: [],
        mayBeSecret: [],
      },
    };
    await checkout.freeze(async (keep) => keep(needs));
    const { plan } = await checkout.view(needs, { id: stack.id, source: module.dir, dependencies: new Set() });
    return new StackCopy(plan!, { ...place, generated: module.generated, toolFiles: driver.run.toolFiles });
  }

  /** A `write` job for `dev/app` in the folder `module`, unless told otherwise. Reads the state afresh. */
  async function job(options: StackOptions = {}): Promise<Job> {
    const { id = "dev/app", source = "module", inputs = {}, settings = {}, generated = {}, ...rest } = options;
    const place = await access(options);
    masker.add(fromPlain([inputs, settings, generated]));
    const folders = workplace(id.replaceAll("/", "."));
    const module = { dir: join(root, source), tree: root, generated: fromPlain(generated) as ValueMap };
    const flat = {
      ...folders,
      project: "shop",
      id,
      module,
      settings: fromPlain(settings) as ValueMap,
      inputs: fromPlain(inputs) as ValueMap,
      args: [],
      access: "write" as const,
      store,
      backendReady: true,
      location: place.location,
      contents: await driver.state.read(place),
      pendingDependencies: [],
      receiptMatches: async () => false,
      positionOf: () => ({ file: "live/stacks.yaml", line: 1, column: 1 }),
      rescueFile: join(root, "stackctl.state/_rescue", `${id}.state`),
      ...rest,
    };
    const copy = once(() => copyOf(flat.module, folders, sketch(settings, inputs, id, env)));
    return { stack: flat, state: flat, work: flat, args: flat.args, copy };
  }

  return {
    root,
    driver,
    store,
    masker,
    commands,
    relayed,
    lines,
    access,
    job,
    version: async (settings: ValueMap = {}) =>
      versionOf(adapter, settings, workplace("version").runner, { cwd: root, env }),
    session: async (options?: StackOptions) => driver.run.prepare(await job(options)),
    state: async (options?: StackOptions) => driver.state.read(await access(options)),
    /** Interrupts the jobs made so far. Later ones run as usual. */
    interrupt() {
      interrupt.abort();
      interrupt = new AbortController();
    },
  };
}

/** What `Driver.files` is told of a stack. */
export function sketch(settings: object = {}, inputs: object = {}, id = "dev/app", env: Env = labEnv()) {
  return {
    id,
    env: async () => env,
    settings: fromPlain(settings) as ValueMap,
    inputs: async () => fromPlain(inputs) as ValueMap,
  };
}

export function spanText(spans: readonly LogSpan[]): string {
  return spans.map(({ file, start, end }) => readFileSync(file).toString("utf8", start, end)).join("");
}
