import { isDeepStrictEqual } from "node:util";
import { failure } from "../../core/diagnostics.ts";
import { fromPlain } from "../../core/json.ts";
import type { Change, PlanDetails } from "../../core/results.ts";
import { hasSecret, mapLeaves, type Value, type ValueMap } from "../../core/values.ts";
import type { Finished } from "../../host/runner.ts";
import type {
  ApplicablePlan,
  Applied,
  Deferral,
  DriftFindings,
  Findings,
  Job,
  Plan,
  Preview,
  Session,
} from "../adapter.ts";
import { outputChanges } from "../output-changes.ts";
import { checkArguments, forPreview, narrows, refreshFlags, unseenArguments } from "./arguments.ts";
import { previewReader, resourceChanges, stackChanges, withSecretInputs } from "./changes.ts";
import { addressOf, type Checkpoint, type Properties, REFERENCE_TYPE } from "./checkpoint.ts";
import { type Place, runEngine, toolFailure } from "./cli.ts";
import type { Events, Step } from "./events.ts";
import { exposedPaths, fromEvent, sameButForSecrets } from "./outputs.ts";
import { hasSeals } from "./seal.ts";
import { refuseSecretNames } from "./secret-names.ts";
import { refuseLeftConfig, withMergedConfig } from "./stack-file.ts";
import type { StoredStack } from "./stored-stack.ts";
import { validateProgram } from "./validate.ts";
import type { Workspace } from "./workspace.ts";

type Run = Finished & { readonly events?: Events };

const MISSING_STACK = /unknown stack "/;
const MISSING_OUTPUT = /Required output '.*' does not exist on stack/;
const NOTHING: Findings = { changes: [], display: [], notes: [] };

export class PulumiSession implements Session {
  readonly #stack: StoredStack;
  /** What the latest plan found, beyond its changes. */
  #planned: { readonly settled: boolean; readonly exposed: readonly string[] } = { settled: false, exposed: [] };

  constructor(
    private readonly job: Job,
    private readonly workspace: Workspace,
  ) {
    checkArguments(job.args);
    this.#stack = workspace.stack;
  }

  async plan(mode: "normal" | "destroy"): Promise<ApplicablePlan | Preview | Deferral> {
    const checkpoint = await this.#stack.read();
    const plan = mode === "normal" ? await this.#planUpdate(checkpoint) : await this.#planDestroy(checkpoint);
    if ("kind" in plan) return plan;
    const notes = [...plan.notes, ...interruptionNotes(checkpoint)];
    const whole = { ...plan, notes, details: detailsOf(this.job, this.workspace.project.name) };
    const standsIn = checkpoint === undefined && this.job.access === "read";
    return standsIn ? { ...whole, kind: "preview" } : { ...whole, kind: "applicable", mode };
  }

  async #planUpdate(checkpoint: Checkpoint | undefined): Promise<Plan | Deferral> {
    const { job, workspace } = this;
    const applied = await workspace.outputs(checkpoint);
    refuseLeftConfig(workspace.config, workspace.formerName, job.id);
    const { reveals } = (await workspace.secrets()).texts;
    const args = ["preview", ...refreshFlags(job.args), ...this.#selection(), ...forPreview(job.args)];
    const run =
      checkpoint && !hasSeals(checkpoint.text) && (await this.#stack.hasMeta())
        ? await runEngine(job, args, await workspace.placeOn(this.#stack))
        : await this.#runOnCopy(args, checkpoint);
    const waitsFor = job.pendingDependencies;
    if (!run.events && waitsFor.length > 0 && (MISSING_STACK.test(run.tail) || MISSING_OUTPUT.test(run.tail))) {
      return { kind: "deferred", reason: "a StackReference reads a stack or an output that isn't there yet", waitsFor };
    }
    const { started, outputs: shown = {} } = this.#eventsOf("preview", run);
    await refuseSecretNames(started, job, workspace.dir);
    const archives = workspace.archivesIn(started);
    archives.refuseShort("planned");
    const read = previewReader(started, reveals);
    const resources = resourceChanges(started, (inputs) => this.#portable(read(inputs)));
    const planned = read(shown);
    const references = referencesIn(started);

    // A preview hides what secrets hold. They are the applied ones if nothing that they could come from has changed.
    const settled =
      resources.length === 0 &&
      job.args.length === 0 &&
      sameButForSecrets(planned, applied) &&
      (await job.receiptMatches()) &&
      !(hasSecret(planned) && (await this.#savedSince(references, checkpoint)));
    this.#planned = { settled, exposed: exposedPaths(shown, reveals) };
    const outputs = settled ? applied : planned;

    const notes = [...(await workspace.encryption()).notes, ...archives.notes()];
    if (references.length > 0 && waitsFor.length > 0) {
      notes.push(`a StackReference reads applied outputs, and not those planned for ${waitsFor.join(", ")}`);
    }
    const changes = withStack(
      [...withSecretInputs(resources, job.inputs), ...outputChanges(applied, outputs)],
      started,
    );
    return { changes, outputs, notes, display: [run.output], native: async () => nativePlan(started, read, outputs) };
  }

  async #planDestroy(checkpoint: Checkpoint | undefined): Promise<Plan> {
    if (!checkpoint?.resources.length)
      return { ...NOTHING, outputs: {}, native: async () => ({ steps: [], outputs: {} }) };
    const applied = await this.workspace.outputs(checkpoint);
    const run = await this.#runOnCopy(
      ["destroy", "--preview-only", ...this.#selection(), ...this.job.args],
      checkpoint,
    );
    const { started } = this.#eventsOf("destroy", run);
    const read = await this.#reader();
    // With `--target` or `--exclude-protected`, the stack's own resource may stay, and its outputs with it.
    const outputs = stackChanges(started).length > 0 ? {} : applied;
    const changes = withStack([...resourceChanges(started, read), ...outputChanges(applied, outputs)], started);
    const native = async (): Promise<Value> => nativePlan(started, read, outputs);
    return { changes, outputs, notes: [], display: [run.output], native };
  }

  async drift(): Promise<DriftFindings> {
    const checkpoint = await this.#stack.read();
    if (!checkpoint?.resources.length) return NOTHING;
    await this.workspace.outputs(checkpoint);
    const run = await this.#runOnCopy(
      ["refresh", "--preview-only", ...this.#selection(), ...this.job.args],
      checkpoint,
    );
    const changes = resourceChanges(this.#eventsOf("refresh", run).finished, await this.#reader());
    return {
      changes: changes.map(({ address, action }) => ({ address, action: action === "update" ? action : "delete" })),
      display: [run.output],
      notes: interruptionNotes(checkpoint),
      unjudged: checkpoint.pending.some(({ type }) => type === "creating")
        ? "an earlier run was killed while creating a resource, so its state may lack one"
        : undefined,
    };
  }

  async apply(plan: ApplicablePlan): Promise<Applied> {
    const { job, workspace } = this;
    const destroys = plan.mode === "destroy";
    const checkpoint = await this.#stack.read();
    refuseUnfinishedCreates(checkpoint, job.id);
    const secrets = await workspace.secrets();
    await secrets.sealStored(checkpoint);
    // A plan with no changes isn't enough: it shows neither secret outputs nor all that only state records.
    if (destroys ? plan.changes.length === 0 : this.#planned.settled)
      return { complete: !narrows(job.args), notes: [] };

    const before = await workspace.outputs(checkpoint);
    if (checkpoint === undefined) await this.#stack.write(await workspace.emptyStack());
    // Listed before they reach the state, in case this run goes no further.
    const { paths: known, formerName } = await this.#stack.record();
    const listed = destroys ? known : [...new Set([...known, ...this.#planned.exposed])];
    if (listed.length > known.length) await this.#stack.setRecord({ paths: listed, formerName });

    const command = destroys ? "destroy" : "up";
    const args = [
      command,
      "--yes",
      "--skip-preview",
      ...(destroys ? [] : refreshFlags(job.args)),
      ...this.#selection(),
      ...job.args,
    ];
    const run = await workspace.writing(checkpoint, "unsealed", (place) => runEngine(job, args, place, true));
    const events = this.#eventsOf(command, run);

    const exposed = events.outputs && exposedPaths(events.outputs, secrets.texts.reveals);
    if (exposed && (formerName || !isDeepStrictEqual(exposed, listed))) await this.#stack.setRecord({ paths: exposed });
    const saved = await this.#stack.read();
    // A preview shows neither a secret, nor a resource that is made inside `apply()` of an unknown value.
    workspace.archivesIn(events.started, await workspace.hiddenIn(events.started, saved)).refuseShort("applied");
    const after = await workspace.outputs(saved);
    const read = await this.#reader();
    const resources = resourceChanges(events.started, (inputs) => this.#portable(read(inputs)));
    const foreseen = new Set(plan.changes.map(({ address }) => address));
    const unforeseen = resources.filter(({ address }) => !foreseen.has(address)).map(({ address }) => address);
    return {
      complete: !narrows(job.args),
      changes: withStack([...resources, ...outputChanges(before, after)], events.started),
      notes: unforeseen.length > 0 ? [`Pulumi's preview did not show these changes: ${unforeseen.join(", ")}`] : [],
    };
  }

  validate(): Promise<void> {
    return validateProgram(this.job, this.workspace);
  }

  async exec<T>(use: (place: Place) => Promise<T>, command: readonly string[] = []): Promise<T> {
    const { job, workspace } = this;
    const installPlace = command[0] === "pulumi" && command[1] === "install" && (await workspace.installPlace());
    if (installPlace) return use(installPlace);

    const checkpoint = await this.#stack.read();
    const stack = checkpoint || job.access === "write" ? this.#stack : await workspace.standIn(undefined);
    await workspace.encryption();
    // `pulumi import` needs a stack to import into. It stays only if the command put something there.
    const empty = checkpoint ? undefined : await workspace.emptyStack();
    if (empty) await stack.write(empty);
    const selectAndUse = async (place: Place): Promise<T> => {
      const selected = await job.runner.run("pulumi", ["stack", "select", ...this.#selection().slice(0, 1)], place);
      if (selected.exitCode !== 0) throw toolFailure("pulumi stack select", selected, job.id);
      return withMergedConfig(workspace.config, job, () =>
        use({ cwd: place.cwd, env: { ...place.env, ...workspace.envFor(command) } }),
      );
    };
    try {
      return await (stack === this.#stack
        ? workspace.writing(checkpoint, "sealed", selectAndUse)
        : selectAndUse(await workspace.placeOn(stack)));
    } finally {
      if (empty && (await stack.read())?.text === empty) await stack.remove();
    }
  }

  #selection(): string[] {
    return [`--stack=${this.#stack.name.stack}`, `--config-file=${this.workspace.config.merged}`];
  }

  /** Runs on a stand-in. The backend's other stacks are copied only once it turns out that the program reads one. */
  async #runOnCopy(args: readonly string[], checkpoint: Checkpoint | undefined): Promise<Run> {
    const standIn = await this.workspace.standIn(checkpoint);
    const place = await this.workspace.placeOn(standIn);
    if (checkpoint?.resources.some(({ type }) => type === REFERENCE_TYPE)) {
      await this.#stack.copyNeighbours(standIn.backend);
      return runEngine(this.job, args, place);
    }
    const run = await runEngine(this.job, args, place);
    if (run.events || !MISSING_STACK.test(run.tail) || !(await this.#stack.copyNeighbours(standIn.backend))) return run;
    this.job.runner.write("Trying again, with copies of the stacks that the program may refer to.\n");
    return runEngine(this.job, args, place);
  }

  #eventsOf(command: string, run: Run): Events {
    if (run.events === undefined) throw toolFailure(`pulumi ${command}`, run, this.job.id);
    return run.events;
  }

  async #reader(): Promise<(properties: Properties) => ValueMap> {
    const { reveals } = (await this.workspace.secrets()).texts;
    return (properties) => fromEvent(properties, reveals);
  }

  /** A program may put its own folder in a resource's inputs, and that differs between machines. */
  #portable(value: Value): Value {
    const { workDir, module } = this.job;
    return mapLeaves(value, (leaf) =>
      typeof leaf === "string" ? leaf.replaceAll(workDir, "(work)").replaceAll(`${module.tree}/`, "(source)/") : leaf,
    );
  }

  /** Whether a referenced stack has moved on since this one was applied. */
  async #savedSince(references: readonly string[], checkpoint: Checkpoint | undefined): Promise<boolean> {
    const others = await Promise.all(references.map((reference) => this.#stack.neighbour(reference).read()));
    return others.some((other) => !(other && checkpoint && other.savedAt <= checkpoint.savedAt));
  }
}

/** A default provider is configured by keys in its own namespace, and a program may compute anything from any input. */
function detailsOf({ inputs, args }: Job, project: string): PlanDetails {
  const names = Object.keys(inputs);
  const ofProviders = names.filter((name) => name.includes(":") && !name.startsWith(`${project}:`));
  return {
    unseenInputs: async (unknown) => (unknown.length > 0 ? names : ofProviders),
    unseenArguments: unseenArguments(args),
    ignoresPending: true,
  };
}

function withStack(changes: Change[], steps: readonly Step[]): Change[] {
  return changes.length > 0 ? changes : stackChanges(steps);
}

function referencesIn(steps: readonly Step[]): string[] {
  return steps.flatMap(({ type, op, new: state }) => (type === REFERENCE_TYPE && op === "read" && state?.id) || []);
}

/** The steps as Pulumi's events have them, with secret and unknown values marked. */
function nativePlan(steps: readonly Step[], read: (properties: Properties) => Value, outputs: Value): Value {
  return fromPlain({ steps: steps.filter(({ op }) => op !== "refresh").map((step) => read({ ...step })), outputs });
}

function interruptionNotes(checkpoint: Checkpoint | undefined): string[] {
  const pending = checkpoint?.pending ?? [];
  return pending.map(({ type, resource }) => `an earlier run was killed while ${type} ${addressOf(resource.urn)}`);
}

/** A refresh settles any other interrupted step, but nothing in state leads to a resource that was being created. */
function refuseUnfinishedCreates(checkpoint: Checkpoint | undefined, id: string): void {
  const urns = (checkpoint?.pending ?? []).flatMap(({ type, resource }) => (type === "creating" ? resource.urn : []));
  if (urns.length === 0) return;
  // Not `--import-pending-creates`, which drops the record and imports nothing.
  const clear = `stackctl exec ${id} -- pulumi refresh --yes --clear-pending-creates`;
  throw failure(
    "pulumi-pending-create",
    `an earlier run was killed while creating these, so they may exist without being in state:\n${urns.join("\n")}`,
    {
      hint: `delete each that exists, or adopt it with \`pulumi import\`; then run \`${clear}\``,
    },
  );
}
