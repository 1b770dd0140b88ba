import { realpathSync } from "node:fs";
import { chmod, rm } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { mapLeaves, waitsFor } from "../../core/values.ts";
import { onError } from "../../host/expected.ts";
import type { Env } from "../../host/runner.ts";
import type { ApplicablePlan, Applied, Deferral, Findings, Job, Preview, Session } from "../adapter.ts";
import { keyOf } from "../own-state.ts";
import { applySaved } from "./applier.ts";
import { refuseAmbientArguments, sortArguments, type ToolArguments } from "./arguments.ts";
import { backendFor } from "./backend.ts";
import { refuseBlindPlan } from "./blind-plan.ts";
import { blocksOf } from "./code/configuration.ts";
import { readablePlan } from "./messages.ts";
import { changesOf, driftOf, exposedSecrets, lateReads, type PlanJson, plannedOutputs } from "./plan-json.ts";
import { type Saved, savePlan } from "./planner.ts";
import { failed, invoke } from "./program.ts";
import { pushCommand, refuseUnsavedState } from "./rescue.ts";
import type { Settings } from "./settings.ts";
import { parseState, readStateBytes } from "./state.ts";
import type { Shared, WorkFolder } from "./work-folder.ts";

export class TofuSession implements Session {
  #latest?: { readonly plan: ApplicablePlan; readonly saved: Saved; readonly args: ToolArguments };

  constructor(
    private readonly shared: Shared,
    private readonly job: Job,
    private readonly settings: Settings,
    private readonly folder: WorkFolder,
  ) {}

  async plan(mode: "normal" | "destroy"): Promise<ApplicablePlan | Preview | Deferral> {
    const { job, folder } = this;
    refuseAmbientArguments(job.env);
    const args = sortArguments(job.args, mode, this.shared.host.projectRoot);
    this.#latest = undefined;
    const isPreview = Object.keys(folder.unknown).length > 0 || !job.backendReady;
    if (isPreview && folder.listsWhatPreviewsChange) {
      const reason = "its code lists its own folder, in which a preview has to change files";
      return { kind: "deferred", reason, waitsFor: waitsFor(folder.unknown) };
    }
    const saved = await savePlan(job, folder, mode === "destroy" ? [...args.plan, "-destroy"] : args.plan);
    if (saved.kind === "deferred") return saved;
    await refuseBlindPlan(job, saved);
    const { json, rewritten } = saved;

    const drift = json && args.refreshOnly ? driftOf(json, false).map(({ change }) => change) : [];
    const current = await job.state.outputs();
    const declared = Object.fromEntries([...blocksOf(folder.code, "output").keys()].map((name) => [name, null]));
    const outputs = mode === "destroy" ? {} : { ...declared, ...(json ? plannedOutputs(json, current) : current) };
    const workDir = realpathSync.native(job.workDir);
    const changes = [...drift, ...(json ? changesOf(json) : [])].map((change) => portable(change, workDir));
    this.shared.host.addSecret([outputs, json ? exposedSecrets(json) : null]);
    this.shared.host.addReplaced(current, outputs);
    for (const { change } of json?.resource_changes ?? []) {
      this.shared.host.addReplaced(change.before ?? null, change.after ?? null);
    }
    const found = {
      changes,
      outputs,
      display: [job.runner.write(readablePlan(saved.printed, rewritten))],
      notes: this.#notes(json, rewritten),
      native: saved.native,
      details: saved.details,
    };
    if (rewritten || !job.backendReady) return { kind: "preview", ...found };
    this.#latest = { plan: { kind: "applicable", mode, ...found }, saved, args };
    return this.#latest.plan;
  }

  async drift(): Promise<Findings> {
    const { job } = this;
    if (!job.state.applied) return { changes: [], display: [], notes: [] };
    this.#latest = undefined;
    const args = sortArguments(job.args, "normal", this.shared.host.projectRoot);
    // A refresh alone would not tell which changes matter.
    const saved = await savePlan({ ...job, access: "read" }, this.folder, args.plan);
    if (saved.kind === "deferred") throw failure("drift-unknown", `can't look for drift, because ${saved.reason}`);
    await refuseBlindPlan(job, saved);
    if (saved.json) this.shared.host.addSecret(exposedSecrets(saved.json));
    const found = saved.json ? driftOf(saved.json, true) : [];
    const text = ["Changed outside of stackctl:", ...found.map(({ description }) => description)].join("\n\n");
    return {
      changes: found.map(({ change }) => change),
      display: found.length > 0 ? [job.runner.write(text)] : [],
      notes: [],
    };
  }

  async apply(plan: ApplicablePlan): Promise<Applied> {
    const { job } = this;
    const latest = this.#latest;
    if (latest?.plan !== plan || job.access !== "write") {
      throw new Error("only a write job's latest plan can be applied");
    }
    this.#latest = undefined;
    const { saved, args } = latest;
    const applied = { complete: !args.narrowed, notes: [] };
    const encrypts = await this.#awaitsEncryption();
    // With no change to show, new code may still move the state on: it records dependencies and what was refreshed.
    const idle = plan.mode === "destroy" || !job.state.applied || (await job.receiptMatches());
    if (saved.json === undefined && idle && !encrypts) return applied;

    job.runner.activity(plan.mode === "destroy" ? "destroying" : "applying");
    const application = {
      saved,
      changes: plan.changes,
      args: args.apply,
      pushCommand: pushCommand(this.settings.binary),
    };
    await applySaved(job, application).finally(() => this.#guardLocalState(false));
    if (encrypts) await this.#guardLocalState(true);
    return applied;
  }

  async validate(): Promise<void> {
    this.#latest = undefined;
    const { staged, result } = await this.folder.attempt({}, ({ program, dir, variables }) =>
      invoke(program, ["validate", ...variables.forLoading], { cwd: dir }),
    );
    if (result.exitCode !== 0) throw failed(staged.program, "validate", result, staged.places);
  }

  async exec<T>(use: (place: { readonly cwd: string; readonly env: Env }) => Promise<T>): Promise<T> {
    this.#latest = undefined;
    const { dir, program } = await this.folder.stage({ backend: await backendFor(this.job), forExec: true });
    const PATH = isAbsolute(program.path)
      ? `${dirname(program.path)}${delimiter}${program.env.PATH}`
      : program.env.PATH;
    const env = { ...program.env, ...this.shared.initialiser.pluginCache(program.env), PATH };
    try {
      return await this.folder.lockFile.keepChanges(() => use({ cwd: dir, env }));
    } finally {
      await this.#guardLocalState(false);
      await refuseUnsavedState(this.job, pushCommand(this.settings.binary));
    }
  }

  #notes(json: PlanJson | undefined, rewritten: boolean): string[] {
    const late = json && rewritten ? lateReads(json) : [];
    const { lock_file } = this.settings;
    const unlocked = this.folder.lockFile.isMissing;
    const notes = late.map(
      (address) => `${address} can't be read yet, so a change that follows from it may not happen`,
    );
    if (unlocked) notes.push(`${lock_file} does not exist: write it with \`stackctl exec ID -- tofu providers lock\``);
    return notes;
  }

  async #awaitsEncryption(): Promise<boolean> {
    const bytes = this.settings.encryption?.migrate ? await readStateBytes(this.job) : undefined;
    return (
      bytes !== undefined && parseState(new TextDecoder().decode(bytes), this.job.location.uri).content !== undefined
    );
  }

  /** The tool leaves local state readable by all, and beside newly encrypted state a plain backup. */
  async #guardLocalState(dropBackup: boolean): Promise<void> {
    const { backend } = this.job.store;
    if (backend.kind !== "local") return;
    const state = join(backend.dir, keyOf(this.job));
    if (dropBackup) await rm(`${state}.backup`, { force: true });
    for (const file of [state, `${state}.backup`]) await chmod(file, 0o600).catch(onError(["ENOENT"], undefined));
  }
}

/** `abspath(path.module)` differs from machine to machine, and must not make an approved change look different. */
function portable(change: Change, workDir: string): Change {
  if (change.after === undefined) return change;
  const after = mapLeaves(change.after, (leaf) =>
    typeof leaf === "string" ? leaf.replaceAll(workDir, "(work folder)") : leaf,
  );
  return { ...change, after };
}
