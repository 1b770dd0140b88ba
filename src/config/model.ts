import type { ZodObject } from "zod";
import type { BackendConfig, SettingsByCloud } from "../core/backend.ts";
import type { Diagnostic, Position } from "../core/diagnostics.ts";
import type { Fulfil, ReadSecret } from "../core/requests.ts";
import type { Value, ValueMap } from "../core/values.ts";
import type { PortableSetting } from "./portable.ts";

/** What config must know of a tool. Its settings stand under its name in a stack. */
export interface ToolSchema {
  readonly name: string;
  readonly settings: ZodObject;
  /** The programs that can run it. `requires` knows the first by the tool's name, and the others by their own. */
  readonly programs?: readonly { readonly name: string }[];
  /** The settings that locate state, and so can't use outputs. */
  readonly locating: readonly string[];
}

/** What config must know of a cloud. See `Cloud`. */
export interface CloudSchema {
  readonly name: string;
  readonly title: string;
  readonly settings: ZodObject;
  readonly secrets: Readonly<Record<string, { readonly arity: number }>>;
}

/** What config must know of a state backend. See `Backend`. */
export interface BackendSchema {
  readonly name: string;
  readonly title: string;
  readonly settings: ZodObject;
  readonly required: Readonly<Record<string, string>>;
  readonly impliedBy?: string;
  configure(
    written: Readonly<Record<string, unknown>>,
    project: { root: string; clouds: SettingsByCloud },
  ): BackendConfig;
  effective(config: BackendConfig): Readonly<Record<string, unknown>>;
}

/** The members of the three registries. */
export interface Members {
  /** The first is the default. */
  readonly tools: readonly ToolSchema[];
  readonly clouds: readonly CloudSchema[];
  /** The last is the default. */
  readonly backends: readonly BackendSchema[];
}

export interface LoadOptions extends Members {
  /** Absolute: the folder of `stackctl.yaml`. */
  readonly root: string;
  /** Answers everything but outputs, the same way for the whole run, so what is computed from it can be kept. */
  readonly fulfil: Fulfil;
  /** Told of each secret and `Credential` that an expression yields, so that it can be masked in what tools print. */
  readonly onSecret: (secret: Value) => void;
}

/** Every method below evaluates only what it needs, and throws a `Failure` with all the problems that it met. */
export interface Project {
  readonly root: string;
  readonly name: string;
  readonly requires: ReadonlyMap<string, { readonly range: string; readonly at: Position }>;
  readonly environments: ReadonlyMap<string, Environment>;
  /** By id, disabled stacks too. */
  readonly stacks: ReadonlyMap<string, StackDefinition>;
  /** The YAML files that it was loaded from, relative to the root. */
  readonly files: readonly string[];
  /**
   * Fails for a misspelt var, release key or `env.yaml`. Loading does not, because an older commit that has one must
   * still be compared with the commit that puts it right.
   */
  checkSpelling(): void;
}

/** A key of a map that layers merge, where it is first written. */
export interface WrittenKey {
  readonly name: string;
  readonly at: Position;
  /** Whether a map that has this key has that one too. */
  isBeside(other: string): boolean;
}

export interface Environment {
  readonly name: string;
  readonly slug: string;
  /** Relative to the root, as is `file`, its `env.yaml`, which alone can hold `release`. */
  readonly dir: string;
  readonly file: string;
  readonly stacks: readonly StackDefinition[];
  clouds(): Promise<SettingsByCloud>;
  state(): Promise<StateSettings>;
  /** `from` names an environment that exists, and the chain has no loop. */
  promotion(): Promise<{ readonly from: string; readonly gate: boolean } | undefined>;
  release(): Promise<ValueMap>;
  /** The keys that are written out under `defaults.inputs`. */
  defaultInputs(): readonly WrittenKey[];
  /** Release values as receipts keep and compare them: with a placeholder for each credential that went into them. */
  withoutCredentials(release: ValueMap): ValueMap;
}

export interface StateSettings {
  readonly backend: BackendConfig;
  readonly mustExist: boolean;
  readonly readRole?: string;
}

/** Whether the stack's module takes an input. Inputs from `defaults` that it doesn't take are never evaluated. */
export type Accepts = (input: string) => Promise<boolean>;

export interface StackDefinition {
  readonly id: string;
  readonly name: string;
  readonly environment: Environment;
  readonly at: Position;
  /** Whether any layer gives it a locating setting. Known without evaluating anything; may err towards true. */
  readonly relocated: boolean;
  enabled(): Promise<boolean>;
  outline(): Promise<Outline>;
  /** Its edges, each to an enabled stack. Reads no secret. `accepts` is asked only about defaults that use outputs. */
  dependencies(accepts: Accepts): Promise<readonly Dependency[]>;
  /** Its settings, given a way to answer requests for outputs. By default the project's `fulfil` reads secrets. */
  view(outputs: Fulfil, secrets?: ReadSecret): StackView;
  /**
   * All its final settings with no output or secret read. A value that needs one stands as text that changes when
   * the value could: its expression, with the known values that it may read. For comparing commits or environments.
   * What `secret()` holds keeps its mark, so compare the result through `reveal` and show it through `redact`.
   */
  symbolic(accepts: Accepts): Promise<ValueMap>;
  /** What an approval binds. See `portableSettings`. */
  portable(known: Readonly<Record<string, ValueMap>>, accepts: Accepts): Promise<PortableSetting[]>;
  /** Its inputs, those that the module declares, with no output or secret store read: what needs one is unknown. */
  earlyInputs(declared: ReadonlySet<string> | undefined): Promise<ValueMap>;
  /** Where the value at a path, such as `inputs.tags.env` or `vars.cidr`, came from. Reads no output or secret. */
  explain(path: string, options?: ExplainOptions): Promise<Explanation>;
  /** Where a setting, such as `["inputs", "cidr"]`, was last written; else its nearest parent, or the stack. */
  positionOf(path: readonly string[]): Position;
}

/** What shapes the graph or locates state. Nothing here is unknown or secret. */
export interface Outline {
  readonly tool: string;
  readonly source: string;
  readonly labels: Readonly<Record<string, string>>;
  /** The environment's, under the stack's own. */
  readonly clouds: SettingsByCloud;
  /** The tool's locating settings. */
  readonly locator: ValueMap;
}

export interface Dependency {
  readonly id: string;
  /** The outputs that cross this edge: none for `depends_on`, and `*` where the key isn't fixed. */
  readonly outputs: readonly string[];
  readonly at: Position;
}

export interface StackView {
  /** One top-level key, checked against its schema as far as it is known. Undefined if no layer sets it. */
  setting(key: string): Promise<Value | undefined>;
  /**
   * One key of the tool's block, such as a passphrase, with the rest of the block left unevaluated. State is read
   * through these, so their secrets are read also by a command that reads no others.
   */
  toolSetting(key: string): Promise<Value | undefined>;
  /** Everything but the outline and the inputs. */
  settings(): Promise<StackSettings | { readonly waitsFor: readonly string[] }>;
  /**
   * With the names that the module declares, an undeclared input is left out if only `defaults` sets it, and is
   * otherwise an error. With `undefined`, all are taken. Those in `given` replace what the files say, unevaluated.
   */
  inputs(declared: ReadonlySet<string> | undefined, given?: ValueMap): Promise<ValueMap>;
  /** What the calls so far have read, directly or through vars: outputs by stack id, and top-level release keys. */
  used(): { readonly outputs: Readonly<Record<string, ValueMap>>; readonly release: ValueMap };
}

export type HookName = `${"before" | "after"}_${"plan" | "apply" | "destroy"}` | "on_error";

/** A value in `envVars`, `generate` or a hook is a string or a secret string. */
export interface StackSettings {
  readonly envVars: ValueMap;
  readonly generate: ValueMap;
  readonly reads: readonly string[];
  readonly hooks: Readonly<Partial<Record<HookName, readonly (readonly Value[])[]>>>;
  readonly retry?: { readonly errors: readonly RegExp[]; readonly attempts: number; readonly delayMs: number };
  readonly timeoutMs?: number;
  readonly protect: boolean;
  readonly policy?: string;
  /** The block under the tool's name: valid for its schema, with numbers turned to text where it wants strings. */
  readonly tool: ValueMap;
}

export interface ExplainOptions {
  /** Whether the module marks an input sensitive, in which case no literal that goes into it is shown. */
  readonly sensitive?: (input: string) => Promise<boolean>;
}

/** What one layer says of a value. */
export interface Step {
  readonly at: Position;
  /** `defaults`, `template NAME`, `stack`, or the top-level key: `vars`, `release`, `state`, `promotion` or a cloud. */
  readonly role: string;
  /** The path that it sets: the value's own, or a parent's where it sets or removes that as a whole. */
  readonly path: string;
  /** What it says, on one line. Literals that are, or go into, secrets are hidden. Empty for `!unset`. */
  readonly text: string;
  readonly tag?: "replace" | "append" | "unset";
  /** False if a higher layer overrode it. Several win where maps merge or lists are appended to. */
  readonly won: boolean;
}

export interface Provenance {
  readonly path: string;
  /** Lowest first. Empty for a setting that is left at its default. */
  readonly steps: readonly Step[];
  /** The `vars`, `release` and cloud settings that its expressions read. Each stands once, under its first reader. */
  readonly sources: readonly Provenance[];
  /** The outputs that its expressions may read, with `*` for all of a stack's. */
  readonly outputs: readonly { readonly stack: string; readonly key: string; readonly at: Position }[];
}

/** A value and its history, with no secret in it. */
export interface Explained extends Provenance {
  readonly id: string;
  /** Undefined if it is not set, or could not be evaluated. */
  readonly value?: Value;
  readonly secret: boolean;
  readonly waitsFor: readonly string[];
  /** What the layers alone don't tell. */
  readonly notes: readonly string[];
  /** Why it could not be evaluated. Its layers are still shown, since that is when people ask. */
  readonly problems: readonly Diagnostic[];
}

export interface Explanation extends Provenance {
  /** The final value, with secrets marked. Undefined if it is not set. */
  value(outputs: Fulfil, secrets?: ReadSecret): Promise<Value | undefined>;
}
