import { realpathSync, writeFileSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { stringifyJson } from "../../core/json.ts";
import { hasSecret, hasUnknown, mapEntries, reveal, Secret, type Value, type ValueMap } from "../../core/values.ts";
import { contains, readIfThere, statOf } from "../../host/files.ts";
import type { Finished } from "../../host/runner.ts";
import type { DriverHost, Job } from "../adapter.ts";
import { copyModule } from "../work-copy.ts";
import type { BackendBlock } from "./backend.ts";
import { recordBackend } from "./backend-record.ts";
import { CODE_FILE, type CodeReader, type Configuration, isJson, modulesOf } from "./code/configuration.ts";
import { readsOf } from "./code/reads.ts";
import { escapeTemplate } from "./code/syntax.ts";
import { typedFor } from "./code/variables.ts";
import { withEncryption } from "./encryption.ts";
import {
  DATA_DIR,
  type Initialiser,
  installedModules,
  LOCK_FILE,
  NEEDS_INIT,
  recordModule,
  type Staged,
} from "./initialise.ts";
import { type Places, toolErrors } from "./messages.ts";
import { PREVIEW_DIR, PREVIEW_MODULE, type Rewrite } from "./preview.ts";
import type { Program } from "./program.ts";
import { rememberFolder } from "./rescue.ts";
import { SecretOutputs } from "./secret-outputs.ts";
import type { Settings } from "./settings.ts";

/** Sorts after the module's own override and variable files, and so wins. */
const OURS = "zzzz_stackctl";

/** What the stacks of a run share. */
export interface Shared {
  readonly host: DriverHost;
  readonly reader: CodeReader;
  readonly initialiser: Initialiser;
}

export interface Layout {
  /** Without one, the tool is left with no state at all. */
  readonly backend?: BackendBlock;
  readonly rewrite?: Rewrite;
  /** Has the tool find the variables by itself, for commands whose arguments are not ours. */
  readonly autoVariables?: boolean;
}

/** Lays out a stack's private copy of its module. */
export class WorkFolder {
  /** The inputs that the module declares, split by whether any leaf is unknown. */
  readonly known: ValueMap;
  readonly unknown: ValueMap;

  private constructor(
    private readonly shared: Shared,
    private readonly job: Job,
    private readonly settings: Settings,
    private readonly program: Program,
    readonly code: Configuration,
    private readonly secretOutputs: SecretOutputs,
  ) {
    const inputs = declaredInputs(job, code);
    this.known = Object.fromEntries(inputs.filter(([, value]) => !hasUnknown(value)));
    this.unknown = Object.fromEntries(inputs.filter(([, value]) => hasUnknown(value)));
  }

  static async open(shared: Shared, job: Job, settings: Settings, program: Program): Promise<WorkFolder> {
    const code = await shared.reader.read({ ...job.module, flavour: program.flavour });
    if (code.files.length === 0) {
      // With our override file alone, the tool would plan to delete everything.
      throw failure(
        "empty-module",
        `${relative(shared.host.projectRoot, job.module.dir)} has no code for ${program.flavour}`,
        {
          hint: "check the stack's source and tool",
          at: job.positionOf(["source"]),
        },
      );
    }
    const secret = declaredInputs(job, code).flatMap(([name, value]) => (hasSecret(value) ? [name] : []));
    return new WorkFolder(shared, job, settings, program, code, await SecretOutputs.find(code, secret, job.workDir));
  }

  /** Where the user keeps the lock file, whether or not there is one. */
  get lockFile(): string {
    const { lock_file } = this.settings;
    return lock_file === undefined
      ? join(this.job.module.dir, LOCK_FILE)
      : resolve(this.shared.host.projectRoot, lock_file);
  }

  async stage({ backend, rewrite, autoVariables }: Layout): Promise<Staged> {
    const { job, code } = this;
    // The key is left alone where there is no state to read or write: it may be out of reach, or not made yet.
    const hasState = backend !== undefined && (job.backendReady || job.state.exists);
    const program = await withEncryption(this.program, hasState ? this.settings.encryption : undefined, job);
    const values = mapEntries(this.known, (value, name) => {
      const variable = code.named.get(`variable.${name}`);
      return variable ? typedFor(variable, reveal(value)) : value;
    });
    const inputs = {
      path: join(job.privateDir, "inputs.tfvars.json"),
      text: oneInputALine({ ...values, ...rewrite?.values }),
    };
    writeFileSync(inputs.path, inputs.text, { mode: 0o600 });
    const userFiles = await this.#varFiles();
    const varFiles = [...userFiles, inputs];

    const generated: Record<string, Value> = {
      ...job.module.generated,
      [`${OURS}_override.tf.json`]: this.#override(backend, rewrite),
    };
    for (const [name, text] of Object.entries(rewrite?.root ?? {})) {
      generated[name] = hasSecret(job.module.generated[name] ?? null) ? new Secret(text) : text;
    }
    for (const [index, { path, text }] of autoVariables ? varFiles.entries() : []) {
      generated[`${OURS}_${String(index).padStart(3, "0")}.auto.tfvars${isJson(path) ? ".json" : ""}`] = new Secret(
        text,
      );
    }
    const dir = await this.#copy(generated);

    const plain = Object.entries(this.known).filter(([, value]) => !hasSecret(value));
    const args = varFiles.map(({ path }) => `-var-file=${path}`);
    const staged: Staged = {
      program,
      dir,
      code,
      lock: readIfThere(this.lockFile) ?? readIfThere(join(job.module.dir, LOCK_FILE)),
      variables: {
        args,
        forLoading: program.flavour === "tofu" ? args : [],
        text: stringifyJson([Object.fromEntries(plain), userFiles.map(({ text }) => text)]),
      },
      places: this.#places(dir, Object.keys(values)),
    };
    await this.shared.initialiser.ensure(staged);
    if (rewrite !== undefined) await addPreviewModule(dir, rewrite);
    recordBackend(dir, backend);
    return staged;
  }

  /** Runs a command that changes nothing, and again after mending what it complains of, where that is ours to mend. */
  async attempt(
    layout: Layout,
    command: (staged: Staged) => Promise<Finished>,
  ): Promise<{ readonly staged: Staged; readonly result: Finished }> {
    let staged = await this.stage(layout);
    let initialised = false;
    for (;;) {
      const result = await command(staged);
      const errors = result.exitCode === 1 ? toolErrors(result.tail) : [];
      if (!initialised && errors.some(({ summary }) => NEEDS_INIT.test(summary))) {
        await this.shared.initialiser.run(staged, [layout.backend ? "-lock=false" : "-backend=false"]);
        initialised = true;
      } else if (await this.secretOutputs.learn(errors)) staged = await this.stage(layout);
      else return { staged, result };
    }
  }

  /** The code with the modules that `init` fetched or chose. */
  async installedCode({ dir }: Staged): Promise<Configuration> {
    const installed = installedModules(dir);
    return this.shared.reader.read({ dir, generated: {}, flavour: this.program.flavour, installed });
  }

  async #copy(generated: ValueMap): Promise<string> {
    const { job, code } = this;
    const called = [...new Set(modulesOf(code).map(({ dir }) => dir))];
    const dir = await copyModule({ ...job.module, generated }, job.workDir, {
      copy: called.filter((folder) => statOf(folder)?.isDirectory()),
      reach: readsOf(code).map(({ path }) => path),
      // Files that resources wrote stay, as they would in the module's own folder. Nothing that steers the tool does.
      keepMade: (name) => !CODE_FILE.test(name) && !/\.tfvars(\.json)?$/.test(name),
      privateDir: job.privateDir,
    });
    rememberFolder(job, relative(job.workDir, dir));
    return realpathSync.native(dir);
  }

  #override(backend: BackendBlock | undefined, rewrite: Rewrite | undefined): string {
    const sensitive = (names: Iterable<string>): object | undefined => {
      const entries = [...names].map((name) => [name, { sensitive: true }]);
      return entries.length > 0 ? Object.fromEntries(entries) : undefined;
    };
    const inputs = Object.entries(rewrite === undefined ? { ...this.known, ...this.unknown } : this.known);
    const override = {
      terraform: backend && { backend: { [backend.type]: backend.config } },
      variable: sensitive(inputs.flatMap(([name, value]) => (hasSecret(value) ? [name] : []))),
      output: sensitive(this.secretOutputs.names),
    };
    // A backend's strings are templates to OpenTofu, and plain text to Terraform.
    const text = JSON.stringify(override, null, 2);
    return this.program.flavour === "tofu" ? escapeTemplate(text) : text;
  }

  #varFiles(): Promise<{ readonly path: string; readonly text: string }[]> {
    const files = (this.settings.var_files ?? []).map(async (name) => {
      const path = resolve(this.shared.host.projectRoot, name);
      if (statOf(path)?.isFile()) return { path, text: new TextDecoder().decode(await readFile(path)) };
      throw failure("missing-file", `the variable file ${name} does not exist`, {
        hint: "paths are relative to the project's root",
        at: this.job.positionOf(["tofu", "var_files"]),
      });
    });
    return Promise.all(files);
  }

  #places(dir: string, inputs: readonly string[]): Places {
    const { job } = this;
    const { projectRoot } = this.shared.host;
    return {
      id: job.id,
      file: (path) => {
        const full = resolve(dir, path);
        const ours = [job.privateDir, join(dir, DATA_DIR)].some((folder) => contains(folder, full));
        if (ours || path.startsWith(OURS) || path.startsWith(PREVIEW_MODULE)) return undefined;
        return Object.hasOwn(job.module.generated, path)
          ? undefined
          : relative(projectRoot, resolve(job.module.dir, path));
      },
      input: ({ flat }) => {
        const line = /inputs\.tfvars\.json(?: line |:)(\d+)/.exec(flat)?.[1];
        const name =
          /^Invalid value for (?:input )?variable.*?\bvar\.([\w-]+)/.exec(flat)?.[1] ?? inputs[Number(line) - 2];
        return name !== undefined && Object.hasOwn(job.inputs, name) ? job.positionOf(["inputs", name]) : undefined;
      },
    };
  }
}

/** `describe` takes a variable that either tool would see, so one may be undeclared for this tool. */
function declaredInputs(job: Job, code: Configuration): [string, Value][] {
  return Object.entries(job.inputs).filter(([name]) => code.named.has(`variable.${name}`));
}

/** The tool quotes the line of a bad value, and so must find no other input on it. */
function oneInputALine(values: ValueMap): string {
  const lines = Object.entries(values).map(([name, value]) => `${JSON.stringify(name)}: ${stringifyJson(value)}`);
  return `{\n${lines.join(",\n")}\n}\n`;
}

async function addPreviewModule(dir: string, { child }: Rewrite): Promise<void> {
  const folder = join(dir, PREVIEW_DIR);
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  await Promise.all(Object.entries(child).map(([name, text]) => writeFile(join(folder, name), text)));
  await recordModule(dir, PREVIEW_MODULE, PREVIEW_DIR);
}
