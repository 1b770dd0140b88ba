import { randomUUID } from "node:crypto";
import { mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Cancelled, failure } from "../../core/diagnostics.ts";
import { once } from "../../core/once.ts";
import type { Env, Finished, Runner } from "../../host/runner.ts";
import { textAt } from "../value-at.ts";
import type { PulumiBackend } from "./backend.ts";
import { type Checkpoint, parseCheckpoint, parseStored, SERVICE, type SecretsProvider } from "./checkpoint.ts";
import { readPulumiFile } from "./project.ts";
import { providerFields } from "./secrets-provider.ts";
import type { StackRecord, StoredStack } from "./stored-stack.ts";

export type PulumiStack = StoredStack | CliStack;

/** What Pulumi's CLI needs to reach a backend. `env` has its address, the login and the passphrase. */
export interface Cli {
  readonly env: Env;
  readonly privateDir: string;
  readonly runner: Runner;
}

/** A stack in a backend that only Pulumi's CLI reaches, such as Pulumi Cloud. */
export class CliStack {
  readonly name: StoredStack["name"];
  /** For messages. */
  readonly uri: string;

  /**
   * @param selector What `--stack` takes.
   * @param keeper Holds the stack's record, which such a backend has no place for.
   */
  constructor(
    readonly backend: Pick<PulumiBackend, "env">,
    readonly selector: string,
    private readonly keeper: StoredStack,
    private readonly openCli: () => Promise<Cli>,
  ) {
    this.name = keeper.name;
    this.uri = keeper.uri;
  }

  /** A project with the right name and no program. The CLI writes the stack's file there, and not in the user's. */
  readonly #place = once(async (): Promise<Cli & { readonly cwd: string }> => {
    const cli = await this.openCli();
    await mkdir(cli.privateDir, { recursive: true, mode: 0o700 });
    const cwd = await mkdtemp(join(cli.privateDir, "pulumi-project-"));
    await writeFile(join(cwd, "Pulumi.yaml"), JSON.stringify({ name: this.name.project, runtime: "nodejs" }));
    return { ...cli, cwd };
  });

  async read(): Promise<Checkpoint | undefined> {
    const result = await this.#run(["stack", "export"]);
    return result.exitCode !== 0 && /no stack named '.*' found/.test(result.tail) ? undefined : this.#parse(result);
  }

  /** The state with its secrets in plain text, still marked. */
  async readDecrypted(): Promise<Checkpoint> {
    return this.#parse(await this.#run(["stack", "export", "--show-secrets"]));
  }

  #parse(result: Finished): Checkpoint {
    const { version, deployment } = JSON.parse(this.#outputOf(result));
    const text = JSON.stringify({ version, checkpoint: { latest: deployment ?? undefined } });
    return parseCheckpoint(Buffer.from(text), this.uri);
  }

  /** Creates the stack if need be, and imports a checkpoint's text into it. */
  async write(text: string): Promise<void> {
    if ((await this.read()) === undefined) {
      // Outside Pulumi Cloud, a new stack asks for a passphrase. The import then gives it its real provider.
      const { PULUMI_CONFIG_PASSPHRASE = randomUUID() } = (await this.#place()).env;
      this.#outputOf(await this.#run(["stack", "init", "--no-select"], { env: { PULUMI_CONFIG_PASSPHRASE } }));
    }
    const { version, checkpoint } = parseStored<{ version: number; checkpoint: { latest?: object } }>(text);
    const { provider } = parseCheckpoint(Buffer.from(text), this.uri);
    // The service gives a new stack its key.
    if (provider?.type === SERVICE && provider.state === undefined) return;
    const input = JSON.stringify({ version, deployment: checkpoint.latest });
    this.#outputOf(await this.#run(["stack", "import"], { input }));
  }

  /** Encrypts a config value. Pulumi Cloud never hands out a stack's key, so the CLI has to do it. */
  async encrypt(text: string, provider: SecretsProvider): Promise<string> {
    const file = join((await this.#place()).cwd, `${randomUUID()}.yaml`);
    await writeFile(file, JSON.stringify(providerFields(provider)), { mode: 0o600 });
    // The CLI takes one newline off its input.
    const args = ["config", "set", "--secret", `--config-file=${file}`, "stackctl:value"];
    this.#outputOf(await this.#run(args, { input: `${text}\n` }));
    const secure = textAt(readPulumiFile(file), "config", "stackctl:value", "secure");
    if (secure === "") throw failure("tool-failed", `pulumi config set encrypted nothing for ${this.uri}`);
    return secure;
  }

  record(): Promise<StackRecord> {
    return this.keeper.record();
  }

  setRecord(record: StackRecord): Promise<void> {
    return this.keeper.setRecord(record);
  }

  async #run(args: readonly string[], more: { readonly env?: Env; readonly input?: string } = {}): Promise<Finished> {
    const { cwd, env, runner } = await this.#place();
    const options = { cwd, env: { ...env, ...more.env }, input: more.input, capture: true };
    const result = await runner.run("pulumi", [...args, `--stack=${this.selector}`, "--non-interactive"], options);
    if (result.exitCode !== 0 && runner.signal.aborted) throw new Cancelled();
    return result;
  }

  #outputOf({ exitCode, stdout, tail }: Finished): string {
    if (exitCode === 0) return stdout;
    throw failure("backend-unreachable", `pulumi can't use the state at ${this.uri}\n${tail.trim()}`, {
      hint: "check pulumi.backend, the stack's passphrase or key, and `pulumi login` or PULUMI_ACCESS_TOKEN",
    });
  }
}
