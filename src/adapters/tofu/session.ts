import { realpathSync } from "node:fs";
import { chmod, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { type Diagnostic, Failure, failure } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { mapLeaves } from "../../core/values.ts";
import { onError } from "../../host/expected.ts";
import { contains, readIfThere, statOf } from "../../host/files.ts";
import type { Env, Finished } from "../../host/runner.ts";
import {
  type ApplicablePlan,
  type Applied,
  type Deferral,
  type Findings,
  type Job,
  type Preview,
  type Session,
  UnsavedState,
} from "../adapter.ts";
import { keyOf } from "../own-state.ts";
import { sortArguments, type ToolArguments } from "./arguments.ts";
import { backendFor } from "./backend.ts";
import { blocksOf } from "./code/configuration.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { LOCK_FILE } from "./initialise.ts";
import { addressesIn, killedApply } from "./killed.ts";
import { diagnose, readablePlan } from "./messages.ts";
import { changesOf, driftOf, exposedSecrets, lateReads, type PlanJson, plannedOutputs } from "./plan-json.ts";
import { type Saved, savePlan } from "./planner.ts";
import { failed, invoke } from "./program.ts";
import { refuseUnsavedState, rescueState } from "./rescue.ts";
import type { Settings } from "./settings.ts";
import { PUSH } from "./snapshot.ts";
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
    const args = sortArguments(job.args, mode, this.shared.host.projectRoot);
    this.#latest = undefined;
    const saved = await savePlan(job, folder, mode === "destroy" ? [...args.plan, "-destroy"] : args.plan);
    if (saved.kind === "deferred") return saved;
    const { json, rewritten } = saved;

    const drift = json && args.refreshOnly ? driftOf(json, false).map(({ change }) => change) : [];
    const current = await job.state.outputs();
    const declared = Object.fromEntries([...blocksOf(folder.code, "output").keys()].map((name) => [name, null]));
    const outputs = mode === "destroy" ? {} : { ...declared, ...(json ? plannedOutputs(json, current) : current) };
    const workDir = realpathSync.native(job.workDir);
    const changes = [...drift, ...(json ? changesOf(json) : [])].map((change) => portable(change, workDir));
    this.shared.host.addSecret([outputs, json ? exposedSecrets(json) : null]);
    const found = {
      changes,
      outputs,
      display: [job.runner.write(readablePlan(saved.printed, rewritten))],
      notes: this.#notes(json, rewritten),
      native: saved.native,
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
    const { program, dir, code, variables, places } = saved.staged;
    const applied = { complete: !args.narrowed, notes: [] };
    const encrypts = await this.#awaitsEncryption();
    // With no change to show, new code may still move the state on: it records dependencies and what was refreshed.
    const idle = plan.mode === "destroy" || !job.state.applied || (await job.receiptMatches());
    if (saved.json === undefined && idle && !encrypts) return applied;

    job.runner.activity(plan.mode === "destroy" ? "destroying" : "applying");
    // A plan file leaves out ephemeral values. Older tools refuse variables beside one, but have none of those.
    const ephemeral = [...blocksOf(code, "variable").values()].some(({ body }) => isTrue(attribute(body, "ephemeral")));
    const result = await invoke(program, ["apply", ...args.apply, ...(ephemeral ? variables.args : []), saved.file], {
      cwd: dir,
      live: saved.json !== undefined,
    });
    const problems =
      result.exitCode === 0 ? [] : diagnose(`${program.flavour} apply`, result.exitCode, result.tail, places);
    if (await rescueState(job)) throw new UnsavedState(new Failure(problems).message, this.#pushCommand());
    await this.#guardLocalState(encrypts && result.exitCode === 0);
    if (problems.length === 0) return applied;
    const killed = await this.#killed(`${program.flavour} apply`, result, plan.changes);
    if (killed === undefined) throw new Failure(problems);
    // After a signal, the tool's last lines are only its progress.
    throw new Failure(result.exitCode > 128 ? [killed] : [killed, ...problems]);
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
    const { dir, program } = await this.folder.stage({ backend: await backendFor(this.job), autoVariables: true });
    const PATH = isAbsolute(program.path)
      ? `${dirname(program.path)}${delimiter}${program.env.PATH}`
      : program.env.PATH;
    const env = { ...program.env, ...(await this.shared.initialiser.pluginCache(program.env)), PATH };
    const lock = join(dir, LOCK_FILE);
    const before = statOf(lock);
    try {
      return await use({ cwd: dir, env });
    } finally {
      await refuseUnsavedState(this.job, this.#pushCommand());
      await this.#guardLocalState(false);
      const after = statOf(lock);
      if (after && (after.ino !== before?.ino || after.mtimeMs !== before.mtimeMs)) await this.#keepLock(lock);
    }
  }

  async #killed(command: string, result: Finished, changes: readonly Change[]): Promise<Diagnostic | undefined> {
    const { job } = this;
    const { file, start, end } = result.output;
    const output = readIfThere(file)?.toString("utf8", start, end) || result.tail;
    const ending = { command, exitCode: result.exitCode, output, interrupted: job.runner.signal.aborted };
    return killedApply(ending, changes, async () => addressesIn(await readStateBytes(job).catch(() => undefined)));
  }

  #notes(json: PlanJson | undefined, rewritten: boolean): string[] {
    const late = json && rewritten ? lateReads(json) : [];
    const { lock_file } = this.settings;
    const unlocked = lock_file !== undefined && statOf(this.folder.lockFile) === undefined;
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

  async #keepLock(updated: string): Promise<void> {
    const { projectRoot } = this.shared.host;
    const { lockFile } = this.folder;
    if (this.settings.lock_file === undefined && contains(join(projectRoot, ".stackctl"), lockFile)) {
      throw failure("no-lock-file", "the lock file was updated, but a fetched module can't keep it", {
        hint: "set tofu.lock_file to a path in the project, and run the command again",
      });
    }
    await mkdir(dirname(lockFile), { recursive: true });
    await writeFile(lockFile, await readFile(updated));
  }

  #pushCommand(): string[] {
    return [this.settings.binary ?? "tofu", ...PUSH];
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
