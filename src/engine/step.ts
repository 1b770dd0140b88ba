import { join } from "node:path";
import type { Findings, Job, Session, Workplace } from "../adapters/adapter.ts";
import { onAbort } from "../core/abort.ts";
import { type Diagnostic, failure } from "../core/diagnostics.ts";
import type { RunEvent } from "../core/events.ts";
import { once } from "../core/once.ts";
import type { ValueMap } from "../core/values.ts";
import type { Claim } from "../host/data-dir.ts";
import type { Runner } from "../host/runner.ts";
import { receiptMatches } from "./digests.ts";
import { JobCopy } from "./job-copy.ts";
import { asEnv, type Resolved } from "./resolve.ts";
import type { Stack } from "./stack.ts";

/** With these in `env_vars`, the tool would run as someone whom STS was never asked about. */
const IDENTITY_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONFIG_FILE"];

export type JobTerms = Pick<Job, "access" | "args" | "backendReady" | "pendingDependencies">;

/** One stack's turn in one phase: its folders, its log, its clock and what it has found so far. */
export class Step {
  readonly startedAt = Date.now();
  /** When its work was really done, if that was before its turn. */
  ahead?: { readonly startedAt: number; readonly durationMs: number };
  readonly warnings: Diagnostic[] = [];
  readonly notes: string[] = [];
  /** Kept here so that a stack that fails after its plan still shows it. */
  findings?: Findings;
  logFile?: string;
  /** The limit that it ran into, in milliseconds. */
  timedOut?: number;
  #claim?: Claim;
  #copy?: JobCopy;
  #place?: Promise<Workplace>;
  readonly #interrupt = new AbortController();
  readonly #stopListening: () => void;

  constructor(
    readonly stack: Stack,
    private readonly emit: (event: RunEvent) => void,
  ) {
    stack.files.refresh();
    const { interrupt } = stack.workspace.options.signals;
    if (interrupt.aborted) this.#interrupt.abort();
    this.#stopListening = onAbort(interrupt, () => this.#interrupt.abort());
  }

  /** Aborted by an interrupt or the stack's timeout. */
  get signal(): AbortSignal {
    return this.#interrupt.signal;
  }

  readonly runner: () => Promise<Runner> = once(() => {
    const { id, workspace } = this.stack;
    this.logFile = workspace.data.logFile(id);
    return workspace.runner(id, {
      interrupt: this.signal,
      onLine: (line) => this.emit({ type: "stack-output", id, line }),
      onActivity: (activity) => this.emit({ type: "stack-activity", id, activity }),
      onSpawn: (pid) => this.#claim?.share(pid),
    });
  });

  /** Interrupts the work, as gently as Ctrl-C, once it has taken that long. */
  async within<T>(timeoutMs: number | undefined, work: () => Promise<T>): Promise<T> {
    if (timeoutMs === undefined) return work();
    const timer = setTimeout(
      () => {
        this.timedOut = timeoutMs;
        this.#interrupt.abort();
      },
      Math.min(timeoutMs, 2 ** 31 - 1),
    );
    return work().finally(() => clearTimeout(timer));
  }

  /** The stack's folders, and the environment that its tool and hooks run in. */
  async workplace(envVars: ValueMap): Promise<Workplace> {
    await this.#checkIdentity(envVars);
    this.#place ??= this.#openWorkplace();
    const place = await this.#place;
    return { ...place, env: { ...place.env, ...asEnv(envVars) } };
  }

  /** The copy of the latest job. */
  get copy(): JobCopy | undefined {
    return this.#copy;
  }

  async prepare(resolved: Resolved, terms: JobTerms): Promise<Session> {
    const { stack } = this;
    const job = await this.job(resolved, terms);
    const session = await (await stack.driver()).prepare({
      ...job,
      state: await stack.state.snapshot(),
      receiptMatches: once(() => receiptMatches(stack, resolved)),
    });
    return (this.#copy as JobCopy).delivering(session, [resolved.inputs, resolved.settings.envVars], this);
  }

  /** All of a job that needs nothing from the store. */
  async job(
    { module, inputs, settings }: Pick<Resolved, "module" | "inputs"> & { settings: JobSettings },
    terms: JobTerms,
  ): Promise<Omit<Job, "state" | "receiptMatches">> {
    const { id, workspace, definition, state } = this.stack;
    const { store, location } = await state.access();
    const place = await this.workplace(settings.envVars);
    const copy = new JobCopy(this.stack, place, module.generated);
    this.#copy = copy;
    return {
      ...place,
      env: await copy.environment(),
      ...terms,
      project: workspace.project.name,
      id,
      module,
      copy: () => copy.make(),
      inputs,
      settings: settings.tool,
      store,
      location,
      positionOf: (path) => definition.positionOf(path),
      rescueFile: rescueFile(this.stack),
    };
  }

  close(): void {
    this.#stopListening();
    this.#copy?.close();
    this.#claim?.release();
    this.stack.files.refresh();
  }

  async #checkIdentity(envVars: ValueMap): Promise<void> {
    const { workspace, definition } = this.stack;
    const overriding = IDENTITY_VARIABLES.find((name) => Object.hasOwn(envVars, name));
    if (!overriding || workspace.options.access === "offline") return;
    if ((await this.stack.outline()).aws.account === undefined) return;
    throw failure("identity-overridden", `env_vars sets ${overriding}, so aws.account can't be confirmed`, {
      at: definition.positionOf(["env_vars", overriding]),
      hint: "say who the stack runs as with aws.profile or aws.role",
    });
  }

  /** All of it but `env_vars`, which may differ from one attempt to the next. */
  async #openWorkplace(): Promise<Workplace> {
    const { id, workspace, state } = this.stack;
    const { backends, options } = workspace;
    this.#claim = workspace.data.claim(id);
    const { workDir, privateDir } = this.#claim;
    const place = { workDir, privateDir, runner: await this.runner() };
    if (options.access === "offline") return { ...place, env: options.env };

    const { aws } = await this.stack.outline();
    const deploy = backends.identities.get(aws, backends.access);
    await deploy.confirmAccount();
    const { store } = await state.ledger();
    const stateIdentity = store.backend.kind === "s3" ? store.identity : undefined;
    const { env, stateProfile } = await backends.identities.forTool(deploy, stateIdentity, privateDir);
    return { ...place, stateProfile, env: { ...options.env, ...env } };
  }
}

type JobSettings = Pick<Resolved["settings"], "envVars" | "tool">;

/** Beside local state, since `.stackctl/` may be deleted at any time. */
export function rescueFile({ id, workspace }: Pick<Stack, "id" | "workspace">): string {
  return join(workspace.options.root, "stackctl.state", "_rescue", `${id}.state`);
}
