import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Adapter, Driver, Module, ModuleInterface, StackSketch } from "../adapters/adapter.ts";
import type { Dependency, Environment, Outline, StackDefinition, StackView } from "../config/model.ts";
import { Failure, failure } from "../core/diagnostics.ts";
import { once } from "../core/once.ts";
import {
  hasUnknown,
  isList,
  isMap,
  mapEntries,
  reveal,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
} from "../core/values.ts";
import type { Env } from "../host/runner.ts";
import { isRemote } from "../host/sources/index.ts";
import { answerFrom } from "./outputs.ts";
import { FilesOfStack } from "./stack-files.ts";
import { StackState } from "./stack-state.ts";
import type { Workspace } from "./workspace.ts";

/** What the files say of one stack, as far as that needs no output of another. */
export class Stack {
  readonly id: string;
  readonly name: string;
  readonly environment: Environment;
  #outline?: Promise<Outline>;
  #dependencies?: Promise<readonly Dependency[]>;
  #folder?: Promise<Omit<Module, "generated">>;
  #declared?: Promise<ModuleInterface>;
  #state?: StackState;
  #files?: FilesOfStack;

  constructor(
    readonly workspace: Workspace,
    readonly definition: StackDefinition,
  ) {
    this.id = definition.id;
    this.name = definition.name;
    this.environment = definition.environment;
  }

  /** Its settings with every output unknown. */
  readonly blind: () => StackView = once(() => this.definition.view(answerFrom(async () => new Unknown())));

  get state(): StackState {
    this.#state ??= new StackState(this);
    return this.#state;
  }

  get files(): FilesOfStack {
    this.#files ??= new FilesOfStack(this);
    return this.#files;
  }

  outline(): Promise<Outline> {
    this.#outline ??= this.definition.outline();
    return this.#outline;
  }

  dependencies(): Promise<readonly Dependency[]> {
    this.#dependencies ??= this.definition.dependencies((input) => this.accepts(input));
    return this.#dependencies;
  }

  async adapter(): Promise<Adapter> {
    return this.workspace.adapter((await this.outline()).tool);
  }

  async driver(): Promise<Driver> {
    return this.workspace.driver((await this.outline()).tool);
  }

  /** Costs a download for a remote source. */
  folder(): Promise<Omit<Module, "generated">> {
    this.#folder ??= this.#findFolder();
    return this.#folder;
  }

  /** With those generated files that need no output. */
  async module(): Promise<Module> {
    return { ...(await this.folder()), generated: knownEntries(await this.blind().setting("generate")) };
  }

  declared(): Promise<ModuleInterface> {
    this.#declared ??= this.module().then(async (module) => (await this.driver()).describe(module));
    return this.#declared;
  }

  async accepts(input: string): Promise<boolean> {
    return (await this.declared()).inputs?.has(input) ?? true;
  }

  /** The block under its tool's name, with every output unknown. */
  async toolSettings(): Promise<ValueMap> {
    const block = await this.blind().setting((await this.outline()).tool);
    return isMap(block) ? block : {};
  }

  async sketch(): Promise<StackSketch> {
    return { id: this.id, settings: await this.toolSettings(), inputs: this.#earlyInputs, env: this.#earlyEnv };
  }

  /** The commits and versions that the moving references in its code stand for in this run. */
  readonly revisions = once(async (): Promise<Readonly<Record<string, string>>> => {
    return (await (await this.driver()).revisions?.(await this.module(), await this.sketch())) ?? {};
  });

  readonly #earlyEnv = once(async (): Promise<Env> => {
    const envVars = knownEntries(await this.blind().setting("env_vars"));
    return { ...this.workspace.options.env, ...mapEntries(envVars, textOf) };
  });

  readonly #earlyInputs = once(async (): Promise<ValueMap> => {
    const { inputs, inherited } = await this.declared();
    const own = await this.definition.earlyInputs(inputs && new Set(inputs.keys()));
    return { ...inherited?.(await this.#earlyEnv()), ...own };
  });

  /** The globs of `reads`. */
  async reads(): Promise<string[]> {
    const globs = reveal((await this.blind().setting("reads")) ?? null);
    return isList(globs) ? globs.flatMap((glob) => textOf(glob) ?? []) : [];
  }

  async #findFolder(): Promise<Omit<Module, "generated">> {
    const { source } = await this.outline();
    const at = this.definition.positionOf(["source"]);
    if (isRemote(source)) {
      return this.workspace
        .sources()
        .fetch(source)
        .catch((thrown: unknown) => {
          throw thrown instanceof Failure ? new Failure(thrown.diagnostics.map((one) => ({ at, ...one }))) : thrown;
        });
    }
    const dir = resolve(this.workspace.options.root, source);
    if (statSync(dir, { throwIfNoEntry: false })?.isDirectory()) return { dir, tree: this.workspace.tree() };
    throw failure("missing-source", `the source "${source}" is not a folder`, {
      at,
      hint: "paths are relative to the folder of stackctl.yaml",
    });
  }
}

/** The entries of a map that have no unknown leaf. */
export function knownEntries(map: Value | undefined): ValueMap {
  return isMap(map) ? Object.fromEntries(Object.entries(map).filter(([, value]) => !hasUnknown(value))) : {};
}
