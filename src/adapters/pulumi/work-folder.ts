import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { once } from "../../core/once.ts";
import type { ValueMap } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { CommandPlace, DriverHost, Job, WorkCopy } from "../contract/index.ts";
import { Archives } from "./archives.ts";
import { backendAt } from "./backend.ts";
import { type Checkpoint, emptyCheckpoint, type Properties, SECRET } from "./checkpoint.ts";
import { encrypt } from "./cipher.ts";
import type { Program } from "./clear-secrets.ts";
import { pulumiEnv } from "./cli.ts";
import { CliStack, type PulumiStack } from "./cli-stack.ts";
import { configInputs, type StackConfig, stackConfig } from "./config.ts";
import type { ResourceState, ResourceStep } from "./events.ts";
import { canOpen, type Keys } from "./keys.ts";
import { appliedOutputs } from "./outputs.ts";
import { type PulumiProject, readProject, readPulumiFile } from "./project.ts";
import { pipenvEnv, pythonEnv } from "./python-environment.ts";
import { type RelayRequest, throughRelay } from "./relay/start.ts";
import { withoutSecrets } from "./seal.ts";
import { SecretGuard } from "./secret-guard.ts";
import { withCredentialsMarked } from "./secret-texts.ts";
import { chooseEncryption, type Encryption } from "./secrets-provider.ts";
import { programFolder } from "./source-files.ts";
import { StoredStack } from "./stored-stack.ts";

/** All that Pulumi needs to run one stack: a copy of the program, its config, and a backend. */
export class WorkFolder {
  readonly dir: string;
  readonly project: PulumiProject;
  readonly config: StackConfig;

  constructor(
    private readonly job: Job,
    readonly stack: PulumiStack,
    private readonly copy: WorkCopy,
    private readonly keys: Keys,
    private readonly host: DriverHost,
  ) {
    this.dir = copy.dir;
    this.project = readProject(copy.dir);
    const inputs = configInputs(job.stack, this.project);
    const merged = join(job.work.privateDir, "pulumi-config.json");
    host.addSecret([...inputs.values()]);
    // Nothing seals such a stack's writes, so Pulumi itself has to encrypt its config.
    const marked = stack instanceof CliStack ? withCredentialsMarked(inputs, host.env) : inputs;
    this.config = { project: this.project, stack: stack.name.stack, merged, inputs: marked };
  }

  get program(): Program {
    return { stack: this.job.stack, project: this.project.name, dir: this.dir, inputs: this.config.inputs };
  }

  /** The state as this job found it. */
  readonly #checkpoint = once(() => this.stack.read());

  /**
   * The stack, if Pulumi is to run on a backend that only it reaches. A job that may write creates a missing one before
   * its plan, because the stack's key and the stacks that it refers to are only there.
   */
  readonly cliStack = once(async (): Promise<CliStack | undefined> => {
    const { stack, job } = this;
    return stack instanceof CliStack && (job.state.access === "write" || (await this.#checkpoint()))
      ? stack
      : undefined;
  });

  /** Chooses the secrets provider and writes the config, on first use: `validate` needs neither. */
  readonly encryption = once(async (): Promise<Encryption> => {
    const stackFile = readPulumiFile(this.project.stackFile(this.stack.name.stack)) ?? {};
    const [checkpoint, cliStack] = [await this.#checkpoint(), await this.cliStack()];
    const encryption = await chooseEncryption(this.job, stackFile, checkpoint?.provider, this.keys, !cliStack);
    const { provider } = encryption;
    if (checkpoint === undefined) await cliStack?.write(emptyCheckpoint(this.stack.name, provider));
    const encryptText = async (text: string): Promise<string> =>
      cliStack && !encryption.standsIn ? cliStack.encrypt(text, provider) : encrypt(await encryption.key(), text);
    const config = await stackConfig(this.project, stackFile, this.config.inputs, provider, encryptText);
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
    const outputs = await appliedOutputs(this.stack, checkpoint, (await this.encryption()).key);
    this.host.addSecret(outputs);
    return outputs;
  }

  async placeOn({ backend }: PulumiStack): Promise<CommandPlace> {
    const { passphrase } = await this.encryption();
    const env = await pulumiEnv({ ...this.job.work, ...this.job.state }, this.host, backend, passphrase);
    return { cwd: this.dir, env: { ...env, ...(await this.#pythonEnv()) } };
  }

  /** Lets `use` run commands that may write to the real backend. */
  async writing<T>(
    checkpoint: Checkpoint | undefined,
    reads: RelayRequest["reads"],
    use: (place: CommandPlace) => Promise<T>,
  ): Promise<T> {
    const [place, sealing] = [await this.placeOn(this.stack), await (await this.secrets()).neededFor(checkpoint)];
    return sealing ? throughRelay(place, { ...sealing, reads }, this.job.work.privateDir, use) : use(place);
  }

  /** A throwaway backend, for commands that must not write to the real one. It has a copy of the stack. */
  async standIn(checkpoint: Checkpoint | undefined): Promise<StoredStack> {
    const standIn = await this.#emptyFolder();
    const secrets = await this.secrets();
    await standIn.write(checkpoint ? await secrets.unseal(checkpoint) : await this.emptyStack());
    return standIn;
  }

  /** A place with no stack, key or config. */
  async barePlace(): Promise<CommandPlace> {
    return {
      cwd: this.dir,
      env: await pulumiEnv({ ...this.job.work, ...this.job.state }, this.host, (await this.#emptyFolder()).backend),
    };
  }

  async #emptyFolder(): Promise<StoredStack> {
    const dir = join(this.job.work.privateDir, "pulumi-backend");
    await rm(dir, { recursive: true, force: true });
    await mkdir(dir, { mode: 0o700 });
    return new StoredStack(
      backendAt(pathToFileURL(dir).href, this.job.state.store.identities, this.host),
      this.stack.name,
      this.stack.uri,
    );
  }

  async emptyStack(): Promise<string> {
    return emptyCheckpoint(this.stack.name, (await this.encryption()).provider);
  }

  archivesIn(steps: readonly ResourceStep[], hidden: readonly ResourceState[] = []): Archives {
    const shown = steps.flatMap(({ op, new: state }) => (op !== "refresh" && state) || []);
    return new Archives([...shown, ...hidden], programFolder(this.project), this.copy);
  }

  /** Decrypts the secret inputs of these steps' resources. An archive may be among them, and events hide it. */
  async hiddenIn(steps: readonly ResourceStep[], checkpoint: Checkpoint | undefined): Promise<ResourceState[]> {
    const { provider, resources = [] } = checkpoint ?? {};
    const ran = new Set(steps.flatMap(({ op, urn }) => (op === "refresh" ? [] : urn)));
    const hidden = resources.filter(({ urn, inputs }) => ran.has(urn) && JSON.stringify(inputs ?? {}).includes(SECRET));
    if (hidden.length === 0 || provider === undefined || !canOpen(provider)) return [];
    const key = await (await this.encryption()).key(provider);
    return hidden.map(({ urn, inputs }) => ({ urn, inputs: withoutSecrets(inputs, key) as Properties }));
  }

  /** What a command needs to find the Python environment that it finds in the user's own folder. */
  envFor(command: readonly string[]): Env {
    const usesPipenv = command[0] === "pipenv" || this.job.work.env.PULUMI_PYTHON_CMD !== undefined;
    return usesPipenv && this.#isLocal ? pipenvEnv(this.#ownFolder, this.job.work.env) : {};
  }

  /**
   * Packages are installed in the user's own folder, because some point back to where they were installed from.
   * Undefined for a remote source or generated files, which exist only in the copy.
   */
  async installPlace(): Promise<CommandPlace | undefined> {
    const { dir, generated } = this.job.stack.module;
    if (!this.#isLocal || Object.keys(generated).length > 0) return undefined;
    return { ...(await this.barePlace()), cwd: dir };
  }

  get #isLocal(): boolean {
    return contains(this.job.stack.module.tree, this.host.projectRoot);
  }

  get #ownFolder(): string {
    return this.copy.original(programFolder(this.project));
  }

  readonly #pythonEnv = once(async (): Promise<Env> => {
    if (!this.#isLocal) return {};
    const folders = { copy: programFolder(this.project), own: this.#ownFolder };
    return { ...this.envFor([]), ...(await pythonEnv(this.project, folders, this.job.work)) };
  });
}
