import { basename, join, relative, resolve } from "node:path";
import { error, Failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { cached } from "../../core/once.ts";
import { textOf } from "../../core/values.ts";
import { hclParser } from "../../host/hcl.ts";
import type { Driver, DriverHost, Module, ModuleInterface, StackSketch } from "../adapter.ts";
import { blocksOf, CodeReader, type Configuration } from "./code/configuration.ts";
import { Evaluator } from "./code/evaluate.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { inheritedInputs } from "./code/variables.ts";
import { FileFinder } from "./files.ts";
import { Initialiser } from "./initialise.ts";
import { Programs } from "./program.ts";
import { mayCallRemote, RemoteModules } from "./remote-modules.ts";
import { pushCommand, refuseUnsavedState } from "./rescue.ts";
import { TofuSession } from "./session.ts";
import type { Settings } from "./settings.ts";
import { StateReader } from "./snapshot.ts";
import { lockHolder, mend, moveState, unlock } from "./state.ts";
import { SignsOfState } from "./state-elsewhere.ts";
import { type Shared, WorkFolder } from "./work-folder.ts";

/** What `init` makes, and state that the tool could not save elsewhere. */
const TOOL_FILES = /^(\.terraform|\.terraform\.lock\.hcl|\.terraform\.tfstate\.lock\.info|errored\.tfstate)$/;

export function createDriver(host: DriverHost): Driver {
  const programs = new Programs(host);
  const states = new StateReader(programs, host);
  const reader = new CodeReader();
  const remote = new RemoteModules(reader, () => host.sources(), join(host.cacheDir, "modules"));
  const shared: Shared = { host, reader, initialiser: new Initialiser(host.cacheDir, remote) };

  let finder = new FileFinder(reader, host.projectRoot);
  const interfaces = new Map<readonly Configuration[], Promise<ModuleInterface>>();
  const signs = new SignsOfState(host.projectRoot);

  async function codeOf(module: Module, stack: StackSketch): Promise<Configuration> {
    // Asking the program would cost a process, and it need not be installed where only `status` runs.
    const flavour = basename(textOf(stack.settings.binary) ?? "").includes("terraform") ? "terraform" : "tofu";
    return reader.read({ ...module, flavour, given: await finder.given(module, stack) });
  }

  return {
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
      const binary = textOf(stack.settings.binary) ?? "tofu";
      const path = binary.includes("/") ? resolve(host.projectRoot, binary) : binary;
      return (await remote.resolve(await codeOf(module, stack), path, await stack.env())).revisions;
    },
    async stateElsewhere(module, stack, place) {
      const code = await codeOf(module, stack);
      const variables = await reader.variableFiles.valuesFor(module, code.origin.given);
      return signs.find({ module, stack, place, values: new Evaluator(code, code.dir, variables) });
    },
    async declaresMostOf(module, stack, state) {
      const [{ named }, blocks] = await Promise.all([codeOf(module, stack), states.blocks(state)]);
      return blocks.filter((block) => named.has(block)).length > blocks.length / 2;
    },
    toolFiles: TOOL_FILES,
    locate: async ({ project, id, locator, store }) => {
      const key = textOf(locator.state_key) ?? `${project}/${id}/terraform.tfstate`;
      return { uri: store.uri(key), details: { key } };
    },
    readState: (access) => states.snapshot(access),
    unpushed: (access, rescued) => states.unpushed(access, rescued),
    pushable: (access, rescued) => states.pushable(access, rescued),
    lockHolder,
    unlock,
    mend,
    moveState,
    version: (settings, runner) => programs.version(textOf(settings.binary), runner),
    async prepare(job) {
      const settings = toPlain(job.settings) as Settings;
      await refuseUnsavedState(job, pushCommand(settings.binary));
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
