import type { ToolSchema } from "../config/model.ts";
import type { Diagnostic, Position } from "../core/diagnostics.ts";
import type { Change, LogSpan, PlanDetails } from "../core/results.ts";
import type { Value, ValueMap } from "../core/values.ts";
import type { Env, Runner } from "../host/runner.ts";
import type { Sources } from "../host/sources/index.ts";
import type { StateStore } from "../state/store.ts";

/** A tool, as the registry holds it. Every command loads this, so all but the schema waits behind `load`. */
export interface Adapter extends ToolSchema {
  /** Whether it can plan with unknown inputs. If not, the engine defers the stack. */
  readonly previewsUnknowns: boolean;
  /** Whether `apply` does exactly what an earlier plan of the session said, however long ago that was. */
  readonly savesPlans: boolean;
  /** The file in the module's folder where the tool leaves state that it could not save. */
  readonly unsavedStateFile?: string;
  /** Called once for a run, so a driver may keep what its stacks share. */
  load(host: DriverHost): Promise<Driver>;
}

export interface DriverHost {
  /** Absolute, as are all paths here. Paths in a tool's settings are relative to it. */
  readonly projectRoot: string;
  /** The tool's own folder in `.stackctl/`, shared by its stacks and by other runs. It may not exist yet. */
  readonly cacheDir: string;
  /** The caller's environment. */
  readonly env: Env;
  /** The run's remote sources, so that each ref is resolved once. */
  sources(): Sources;
  /** Masks a secret that the adapter came across in whatever is printed from now on. */
  addSecret(value: Value): void;
  /** Marks each string that holds a secret of this run, for outputs that a tool copied without their mark. */
  conceal(value: Value): Value;
  /** Masks the old value wherever a change puts a credential in its place. Call it before a plan is printed. */
  addReplaced(before: Value, after: Value): void;
}

/** Problems are thrown as a `Failure`, with the tool's own message where there is one. */
export interface Driver {
  /** What a module declares. Starts no process. */
  describe(module: Module): Promise<ModuleInterface>;
  /** The files that decide what a stack does. Starts no process. Asked again once a hook has changed files. */
  files(module: Module, stack: StackSketch): Promise<StackFiles>;
  /** Drops whatever `describe` and `files` have remembered of modules, because a hook or an apply has changed files. */
  filesChanged?(): void;
  /**
   * The commit or version that each moving reference in the module's code stands for, by its address. The answers hold
   * for the whole run, and count as source.
   */
  revisions?(module: Module, stack: StackSketch): Promise<Readonly<Record<string, string>>>;
  /**
   * Matches the names of files and folders that the tool keeps for itself in a work copy, such as `.terraform`. They
   * stay there between runs, and never reach the repository.
   */
  readonly toolFiles?: RegExp;
  /** Signs, in a module's code and folder, that the bare tool keeps this stack's state somewhere else than `location`. */
  stateElsewhere?(module: Module, stack: StackSketch, place: StateAccess): Promise<readonly StateElsewhere[]>;
  /** Whether a module declares most of the resources in a state, so that it may be a later version of what wrote it. */
  declaresMostOf?(module: Module, stack: StackSketch, state: StateAccess): Promise<boolean>;
  /** What a stack's hooks need in their environment to reach what its tool reaches, such as its cluster. */
  hookEnv?(place: Workplace & Pick<Job, "id" | "settings" | "positionOf">): Promise<Env>;
  /** Called when a command that was given `hookEnv` has ended, well or not, to keep what it wrote there. */
  hookEnded?(place: Workplace): Promise<void>;
  /** Where a stack's state is. Reads no state. */
  locate(stack: StackPlace): Promise<StateLocation>;
  /** Writes nothing to the store, and starts no process if it can be helped. */
  readState(access: StateAccess): Promise<StateSnapshot>;
  /** Who holds the tool's own lock, in words. */
  lockHolder(access: StateAccess): Promise<string | undefined>;
  /** Clears the tool's own lock. */
  unlock(access: StateAccess): Promise<void>;
  /** Clears what else a write that was cut off can leave in the tool's way, and says what that was. */
  mend?(access: StateAccess): Promise<string | undefined>;
  /**
   * Copies state, checks the copy, and only then removes the original. Cut off at any step it loses nothing, and
   * run again it finishes. It refuses to overwrite a different state.
   */
  moveState(from: StateAccess, to: StateAccess): Promise<void>;
  /**
   * For a tool that can throw `UnsavedState`. Undefined once the state holds what a rescue file holds; until then,
   * the tool's command that puts such a file back, as `["tofu", "state", "push"]`.
   */
  unpushed?(access: StateAccess, rescued: Buffer): Promise<readonly string[] | undefined>;
  /** Rescued state as the tool's push command takes it, where that is not as it was saved. */
  pushable?(access: StateAccess, rescued: Buffer): Promise<string | undefined>;
  /** The program that runs a stack with these settings, and its version, for `requires` and `doctor`. */
  version(settings: ValueMap, runner: Runner): Promise<{ readonly program: string; readonly version: string }>;
  /** Readies the work folder. */
  prepare(job: Job): Promise<Session>;
}

export interface Module {
  readonly dir: string;
  /** The top of the tree that holds `dir`: the repository, the project, or the checkout of a remote source. */
  readonly tree: string;
  /** The stack's `generate`: strings, some secret, by a relative path that stays inside the folder. */
  readonly generated: ValueMap;
}

export interface ModuleInterface {
  /** Undefined where the tool takes any input. */
  readonly inputs?: ReadonlyMap<string, { readonly sensitive: boolean }>;
  /** Undefined where only running the tool tells. */
  readonly outputs?: ReadonlySet<string>;
  /** Declared inputs that the caller's environment sets. The stack's own inputs go over them. */
  readonly inherited?: (env: Env) => ValueMap;
}

/** What is known of a stack before any other has run. */
export interface StackSketch {
  readonly id: string;
  /** The tool's block. It may have unknown leaves. */
  readonly settings: ValueMap;
  /** Its inputs, `TF_VAR_*` included. What needs an output or a secret store is unknown. Evaluated on demand. */
  inputs(): Promise<ValueMap>;
  /** The caller's environment, under those of the stack's `env_vars` that are known. */
  env(): Promise<Env>;
}

/** State that stackctl would not use, and whose resources it would therefore make again. */
export interface StateElsewhere {
  /** Completes "it has no state here, but …". */
  readonly finding: string;
  /** How to have stackctl use that state. */
  readonly remedy: string;
  readonly at?: Position;
}

/** All paths are absolute, and start with the module's `tree` or the project's root as those were given. */
export interface StackFiles {
  /** The module and all that it reads. Environments that run the same code have the same list. */
  readonly source: readonly string[];
  /** Files that this stack's settings name, such as var files or an inventory. They count as inputs. */
  readonly settings: readonly string[];
  /** Further folders that are code, as the module's own is: called modules, shared roles. The work copy has them whole. */
  readonly folders?: readonly string[];
  /**
   * Files and folders that the code names, or that the tool loads by itself. They need not exist yet. The work copy has
   * them whole and with no link in them, installed packages included. Only here does a file that git ignores count.
   */
  readonly named?: readonly string[];
  /** Paths that the code writes. The work copy has real folders down to them, so a plan writes nothing outside it. */
  readonly written?: readonly string[];
  /** The two lists as release 0.1 made them, where they differ. Its receipts and approvals hold digests of these. */
  readonly firstRelease?: Pick<StackFiles, "source" | "settings">;
}

/**
 * A stack's private copy of the run's snapshot, in the repository's layout, with its generated files. All that
 * `StackFiles` lists is real, and other paths are links to the repository. A tool reads users' files only from here.
 * What an apply or `exec` writes here is delivered to the repository afterwards.
 */
export interface WorkCopy {
  /** The module's folder. It has no symlink in its path. */
  readonly dir: string;
  /** The project's root, against which paths in settings are resolved. */
  readonly projectDir: string;
  /**
   * Lays files of stackctl's own over the module, by their paths from `dir`, in place of those of the previous call.
   * A secret one is a link into the private folder. None of them is ever delivered.
   */
  add(files: ValueMap): void;
  /** The user's own path for one in the copy. Any other path is returned as it is. */
  original(path: string): string;
  /** The places at or below a path of the copy that are only links to the repository, which many programs skip. */
  linksIn(path: string): string[];
}

export interface StackPlace {
  readonly project: string;
  readonly id: string;
  /** The tool's locating settings. */
  readonly locator: ValueMap;
  readonly store: StateStore;
  /** Costs a download for a remote source. */
  moduleDir(): Promise<string>;
}

/** Kept in receipts, so that state can be read, moved and unlocked after its stack has left the files. */
export interface StateLocation {
  /** For people, and for telling locations apart. The same in every checkout. */
  readonly uri: string;
  /** What the adapter needs to find it again, such as its key in the store. */
  readonly details: Readonly<Record<string, string>>;
}

/** A private folder and the means to run a tool in it. */
export interface Workplace {
  /** This stack's alone while the run lasts. It is kept between runs, so nothing secret may stay in it. */
  readonly workDir: string;
  /** For files that hold secrets, plan files among them. Private, at a stable path, and removed when the run ends. */
  readonly privateDir: string;
  /** The caller's environment, under the stack's identity and `env_vars`. */
  readonly env: Env;
  /** See `ToolIdentity`. */
  readonly stateProfile?: string;
  readonly runner: Runner;
}

export interface StateAccess {
  readonly id: string;
  readonly location: StateLocation;
  readonly store: StateStore;
  /** One of the tool's settings, such as a passphrase, evaluated on demand. Undefined for an orphan. */
  setting(key: string): Promise<Value | undefined>;
  /** For state that only the tool can read. It runs as the store's identity, apart from the stack's own folder. */
  workplace(): Promise<Workplace>;
  /** For state whose key the module's code gives. Undefined for an orphan. */
  readonly code?: StateCode;
}

/** The parts of a stack that can hold the key of its state. Each is evaluated on demand. */
export interface StateCode {
  module(): Promise<Module>;
  /** The stack's `env_vars` that are known. */
  env(): Promise<Env>;
  /** Only these inputs are evaluated. */
  inputs(names: ReadonlySet<string>): Promise<ValueMap>;
}

export interface StateSnapshot {
  /** Whether there is any state, even an empty one. */
  readonly exists: boolean;
  /** Whether it holds anything: a resource or an output. */
  readonly applied: boolean;
  /** Changes whenever the state moves on. It is shown and stored, so it gives no secret away. */
  readonly version?: string;
  /** With secrets marked. */
  outputs(): Promise<ValueMap>;
}

/** One stack in one run. */
export interface Job extends Workplace {
  readonly project: string;
  readonly id: string;
  /** Where the user keeps it, for messages. Its files may have changed since the run began: read them from `copy`. */
  readonly module: Module;
  /** Made on first use. */
  copy(): Promise<WorkCopy>;
  /** The tool's block of settings: valid, known, and perhaps secret in places. */
  readonly settings: ValueMap;
  /** Only declared ones. Unknown leaves come only to an adapter that `previewsUnknowns`, or for `validate`. */
  readonly inputs: ValueMap;
  /** What followed `--` on the command line. */
  readonly args: readonly string[];
  /** With `read`, nothing may be written to the store, not even a lock, and `apply` is never called. */
  readonly access: "read" | "write";
  readonly store: StateStore;
  /** False while the bucket, table or key is missing, which only a `read` job meets. */
  readonly backendReady: boolean;
  readonly location: StateLocation;
  /** As read just before this job. */
  readonly state: StateSnapshot;
  /** Dependencies with changes planned but not applied. While there are any, a missing data source, host or cluster defers. */
  readonly pendingDependencies: readonly string[];
  /** Whether the last apply was complete, with today's source and inputs, and the state has not moved since. */
  receiptMatches(): Promise<boolean>;
  /** Where a setting, such as `["inputs", "cidr"]`, stands in the user's files. */
  positionOf(path: readonly string[]): Position;
  /** Where to keep state that the tool could not save. It is outside `.stackctl/`, and its folder may not exist yet. */
  readonly rescueFile: string;
}

export interface Session {
  plan(mode: "normal" | "destroy"): Promise<ApplicablePlan | Preview | Deferral>;
  /** What was changed outside since the last apply, and not what the files would change. Writes nothing. */
  drift(): Promise<DriftFindings>;
  /** Takes the session's latest plan. Called also when it has no changes, where it should do as little as is right. */
  apply(plan: ApplicablePlan): Promise<Applied>;
  /** Checks the source. Needs no state, credentials, host or cluster. */
  validate(): Promise<void>;
  /** Lets `use` run any command against this stack, as the tool would see it, and then keeps what should be kept. */
  exec<T>(
    use: (place: { readonly cwd: string; readonly env: Env }) => Promise<T>,
    command?: readonly string[],
  ): Promise<T>;
}

export interface Findings {
  /** Empty exactly when there is nothing to report. */
  readonly changes: readonly Change[];
  /** The same for people: the tool's own plan, or a diff that the adapter wrote to the log. */
  readonly display: readonly LogSpan[];
  readonly notes: readonly string[];
}

export interface DriftFindings extends Findings {
  /** Why part of the stack could not be compared. With it, having found no change does not mean that there is none. */
  readonly unjudged?: string;
}

export interface Plan extends Findings {
  /** Every output that the stack will have, null ones too. One unknown value where not even the names are known. */
  readonly outputs: Value;
  /** The tool's own plan, for policies. It may hold secrets. */
  native(): Promise<Value>;
  /** What approvals need to know beyond the changes. */
  readonly details?: PlanDetails;
}

/** Made from known inputs against the real backend. */
export interface ApplicablePlan extends Plan {
  readonly kind: "applicable";
  readonly mode: "normal" | "destroy";
}

/** True, but made from unknown inputs or against a stand-in for the backend. It can't be applied. */
export interface Preview extends Plan {
  readonly kind: "preview";
}

export interface Deferral {
  readonly kind: "deferred";
  /** Completes "deferred because …". */
  readonly reason: string;
  /** The outputs, or failing that the stacks, that it waits for. */
  readonly waitsFor: readonly string[];
}

export interface Applied {
  /** False where arguments narrowed the work, as `-target` does. */
  readonly complete: boolean;
  /** What was really done, where a plan can't know it all. By default, the plan's changes. */
  readonly changes?: readonly Change[];
  readonly notes: readonly string[];
}

/** Thrown by `apply` with state that the tool could not save. */
export class UnsavedState extends Error {
  constructor(
    toolMessage: string,
    /** The tool's command that puts a file's state back, as `["tofu", "state", "push"]`. */
    readonly pushCommand: readonly string[],
    /** `file` is undefined where no disk took it. `ifLost` is the error for state that is then kept nowhere. */
    readonly rescued: { readonly state: Buffer; readonly file?: string; readonly ifLost: Diagnostic },
  ) {
    super(toolMessage);
  }
}
