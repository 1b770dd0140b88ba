import { mkdir, realpath, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { once } from "../../core/once.ts";
import type { Value, ValueMap } from "../../core/values.ts";
import { contains, statOf } from "../../host/files.ts";
import type { DriverHost, Job } from "../adapter.ts";
import { copyModule } from "../work-copy.ts";
import { backendInFolder } from "./backend.ts";
import { type Checkpoint, emptyCheckpoint } from "./checkpoint.ts";
import { type Place, pulumiEnv } from "./cli.ts";
import { configInputs, stackConfig } from "./config.ts";
import type { Keys } from "./keys.ts";
import { storedOutputs } from "./outputs.ts";
import { type PulumiProject, readProject, readPulumiFile } from "./project.ts";
import { SecretGuard } from "./secret-guard.ts";
import { chooseEncryption, type Encryption } from "./secrets-provider.ts";
import { nearestFolder } from "./source-files.ts";
import { StoredStack } from "./stored-stack.ts";

/** What `pulumi install` makes, which is worth keeping between runs. */
const INSTALLED = ["node_modules", "venv", ".venv"];

/** All that Pulumi needs to run one stack: a copy of the program, its config, and a backend. */
export class Workspace {
  /** With the inputs, and so private. */
  readonly configFile: string;
  readonly #inputs: ReadonlyMap<string, Value>;

  static async prepare(job: Job, stack: StoredStack, keys: Keys, host: DriverHost): Promise<Workspace> {
    // `exec` puts a file in the folder of stack files, so that must be a copy too.
    const { configDir } = readProject(job.module.dir);
    const copy = statOf(configDir) ? [configDir] : [];
    const dir = await copyModule(job.module, job.workDir, { privateDir: job.privateDir, keep: INSTALLED, copy });
    return new Workspace(job, stack, dir, readProject(dir), keys, host);
  }

  private constructor(
    private readonly job: Job,
    readonly stack: StoredStack,
    readonly dir: string,
    readonly project: PulumiProject,
    private readonly keys: Keys,
    private readonly host: DriverHost,
  ) {
    this.configFile = join(job.privateDir, "pulumi-config.json");
    this.#inputs = configInputs(job, project);
    host.addSecret([...this.#inputs.values()]);
  }

  /** The state as this job found it. */
  readonly #checkpoint = once(() => this.stack.read());

  /** Chooses the secrets provider and writes the config, on first use: `validate` needs neither. */
  readonly encryption = once(async (): Promise<Encryption> => {
    const stackFile = readPulumiFile(this.project.stackFile(this.stack.name.stack)) ?? {};
    const checkpoint = await this.#checkpoint();
    const encryption = await chooseEncryption(this.job, stackFile, checkpoint?.provider, this.keys);
    const config = await stackConfig(this.project, stackFile, this.#inputs, encryption);
    await writeFile(this.configFile, config, { mode: 0o600 });
    return encryption;
  });

  readonly secrets = once(async (): Promise<SecretGuard> => {
    const inputs = [...this.#inputs.values()];
    return SecretGuard.open(this.stack, await this.#checkpoint(), inputs, await this.encryption(), this.host);
  });

  /** Reads the applied outputs, and has their secrets masked before Pulumi can print one in a diff. */
  async outputs(checkpoint: Checkpoint | undefined): Promise<ValueMap> {
    if (checkpoint === undefined) return {};
    const outputs = await storedOutputs(checkpoint, await this.stack.exposed(), (await this.encryption()).key);
    this.host.addSecret(outputs);
    return outputs;
  }

  async placeOn({ backend }: StoredStack): Promise<Place> {
    const { passphrase } = await this.encryption();
    return { cwd: this.dir, env: await pulumiEnv(this.job, this.host.cacheDir, backend, passphrase) };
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

  /** Puts the config where Pulumi looks when it is given no `--config-file`. */
  async linkConfig(): Promise<void> {
    await this.encryption();
    const file = this.project.stackFile(this.stack.name.stack);
    if (!contains(await realpath(this.job.workDir), await realpath(nearestFolder(dirname(file))))) {
      throw failure("pulumi-bad-file", "stackConfigDir in Pulumi.yaml leads out of the stack's work copy", {
        hint: "make it a relative path to a folder that exists",
      });
    }
    await mkdir(dirname(file), { recursive: true });
    await rm(file, { force: true });
    await symlink(this.configFile, file);
  }
}
