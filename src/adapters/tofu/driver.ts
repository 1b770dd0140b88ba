import { basename, join, relative } from "node:path";
import { error, Failure, failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { cached } from "../../core/once.ts";
import { textOf } from "../../core/values.ts";
import { hclParser } from "../../host/hcl.ts";
import { backendOf } from "../../state/registry.ts";
import type {
  Driver,
  DriverHost,
  Job,
  Module,
  ModuleInterface,
  Session,
  SourceDriver,
  StateDriver,
  UnresolvedStack,
} from "../contract/index.ts";
import { locationIn } from "../own-state.ts";
import { blocksOf, type Configuration } from "./code/configuration.ts";
import { Evaluator } from "./code/evaluate.ts";
import { CodeReader } from "./code/reader.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { inheritedInputs } from "./code/variables.ts";
import { FileFinder } from "./files.ts";
import { Initialiser } from "./initialise.ts";
import { Programs, programPath } from "./program.ts";
import { mayCallRemote, RemoteModules } from "./remote-modules.ts";
import { refuseUnsavedState } from "./rescue.ts";
import { TofuSession } from "./session.ts";
import type { Settings } from "./spec.ts";
import { lockHolder, moveState, repair, unlock } from "./state.ts";
import { OtherStateFinder } from "./state-elsewhere.ts";
import { StateReader } from "./state-reader.ts";
import { type RunCaches, WorkFolder } from "./work-folder.ts";

/** What `init` makes, and state that the tool could not save elsewhere. */
const TOOL_FILES = /^(\.terraform|\.terraform\.lock\.hcl|\.terraform\.tfstate\.lock\.info|errored\.tfstate)$/;

export function createDriver(host: DriverHost): Driver {
  const programs = new Programs(host);
  const reader = new CodeReader();
  const states = new StateReader(programs, reader, host);
  const remote = new RemoteModules(reader, () => host.sources(), join(host.cacheDir, "modules"));
  const shared: RunCaches = { host, reader, initialiser: new Initialiser(host.cacheDir, remote) };

  let finder = new FileFinder(reader, host.projectRoot);
  const interfaces = new Map<readonly Configuration[], Promise<ModuleInterface>>();
  const signs = new OtherStateFinder(host.projectRoot);

  async function codeOf(module: Module, stack: UnresolvedStack): Promise<Configuration> {
    // This goes by the name. Asking the program would cost a process, and `status` must work without it.
    const flavour = basename(textOf(stack.settings.binary) ?? "").includes("terraform") ? "terraform" : "tofu";
    return reader.read({ ...module, flavour, given: await finder.given(module, stack) });
  }

  const source: SourceDriver = {
    async describe(module) {
      const readings = await finder.readings(module);
      return cached(interfaces, readings, () => describe(module, readings, host.projectRoot));
    },
    files: (module, stack) => finder.files(module, stack),
    filesChanged() {
      finder = new FileFinder(reader, host.projectRoot);
    },
    async revisions(module, stack) {
      if (!(await finder.readings(module)).some(mayCallRemote)) return {};
      const path = programPath(textOf(stack.settings.binary), host.projectRoot);
      return (await remote.resolve(await codeOf(module, stack), path, await stack.env())).revisions;
    },
  };

  const state: StateDriver = {
    async locate({ project, id, locator, store }) {
      const { stateFile, refuseKey } = backendOf(store.config).tofu;
      const key = textOf(locator.state_key) ?? `${project}/${id}/${stateFile}`;
      const refusal = refuseKey?.(key);
      if (refusal) throw failure("invalid-state-key", `${id} can't keep its state at "${key}"`, { hint: refusal });
      return locationIn(store, key);
    },
    read: (access) => states.read(access),
    async elsewhere(module, stack, place) {
      const code = await codeOf(module, stack);
      const variables = await reader.variableFiles.valuesFor(module, code.origin.given);
      return signs.find({ module, stack, place, values: new Evaluator(code, code.dir, variables) });
    },
    async declaresMostOf(module, stack, access) {
      const [{ named }, blocks] = await Promise.all([codeOf(module, stack), states.blocks(access)]);
      return blocks.filter((block) => named.has(block)).length > blocks.length / 2;
    },
    unpushed: (access, rescued) => states.unpushed(access, rescued),
    pushable: (access, rescued) => states.pushable(access, rescued),
    lockHolder,
    unlock,
    repair,
    move: moveState,
  };

  async function prepare(job: Job): Promise<Session> {
    const settings = toPlain(job.stack.settings) as Settings;
    await refuseUnsavedState(job, settings.binary);
    const program = await programs.open(settings, job.work);
    return new TofuSession(shared, job, settings, await WorkFolder.open(shared, job, settings, program));
  }

  return { source, state, run: { prepare, toolFiles: TOOL_FILES } };
}

async function describe(
  module: Module,
  readings: readonly Configuration[],
  projectRoot: string,
): Promise<ModuleInterface> {
  // A folder with no code gets a clearer error when its stack runs.
  if (readings.every(({ files }) => files.length === 0)) return {};
  // We can't tell what a broken file declares, and "no such variable" would mislead the user.
  const broken = new Map(
    readings.flatMap(({ files }) => files.flatMap(({ name, error: at }) => (at ? [[name, at] as const] : []))),
  );
  if (broken.size > 0) {
    const problems = [...broken].map(([name, { line, column }]) => {
      const file = relative(projectRoot, join(module.dir, name));
      if (Object.hasOwn(module.generated, name)) {
        return error("module-syntax", `the generated file ${name} has a syntax error at or after its line ${line}`);
      }
      const at = { file, line, column };
      return error("module-syntax", `${file} has a syntax error at or after line ${line}`, { at });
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
