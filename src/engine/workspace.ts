import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Adapter, Driver } from "../adapters/adapter.ts";
import { ADAPTERS } from "../adapters/registry.ts";
import { loadProject } from "../config/load.ts";
import type { Environment, Project } from "../config/model.ts";
import { failure, suggest } from "../core/diagnostics.ts";
import { Masker } from "../core/masker.ts";
import { cached, once } from "../core/once.ts";
import type { Request } from "../core/requests.ts";
import { field, Unknown, type Value } from "../core/values.ts";
import { DataDir } from "../host/data-dir.ts";
import { Git, repositoryRoot } from "../host/git.ts";
import type { RunnerOptions } from "../host/process-runner.ts";
import type { Env, Runner } from "../host/runner.ts";
import { createSources } from "../host/sources/index.ts";
import { Checkout } from "../snapshot/checkout.ts";
import type { FileVersion } from "../snapshot/file-store.ts";
import { Backends } from "./backends.ts";
import { FormerBackends } from "./former-backends.ts";
import { Stack } from "./stack.ts";

export interface Signals {
  /** Start nothing new, and let the tools save their state. */
  readonly interrupt: AbortSignal;
  readonly kill: AbortSignal;
}

export interface WorkspaceOptions {
  /** The folder of `stackctl.yaml`. */
  readonly root: string;
  /** Selectors match only under it. */
  readonly cwd: string;
  readonly env: Env;
  readonly signals: Signals;
  /** `read` acts as `plan_role`. `offline` needs no credentials: a secret from a store is unknown. */
  readonly access: "offline" | "read" | "write";
}

/** A project, and all that one command shares between its stacks. Everything in it is made on first use. */
export class Workspace {
  readonly masker: Masker;
  readonly data: DataDir;
  readonly git: Git;
  readonly checkout: Checkout;
  readonly backends: Backends;
  readonly formerBackends = new FormerBackends(this);
  readonly sources = once(() => createSources({ cacheDir: this.data.path("sources"), env: this.options.env }));
  /** The top of the tree that local modules may read. */
  readonly tree = once(() => repositoryRoot(this.options.root) ?? this.options.root);
  readonly head = once(() => this.git.head());
  /** What expressions have read so far, by the paths that they gave. */
  readonly filesRead = new Set<string>();
  #project!: Project;
  #generation = 0;
  readonly #loaded: Driver[] = [];
  readonly #stacks = new Map<string, Stack>();
  readonly #drivers = new Map<string, Promise<Driver>>();
  readonly #answers = new Map<string, Promise<Value>>();

  private constructor(readonly options: WorkspaceOptions) {
    this.masker = new Masker(options.env);
    this.data = new DataDir(options.root);
    this.git = new Git(options.root, options.env);
    this.checkout = new Checkout({ root: options.root, data: this.data, git: this.git });
    this.backends = new Backends(options.env, options.access === "write" ? "write" : "read");
  }

  static async open(options: WorkspaceOptions): Promise<Workspace> {
    const workspace = new Workspace(options);
    workspace.#project = await loadProject({
      root: options.root,
      tools: ADAPTERS,
      fulfil: (request) => workspace.#answerOnce(request),
      onSecret: (secret) => workspace.masker.add(secret),
    });
    return workspace;
  }

  /** Another copy of the project, such as that of an earlier commit. It needs no credentials. */
  at(root: string): Promise<Workspace> {
    return Workspace.open({ ...this.options, root, cwd: root, access: "offline" });
  }

  /** Synchronous, so that it can run as the process exits. */
  close(): void {
    this.data.close();
    this.checkout.repository.close();
  }

  get project(): Project {
    return this.#project;
  }

  /** Enabled or not. */
  stack(id: string): Stack {
    return cached(this.#stacks, id, () => {
      const definition = this.project.stacks.get(id);
      if (definition) return new Stack(this, definition);
      throw failure("unknown-stack", `there is no stack "${id}"`, { hint: suggest(id, this.project.stacks.keys()) });
    });
  }

  environment(name: string): Environment {
    const { environments } = this.project;
    const environment = environments.get(name);
    if (environment) return environment;
    throw failure("unknown-environment", `there is no environment "${name}"`, {
      hint: suggest(name, environments.keys()),
    });
  }

  adapter(tool: string): Adapter {
    const adapter = ADAPTERS.find(({ name }) => name === tool);
    if (adapter) return adapter;
    throw failure("unknown-tool", `this stackctl has no tool "${tool}"`, { hint: "upgrade stackctl" });
  }

  driver(tool: string): Promise<Driver> {
    return cached(this.#drivers, tool, async () => {
      const driver = await this.adapter(tool).load({
        projectRoot: this.options.root,
        cacheDir: this.data.path("cache", tool),
        env: this.options.env,
        sources: this.sources,
        addSecret: (secret) => this.masker.add(secret),
        conceal: (value) => this.masker.restoreMarks(value),
        addReplaced: (before, after) => this.masker.addReplaced(before, after),
      });
      this.#loaded.push(driver);
      return driver;
    });
  }

  /** Runs processes into the log of that name. */
  async runner(log: string, options: Partial<RunnerOptions> = {}): Promise<Runner> {
    const { ProcessRunner } = await import("../host/process-runner.ts");
    const { masker } = this;
    return new ProcessRunner({ logFile: this.data.logFile(log), masker, ...this.options.signals, ...options });
  }

  /** Has the drivers read modules anew, if the run has changed files since they did. */
  catchUpWithFiles(): void {
    if (this.#generation === this.checkout.generation) return;
    this.#generation = this.checkout.generation;
    for (const driver of this.#loaded) driver.filesChanged?.();
  }

  /** A file is read again once the run has written it. */
  async #answerOnce(request: Request): Promise<Value> {
    const readsFile = request.kind === "file" || request.kind === "sops";
    const path = readsFile && resolve(this.options.root, request.kind === "file" ? request.path : request.name);
    const version = path ? await this.checkout.file(path) : undefined;
    return cached(this.#answers, JSON.stringify([request, version?.signature]), () => this.#answer(request, version));
  }

  async #answer(request: Request, version: FileVersion | undefined): Promise<Value> {
    const { root, env, access } = this.options;
    switch (request.kind) {
      case "output":
        throw new TypeError("outputs are answered by a stack's view");
      case "getenv":
        return field(env, request.name) ?? null;
      case "file":
        this.filesRead.add(request.path);
        return readText(request.path, version?.stored());
      default: {
        if (access === "offline" && !request.required) return new Unknown([], true);
        const { readSecret } = await import("../host/secrets.ts");
        const identity = await this.backends.identity(this.environment(request.environment));
        const file =
          request.kind === "sops" ? await this.checkout.copyIfChanged(resolve(root, request.name)) : undefined;
        return readSecret({ ...request, name: file ?? request.name }, { root, env, identity });
      }
    }
  }
}

async function readText(path: string, stored: string | undefined): Promise<string> {
  try {
    if (stored === undefined) throw new Error("there is no such file");
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(stored));
  } catch (thrown) {
    throw failure("unreadable-file", `cannot read ${path}: ${(thrown as Error).message.split(",")[0]}`, {
      hint: "name a UTF-8 text file, by its path from the project's root",
    });
  }
}
