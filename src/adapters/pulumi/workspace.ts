import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { once } from "../../core/once.ts";
import type { ValueMap } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Job, WorkCopy } from "../adapter.ts";
import { Archives } from "./archives.ts";
import { backendInFolder } from "./backend.ts";
import { type Checkpoint, emptyCheckpoint, type Properties, SECRET } from "./checkpoint.ts";
import { type Place, pulumiEnv } from "./cli.ts";
import { configInputs, stackConfig } from "./config.ts";
import type { ResourceState, Step } from "./events.ts";
import { canOpen, type Keys } from "./keys.ts";
import { storedOutputs } from "./outputs.ts";
import { type PulumiProject, readProject, readPulumiFile } from "./project.ts";
import { pipenvEnv, pythonEnv } from "./python-environment.ts";
import { withoutSecrets } from "./seal.ts";
import { SecretGuard } from "./secret-guard.ts";
import { chooseEncryption, type Encryption } from "./secrets-provider.ts";
import { programFolder } from "./source-files.ts";
import type { StackConfig } from "./stack-file.ts";
import { StoredStack } from "./stored-stack.ts";

/** All that Pulumi needs to run one stack: a copy of the program, its config, and a backend. */
export class Workspace {
  readonly dir: string;
  readonly project: PulumiProject;
  readonly config: StackConfig;
  #formerName?: string;

  constructor(
    private readonly job: Job,
    readonly stack: StoredStack,
    private readonly copy: WorkCopy,
    private readonly keys: Keys,
    private readonly host: DriverHost,
  ) {
    this.dir = copy.dir;
    this.project = readProject(copy.dir);
    const inputs = configInputs(job, this.project);
    const merged = join(job.privateDir, "pulumi-config.json");
    this.config = { project: this.project, stack: stack.name.stack, merged, inputs };
    host.addSecret([...inputs.values()]);
  }

  /** The state as this job found it. */
  readonly #checkpoint = once(() => this.stack.read());

  /** Chooses the secrets provider and writes the config, on first use: `validate` needs neither. */
  readonly encryption = once(async (): Promise<Encryption> => {
    const stackFile = readPulumiFile(this.project.stackFile(this.stack.name.stack)) ?? {};
    const checkpoint = await this.#checkpoint();
    const encryption = await chooseEncryption(this.job, stackFile, checkpoint?.provider, this.keys);
    const config = await stackConfig(this.project, stackFile, this.config.inputs, encryption);
    await writeFile(this.config.merged, config, { mode: 0o600 });
    return encryption;
  });

  readonly secrets = once(async (): Promise<SecretGuard> => {
    const inputs = [...this.config.inputs.values()];
    return SecretGuard.open(this.stack, await this.#checkpoint(), inputs, await this.encryption(), this.host);
  });

  /** Reads the applied outputs, and has their secrets masked before Pulumi can print one in a diff. */
  async outputs(checkpoint: Checkpoint | undefined): Promise<ValueMap> {
    if (checkpoint === undefined) return {};
    const { paths, formerName } = await this.stack.record();
    this.#formerName = formerName;
    const outputs = await storedOutputs(checkpoint, paths, (await this.encryption()).key);
    this.host.addSecret(outputs);
    return outputs;
  }

  async placeOn({ backend }: StoredStack): Promise<Place> {
    const { passphrase } = await this.encryption();
    const env = await pulumiEnv(this.job, this.host.cacheDir, backend, passphrase);
    return { cwd: this.dir, env: { ...env, ...(await this.#pythonEnv()) } };
  }

  /** Lets `use` run commands that may write to the real backend. */
  async writing<T>(
    checkpoint: Checkpoint | undefined,
    reads: "sealed" | "unsealed",
    use: (place: Place) => Promise<T>,
  ): Promise<T> {
    const terms = { checkpoint, reads, privateDir: this.job.privateDir };
    return (await this.secrets()).writing(await this.placeOn(this.stack), terms, use);
  }

  /** A throwaway backend for what must write nothing to the real one, with a copy of the stack, or else an empty one. */
  async standIn(checkpoint: Checkpoint | undefined): Promise<StoredStack> {
    const standIn = await this.#emptyFolder();
    const secrets = await this.secrets();
    await standIn.write(checkpoint ? await secrets.unseal(checkpoint) : await this.emptyStack());
    return standIn;
  }

  /** A place with no stack, key or config. */
  async barePlace(): Promise<Place> {
    return { cwd: this.dir, env: await pulumiEnv(this.job, this.host.cacheDir, (await this.#emptyFolder()).backend) };
  }

  async #emptyFolder(): Promise<StoredStack> {
    const dir = join(this.job.privateDir, "pulumi-backend");
    await rm(dir, { recursive: true, force: true });
    await mkdir(dir, { mode: 0o700 });
    return new StoredStack(backendInFolder(dir, this.job.store.identity), this.stack.name, this.stack.uri);
  }

  async emptyStack(): Promise<string> {
    return emptyCheckpoint(this.stack.name, (await this.encryption()).provider);
  }

  /** Known once the outputs have been read. */
  get formerName(): string | undefined {
    return this.#formerName;
  }

  archivesIn(steps: readonly Step[], hidden: readonly ResourceState[] = []): Archives {
    const shown = steps.flatMap(({ op, new: state }) => (op !== "refresh" && state) || []);
    return new Archives([...shown, ...hidden], programFolder(this.project), this.copy, this.job);
  }

  /** The resources of these steps whose inputs hold secrets, decrypted. Events hide a secret, archive or not. */
  async hiddenIn(steps: readonly Step[], checkpoint: Checkpoint | undefined): Promise<ResourceState[]> {
    const { provider, resources = [] } = checkpoint ?? {};
    const ran = new Set(steps.flatMap(({ op, urn }) => (op === "refresh" ? [] : urn)));
    const hidden = resources.filter(({ urn, inputs }) => ran.has(urn) && JSON.stringify(inputs ?? {}).includes(SECRET));
    if (hidden.length === 0 || provider === undefined || !canOpen(provider)) return [];
    const key = await (await this.encryption()).key(provider);
    return hidden.map(({ urn, inputs }) => ({ urn, inputs: withoutSecrets(inputs, key) as Properties }));
  }

  /** What a command needs to find the Python environment that it finds in the user's own folder. */
  envFor(command: readonly string[]): Env {
    const usesPipenv = command[0] === "pipenv" || this.job.env.PULUMI_PYTHON_CMD !== undefined;
    return usesPipenv && this.#isLocal ? pipenvEnv(this.#ownFolder, this.job.env) : {};
  }

  /**
   * Where to install packages so that they arrive as under bare Pulumi. Some point back to the folder that they were
   * installed from. Undefined where the copy must serve: for a download, or for generated files.
   */
  async installPlace(): Promise<Place | undefined> {
    const { job, host } = this;
    if (!this.#isLocal || Object.keys(job.module.generated).length > 0) return undefined;
    return { cwd: job.module.dir, env: await pulumiEnv(job, host.cacheDir, (await this.#emptyFolder()).backend) };
  }

  get #isLocal(): boolean {
    return contains(this.job.module.tree, this.host.projectRoot);
  }

  get #ownFolder(): string {
    return this.copy.original(programFolder(this.project));
  }

  readonly #pythonEnv = once(async (): Promise<Env> => {
    if (!this.#isLocal) return {};
    const folders = { copy: programFolder(this.project), own: this.#ownFolder };
    return { ...this.envFor([]), ...(await pythonEnv(this.project, folders, this.job)) };
  });
}
