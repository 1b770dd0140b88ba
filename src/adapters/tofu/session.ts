import { chmod, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join, relative } from "node:path";
import { Failure, failure } from "../../core/diagnostics.ts";
import { parseJson } from "../../core/json.ts";
import { once } from "../../core/once.ts";
import type { Change } from "../../core/results.ts";
import { mapLeaves, type Value } from "../../core/values.ts";
import { onError } from "../../host/expected.ts";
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
import { contains, statOf } from "../work-copy.ts";
import { sortArguments, type ToolArguments } from "./arguments.ts";
import { backendFor } from "./backend.ts";
import { blocksOf, modulesOf } from "./code/configuration.ts";
import { Scope } from "./code/flow.ts";
import { attribute, isTrue } from "./code/syntax.ts";
import { deferralInCode, deferralInErrors, LOADED_FIRST, PROVIDERS } from "./deferral.ts";
import { LOCK_FILE, NEEDS_INIT } from "./initialise.ts";
import { diagnose, readablePlan, toolErrors } from "./messages.ts";
import { changesOf, driftOf, exposedSecrets, lateReads, type PlanJson, plannedOutputs, readPlan } from "./plan-json.ts";
import { rewriteForPreview } from "./preview.ts";
import { failed, invoke } from "./program.ts";
import { refuseUnsavedState, rescueState } from "./rescue.ts";
import type { Settings } from "./settings.ts";
import { PUSH } from "./snapshot.ts";
import { keyOf, parseState, readStateBytes } from "./state.ts";
import type { Layout, Shared, Staged, WorkFolder } from "./work-folder.ts";

/** A plan that the tool saved. */
interface Saved {
  readonly kind: "saved";
  readonly staged: Staged;
  readonly file: string;
  readonly printed: string;
  readonly native: () => Promise<Value>;
  /** Undefined where the tool found nothing to do, which saves starting it again. */
  readonly json?: PlanJson;
}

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
    const saved = await this.#savePlan(
      [...args.plan, ...(mode === "destroy" ? ["-destroy"] : [])],
      job.access === "write",
    );
    if (saved.kind === "deferred") return saved;
    const { json, staged } = saved;
    const rewritten = Object.keys(folder.unknown).length > 0;

    const drift = json && args.refreshOnly ? driftOf(json, false).map(({ change }) => change) : [];
    const current = await job.state.outputs();
    const declared = Object.fromEntries([...blocksOf(folder.code, "output").keys()].map((name) => [name, null]));
    const outputs = mode === "destroy" ? {} : { ...declared, ...(json ? plannedOutputs(json, current) : current) };
    const changes = [...drift, ...(json ? changesOf(json) : [])].map((change) => portable(change, staged.dir));
    this.shared.host.addSecret([outputs, json ? exposedSecrets(json) : null]);
    const found = {
      changes,
      outputs,
      display: [job.runner.write(readablePlan(saved.printed, rewritten))],
      notes: await this.#notes(json, rewritten),
      native: saved.native,
    };
    if (rewritten || !job.backendReady) return { kind: "preview", ...found };
    this.#latest = { plan: { kind: "applicable", mode, ...found }, saved, args };
    return this.#latest.plan;
  }

  async drift(): Promise<Findings> {
    const { job } = this;
    if (!job.state.applied) return { changes: [], display: [], notes: [] };
    const saved = await this.#savePlan(sortArguments(job.args, "normal", this.shared.host.projectRoot).plan, false);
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
    if (latest?.plan !== plan || job.access !== "write")
      throw new Error("only a write job's latest plan can be applied");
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
    if ((await rescueState(job)) !== undefined)
      throw new UnsavedState(new Failure(problems).message, this.#pushCommand());
    await this.#guardLocalState(encrypts && result.exitCode === 0);
    if (problems.length > 0) throw new Failure(problems);
    return applied;
  }

  async validate(): Promise<void> {
    this.#latest = undefined;
    const { staged, result } = await this.#run({}, ({ program, dir, variables }) =>
      invoke(program, ["validate", ...(program.flavour === "tofu" ? variables.args : [])], { cwd: dir }),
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
    const before = await statOf(lock);
    try {
      return await use({ cwd: dir, env });
    } finally {
      await refuseUnsavedState(this.job, this.#pushCommand());
      await this.#guardLocalState(false);
      const after = await statOf(lock);
      if (after !== undefined && (after.ino !== before?.ino || after.mtimeMs !== before.mtimeMs))
        await this.#keepLock(lock);
    }
  }

  /** Plans with the tool, as a preview where inputs are unknown. */
  async #savePlan(args: readonly string[], lock: boolean): Promise<Saved | Deferral> {
    const { job, folder } = this;
    const { unknown } = folder;
    this.#latest = undefined;
    let layout: Layout = { backend: await backendFor(job) };
    let root: Scope | undefined;
    if (Object.keys(unknown).length > 0) {
      const early = deferralInCode(new Scope(folder.code), unknown, LOADED_FIRST);
      if (early) return early;
      // Fetched modules may hold providers too, and a mistake in the code must fail rather than wait.
      root = new Scope(await folder.installedCode(await folder.stage(layout)));
      requireReadable(root);
      const deferral = deferralInCode(root, unknown, PROVIDERS);
      if (deferral) return deferral;
      layout = { ...layout, rewrite: rewriteForPreview(folder.code, unknown) };
    }

    const file = join(job.privateDir, "plan.tfplan");
    const options = [
      ...args,
      ...(lock && root === undefined ? [] : ["-lock=false"]),
      "-detailed-exitcode",
      `-out=${file}`,
    ];
    const { staged, result } = await this.#run(layout, ({ program, dir, variables }) => {
      job.runner.activity("planning");
      return invoke(program, ["plan", ...options, ...variables.args], { cwd: dir, capture: true });
    });
    const { program, dir } = staged;
    if (result.exitCode !== 0 && !(result.exitCode === 2 && (await statOf(file)))) {
      const errors = toolErrors(result.tail);
      const deferral = deferralInErrors(errors, root ?? new Scope(folder.code), unknown, job.pendingDependencies);
      if (deferral && !job.runner.signal.aborted) return deferral;
      throw failed(program, "plan", result, staged.places);
    }
    const native = once(async () => {
      const given = program.flavour === "tofu" ? staged.variables.args : [];
      const shown = await invoke(program, ["show", "-json", ...given, file], { cwd: dir, capture: true });
      if (shown.exitCode !== 0) throw failed(program, "show", shown, staged.places);
      return parseJson(shown.stdout);
    });
    const json = result.exitCode === 2 ? readPlan(await native()) : undefined;
    return { kind: "saved", staged, file, printed: result.stdout, native, json };
  }

  /** Runs a command that changes nothing, and again after mending what it complains of, where that is ours to mend. */
  async #run(
    layout: Layout,
    command: (staged: Staged) => Promise<Finished>,
  ): Promise<{ staged: Staged; result: Finished }> {
    let staged = await this.folder.stage(layout);
    let initialised = false;
    for (;;) {
      await rm(join(this.job.privateDir, "plan.tfplan"), { force: true });
      const result = await command(staged);
      const errors = result.exitCode === 1 ? toolErrors(result.tail) : [];
      if (!initialised && errors.some(({ summary }) => NEEDS_INIT.test(summary))) {
        initialised = true;
        await this.shared.initialiser.run(staged, [layout.backend ? "-lock=false" : "-backend=false"]);
      } else if (await this.folder.secretOutputs.learn(errors)) {
        staged = await this.folder.stage(layout);
        initialised = false;
      } else return { staged, result };
    }
  }

  async #notes(json: PlanJson | undefined, rewritten: boolean): Promise<string[]> {
    const late = json && rewritten ? lateReads(json) : [];
    const { lock_file } = this.settings;
    const unlocked = lock_file !== undefined && (await statOf(this.folder.lockFile)) === undefined;
    return [
      ...(late.length > 0
        ? [`${late.join(", ")} can't be read yet, so a change that follows from it may not happen`]
        : []),
      ...(unlocked
        ? [`${lock_file} does not exist: \`stackctl exec ${this.job.id} -- tofu providers lock\` writes it`]
        : []),
    ];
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
function portable(change: Change, dir: string): Change {
  if (change.after === undefined) return change;
  const after = mapLeaves(change.after, (leaf) => (typeof leaf === "string" ? leaf.replaceAll(dir, ".") : leaf));
  return { ...change, after };
}

/** A preview rests on our own reading of the code, so a file that only the tool can read rules it out. */
function requireReadable({ code }: Scope): void {
  for (const { dir, files } of modulesOf(code)) {
    const file = files.find(({ error }) => error !== undefined);
    if (file === undefined) continue;
    const place = `${relative(code.dir, join(dir, file.name))} line ${file.error?.line}`;
    throw failure("unreadable-code", `can't preview this stack, because stackctl can't read the syntax of ${place}`, {
      hint: "apply its dependencies first, and please report this",
    });
  }
}
