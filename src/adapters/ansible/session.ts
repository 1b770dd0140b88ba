import { failure } from "../../core/diagnostics.ts";
import { fromPlain } from "../../core/json.ts";
import type { Action, Change } from "../../core/results.ts";
import { canonical } from "../../core/stored-value.ts";
import { reveal, Unknown, type Value } from "../../core/values.ts";
import { statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { ApplicablePlan, Applied, Deferral, DriftFindings, Job, Session } from "../adapter.ts";
import { outputChanges } from "../output-changes.ts";
import { clearOwnState, readOwnState, writeOwnState } from "../own-state.ts";
import { isComplete, steeringArguments } from "./arguments.ts";
import { driftOf, listOf, notesOf, outputsOf, plannedOutputs, taskAddresses, taskChanges } from "./findings.ts";
import { digestFiles, recordOf, replay } from "./last-run.ts";
import { type MissingHosts, PROGRAM, type Run, type RunRequest, runPlaybook, toolFailure } from "./run.ts";
import type { Workspace } from "./workspace.ts";

const HOSTS_LEFT = "there is no ansible.destroy_playbook, so the hosts are left as they are";

export class AnsibleSession implements Session {
  readonly #workspace: Workspace;
  readonly #job: Job;
  /** Whether the command line leaves the work as the stack defines it. */
  readonly #complete: boolean;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    this.#job = workspace.job;
    this.#complete = isComplete(this.#job.args);
  }

  plan(mode: "normal" | "destroy"): Promise<ApplicablePlan | Deferral> {
    return mode === "normal" ? this.#planApply() : this.#planDestroy();
  }

  apply(plan: ApplicablePlan): Promise<Applied> {
    return plan.mode === "normal" ? this.#converge(plan) : this.#destroy(plan);
  }

  async drift(): Promise<DriftFindings> {
    const { masker } = this.#workspace;
    const stored = await readOwnState(this.#job);
    if (stored === undefined) return { changes: [], display: [], notes: [] };
    const given = (await this.#job.receiptMatches()) ? this.#job : await replay(this.#workspace, stored.data.last_run);
    const run = await this.#run({ playbook: "playbook", check: true, given: given ?? this.#job });
    const { changes, unjudged } = driftOf(run, masker);
    const findings = { changes, unjudged, display: [run.display], notes: [] };
    if (given !== undefined || changes.length === 0) return findings;
    const unclear = listOf(changes.map((change) => change.address));
    const why = `files or secrets differ from the last complete apply, so these may be drift or not applied yet: ${unclear}`;
    return { ...findings, changes: [], unjudged: why };
  }

  async validate(): Promise<void> {
    const { inputs, settings, runner } = this.#job;
    const workspace = this.#workspace;
    const args = [
      await workspace.playbook("playbook"),
      ...(settings.destroy_playbook === undefined ? [] : [await workspace.playbook("destroy_playbook")]),
      "--syntax-check",
      // The real inventory may be a script that needs credentials.
      "--inventory=localhost,",
      `--extra-vars=@${await workspace.inputsFile(inputs)}`,
      ...this.#job.args,
    ];
    const env = {
      ...(await workspace.environment({})),
      ANSIBLE_HOST_PATTERN_MISMATCH: "ignore",
      ANSIBLE_INVENTORY_ENABLED: "host_list",
    };
    const finished = await runner.run(PROGRAM, args, { cwd: workspace.cwd, env });
    if (finished.exitCode !== 0) throw toolFailure("the playbook is not valid", finished);
  }

  async exec<T>(use: (place: { readonly cwd: string; readonly env: Env }) => Promise<T>): Promise<T> {
    return use({ cwd: this.#workspace.cwd, env: await this.#workspace.execEnvironment() });
  }

  async #planApply(): Promise<ApplicablePlan | Deferral> {
    const { masker } = this.#workspace;
    const run = await runPlaybook(this.#workspace, { playbook: "playbook", check: true, given: this.#job });
    if (run.kind === "missing-hosts") return this.#defer(run);
    const stored = await readOwnState(this.#job);
    const applied = stored?.outputs ?? {};
    const tasks = taskChanges(run, "update", masker);
    if (tasks.length === 0 && (await this.#upToDate())) return this.#applicable("normal", [], applied, run);

    const planned = { ...(this.#complete ? {} : applied), ...plannedOutputs(run, applied, this.#workspace) };
    const outputs = outputChanges(applied, planned).filter(({ action }) => action !== "delete" || !run.hidden_outputs);
    const first = stored?.data.ran !== true;
    const mayChange = first || tasks.length > 0 || run.tasks.some((task) => task.unjudged);
    const whole = mayChange ? [await this.#playbookChange(first ? "create" : "update", run)] : [];
    const changes = [...whole, ...tasks, ...outputs];
    return this.#applicable("normal", changes, run.hidden_outputs ? new Unknown() : planned, run);
  }

  async #planDestroy(): Promise<ApplicablePlan | Deferral> {
    const { state, settings } = this.#job;
    if (!state.applied) return this.#applicable("destroy", [], {});
    const outputs = outputChanges(await state.outputs(), {});
    if (settings.destroy_playbook === undefined) {
      const changes: Change[] = [{ address: "playbook", action: "forget" }, ...outputs];
      return { ...this.#applicable("destroy", changes, {}), notes: [HOSTS_LEFT] };
    }
    const run = await this.#run({ playbook: "destroy_playbook", check: true, given: this.#job });
    const tasks = taskChanges(run, "delete", this.#workspace.masker);
    return this.#applicable("destroy", [await this.#playbookChange("delete", run), ...tasks, ...outputs], {}, run);
  }

  async #converge(plan: ApplicablePlan): Promise<Applied> {
    if (plan.changes.length === 0 && (await this.#upToDate())) return { complete: true, notes: [] };
    const { masker, host } = this.#workspace;
    const stored = await readOwnState(this.#job);
    const before = stored?.outputs ?? {};
    const record = this.#complete ? await recordOf(this.#workspace, this.#job) : null;
    // A run that fails halfway leaves hosts that destroy must visit, and that drift can't compare with the last apply.
    if (this.#complete && canonical(stored?.data.last_run ?? null) !== canonical(record)) {
      await writeOwnState(this.#job, { outputs: before, data: { ran: stored?.data.ran ?? false, last_run: null } });
    }

    const run = await this.#run({ playbook: "playbook", check: false, given: this.#job });
    if (run.check) return { complete: false, changes: [], notes: ["check mode changed nothing"] };
    const outputs = { ...(this.#complete ? {} : before), ...outputsOf(run, this.#workspace) };
    host.addSecret(outputs);
    // The record is made again, as the next run will also find the files that this one wrote.
    const last = record && (await recordOf(this.#workspace, this.#job));
    await writeOwnState(this.#job, { outputs, data: { ran: true, last_run: last } });
    if (reveal(this.#job.settings.verify_idempotent ?? false) === true) await this.#verifyIdempotent();

    const created = plan.changes.filter(({ address, action }) => address === "playbook" && action === "create");
    const changes = [...created, ...taskChanges(run, "update", masker), ...outputChanges(before, outputs)];
    return { complete: this.#complete, changes, notes: notesOf(run, masker) };
  }

  async #verifyIdempotent(): Promise<void> {
    this.#job.runner.activity("verifying");
    const run = await this.#run({ playbook: "playbook", check: false, given: this.#job });
    const changed = taskAddresses(run, (task) => task.changed, this.#workspace.masker);
    if (changed.length === 0) return;
    throw failure("not-idempotent", `a second run of the playbook changed something again: ${listOf(changed)}`, {
      at: this.#job.positionOf(["ansible", "verify_idempotent"]),
      hint: "give such a task `creates` or `changed_when`",
    });
  }

  async #destroy(plan: ApplicablePlan): Promise<Applied> {
    if (plan.changes.length === 0) return { complete: true, notes: [] };
    if (this.#job.settings.destroy_playbook === undefined) {
      if (!this.#complete) return { complete: false, changes: [], notes: [HOSTS_LEFT] };
      await clearOwnState(this.#job);
      return { complete: true, notes: [HOSTS_LEFT] };
    }
    const run = await this.#run({ playbook: "destroy_playbook", check: false, given: this.#job });
    const tasks = run.check ? [] : taskChanges(run, "delete", this.#workspace.masker);
    if (!this.#complete) return { complete: false, changes: tasks, notes: [] };
    await clearOwnState(this.#job);
    const outputs = outputChanges(await this.#job.state.outputs(), {});
    return { complete: true, changes: [{ address: "playbook", action: "delete" }, ...tasks, ...outputs], notes: [] };
  }

  /** Whether this very playbook has run in full with these very inputs, so that its unjudged tasks need not run again. */
  async #upToDate(): Promise<boolean> {
    return this.#complete && this.#job.state.applied && this.#job.receiptMatches();
  }

  /** Check mode can't say all that a run will do, so an approval holds the run to all that decides it. */
  async #playbookChange(action: Action, run: Run): Promise<Change> {
    const { copy, masker } = this.#workspace;
    const { private_key: _, ...settings } = this.#job.settings;
    // A password that check mode has just made is only in the copy, and is another in every plan.
    const files = (await this.#workspace.files(settings)).current.settings.filter((file) =>
      statOf(copy.original(file)),
    );
    const after = {
      inputs: this.#job.inputs,
      settings,
      hosts: [...new Set(run.tasks.map((task) => masker.mask(task.host)))].sort(),
      inventory_digest: await digestFiles(files, copy.projectDir),
      arguments: this.#complete ? [] : this.#job.args,
    };
    return { address: "playbook", action, after };
  }

  #applicable(mode: "normal" | "destroy", changes: readonly Change[], outputs: Value, run?: Run): ApplicablePlan {
    const { masker, host } = this.#workspace;
    host.addSecret(outputs);
    const tasks = (run?.tasks ?? []).map(({ host, name, changed, unjudged }) => ({ host, name, changed, unjudged }));
    return {
      kind: "applicable",
      mode,
      changes,
      outputs,
      display: run ? [run.display] : [],
      notes: run ? notesOf(run, masker) : [],
      details: { unseenArguments: steeringArguments(this.#job.args), ignoresPending: true },
      native: async () => fromPlain({ tasks }),
    };
  }

  #defer(missing: MissingHosts): Deferral {
    const { pendingDependencies } = this.#job;
    if (pendingDependencies.length === 0) throw missing.failure;
    return { kind: "deferred", reason: missing.reason, waitsFor: pendingDependencies };
  }

  async #run(request: RunRequest): Promise<Run> {
    const run = await runPlaybook(this.#workspace, request);
    if (run.kind === "missing-hosts") throw run.failure;
    return run;
  }
}
