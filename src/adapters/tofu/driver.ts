import { realpath } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { error, Failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { kept } from "../../core/once.ts";
import { isList, textOf, type ValueMap } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import { hclParser } from "../../host/hcl.ts";
import type { Driver, DriverHost, Module, ModuleInterface } from "../adapter.ts";
import { blocksOf, CODE_FILE, CodeReader, type Configuration, modulesOf } from "./code/configuration.ts";
import { filesRead, readsOf } from "./code/reads.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { inheritedInputs } from "./code/variables.ts";
import { Initialiser } from "./initialise.ts";
import { Programs } from "./program.ts";
import { refuseUnsavedState } from "./rescue.ts";
import { TofuSession } from "./session.ts";
import type { Settings } from "./settings.ts";
import { PUSH, StateReader } from "./snapshot.ts";
import { lockHolder, mend, moveState, unlock } from "./state.ts";
import { type Shared, WorkFolder } from "./work-folder.ts";

export function createDriver(host: DriverHost): Driver {
  const programs = new Programs(host);
  const states = new StateReader(programs, host);
  const shared: Shared = { host, reader: new CodeReader(), initialiser: new Initialiser(host.cacheDir) };

  /** Answers once for all the stacks that run the same code. No tool is chosen yet, so it is read as each would. */
  function perModule<T>(
    answer: (module: Module, readings: readonly Configuration[]) => Promise<T>,
  ): (module: Module) => Promise<T> {
    const answers = new Map<string, Promise<T>>();
    return (module) => {
      const code = Object.entries(module.generated).filter(([name]) => CODE_FILE.test(name));
      return kept(answers, JSON.stringify([module.dir, code.map(([name, text]) => [name, textOf(text)])]), async () => {
        const readings = (["terraform", "tofu"] as const).map((flavour) => shared.reader.read({ ...module, flavour }));
        return answer(module, await Promise.all(readings));
      });
    };
  }
  const sourceOf = perModule(sourceFiles);

  return {
    describe: perModule((module, readings) => describe(module, readings, host.projectRoot)),
    files: async (module, { settings }) => ({
      source: await sourceOf(module),
      settings: namedFiles(settings).map((name) => resolve(host.projectRoot, name)),
    }),
    locate: async ({ project, id, locator, store }) => {
      const key = textOf(locator.state_key) ?? `${project}/${id}/terraform.tfstate`;
      return { uri: store.uri(key), details: { key } };
    },
    readState: (access) => states.snapshot(access),
    unpushed: (access, rescued) => states.unpushed(access, rescued),
    lockHolder,
    unlock,
    mend,
    moveState,
    version: (settings, runner) => programs.version(textOf(settings.binary), runner),
    async prepare(job) {
      const settings = toPlain(job.settings) as Settings;
      await refuseUnsavedState(job, [settings.binary ?? "tofu", ...PUSH]);
      const program = await programs.open(settings, job);
      return new TofuSession(shared, job, settings, await WorkFolder.open(shared, job, settings, program));
    },
  };
}

async function describe(
  module: Module,
  readings: readonly Configuration[],
  projectRoot: string,
): Promise<ModuleInterface> {
  // A folder with no code is refused, in better words, when its stack runs.
  if (readings.every(({ files }) => files.length === 0)) return {};
  // What such a file declares can't be told, and "no such variable" would send the user the wrong way.
  const broken = new Map(
    readings.flatMap(({ files }) => files.flatMap(({ name, error: at }) => (at ? [[name, at] as const] : []))),
  );
  if (broken.size > 0) {
    const problems = [...broken].map(([name, { line, column }]) => {
      const file = relative(projectRoot, join(module.dir, name));
      if (Object.hasOwn(module.generated, name)) {
        return error("module-syntax", `the generated file ${name} has a syntax error at or after its line ${line}`);
      }
      return error("module-syntax", `${file} has a syntax error at or after line ${line}`, {
        at: { file, line, column },
      });
    });
    throw new Failure(problems);
  }
  const variables = new Map(readings.flatMap((code) => [...blocksOf(code, "variable")]));
  const parse = await hclParser();
  return {
    inputs: new Map(
      [...variables].map(([name, { body }]) => [name, { sensitive: isTrue(attribute(body, "sensitive")) }]),
    ),
    outputs: new Set(readings.flatMap((code) => [...blocksOf(code, "output").keys()])),
    inherited: (env) => inheritedInputs(variables, env, parse),
  };
}

async function sourceFiles(module: Module, readings: readonly Configuration[]): Promise<string[]> {
  const folders = new Set(readings.flatMap(modulesOf).map(({ dir }) => dir));
  const outside = readings
    .flatMap(readsOf)
    .filter(({ path }) => ![...folders].some((folder) => contains(folder, path)));
  const whole = new Set([...folders, ...outside.flatMap(({ path, matches }) => (matches ? [] : [path]))]);
  const reads = [...[...whole].map((path) => ({ path })), ...outside.filter(({ matches }) => matches)];
  const files = new Set((await Promise.all(reads.map(filesRead))).flat());
  // The code is read with symlinks resolved, and the caller knows the tree by its own path.
  const tree = await realpath(module.tree);
  return [...files].map((file) => (contains(tree, file) ? join(module.tree, relative(tree, file)) : file)).sort();
}

function namedFiles({ var_files, lock_file }: ValueMap): string[] {
  return [...(isList(var_files) ? var_files : []), lock_file].flatMap((name) => textOf(name) ?? []);
}
