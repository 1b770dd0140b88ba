import { type Diagnostic, error, Failure, failure, type Position, suggest } from "../core/diagnostics.ts";
import { field, mapEntries, markSecret, Secret, Unknown, type Value } from "../core/values.ts";
import { asBool, asList, asMap, asNumber, asString, type BlockSchema, type Body, invalid } from "../hcl/index.ts";

export type Kind = "string" | "bool" | "number" | "strings" | "map" | "string map" | "any";

/** What a file or a block may hold. */
export interface Shape {
  readonly required?: Readonly<Record<string, Kind>>;
  readonly optional?: Readonly<Record<string, Kind>>;
  readonly blocks?: Readonly<Record<string, Shape>>;
  /** A block with a label may be repeated, and one with none may not. */
  readonly label?: "required" | "optional";
  /** It takes attributes of any name. */
  readonly open?: boolean;
  /** Terragrunt passes over names that it doesn't know here. See `ignoredIn`. */
  readonly lenient?: boolean;
}

const HOOK = { commands: "strings", execute: "strings" } as const;
const HOOK_OPTIONS = { working_dir: "string", suppress_stdout: "bool" } as const;
const hook: Shape = {
  label: "required",
  required: HOOK,
  optional: { ...HOOK_OPTIONS, if: "bool", run_on_error: "bool" },
};

export const TERRAFORM = {
  optional: {
    source: "string",
    include_in_copy: "strings",
    exclude_from_copy: "strings",
    copy_terraform_lock_file: "bool",
    update_source_with_cas: "bool",
    mutable: "bool",
  },
  blocks: {
    extra_arguments: {
      label: "required",
      required: { commands: "strings" },
      optional: {
        arguments: "strings",
        required_var_files: "strings",
        optional_var_files: "strings",
        env_vars: "string map",
      },
    },
    before_hook: hook,
    after_hook: hook,
    error_hook: { label: "required", required: { ...HOOK, on_errors: "strings" }, optional: HOOK_OPTIONS },
  },
} as const satisfies Shape;

/** The attributes of a unit of which the last file to set one wins. */
export const SCALARS = {
  terraform_binary: "string",
  terraform_version_constraint: "string",
  terragrunt_version_constraint: "string",
  download_dir: "string",
  prevent_destroy: "bool",
  iam_role: "string",
  iam_assume_role_duration: "number",
  iam_assume_role_session_name: "string",
  iam_web_identity_token: "string",
} as const;

export const UNIT: Shape = {
  optional: { ...SCALARS, inputs: "map", remote_state: "map", generate: "map" },
  blocks: {
    locals: { open: true },
    include: {
      label: "optional",
      required: { path: "string" },
      optional: { expose: "bool", merge_strategy: "string" },
    },
    terraform: TERRAFORM,
    remote_state: {
      required: { backend: "string", config: "map" },
      optional: { generate: "map", encryption: "map", disable_init: "bool", disable_dependency_optimization: "bool" },
    },
    generate: {
      label: "required",
      required: { path: "string", if_exists: "string", contents: "string" },
      optional: { if_disabled: "string", comment_prefix: "string", disable_signature: "bool", disable: "bool" },
    },
    dependency: {
      label: "required",
      required: { config_path: "any" },
      optional: {
        enabled: "bool",
        skip_outputs: "bool",
        mock_outputs: "any",
        mock_outputs_allowed_terraform_commands: "strings",
        mock_outputs_merge_with_state: "bool",
        mock_outputs_merge_strategy_with_state: "string",
      },
    },
    dependencies: { required: { paths: "strings" } },
    feature: { label: "required", required: { default: "any" } },
    exclude: {
      required: { if: "bool", actions: "strings" },
      optional: { exclude_dependencies: "bool", no_run: "bool" },
    },
    errors: {
      blocks: {
        retry: {
          label: "required",
          required: { retryable_errors: "strings", max_attempts: "number", sleep_interval_sec: "number" },
        },
        ignore: {
          label: "required",
          required: { ignorable_errors: "strings" },
          optional: { message: "string", signals: "map" },
        },
      },
    },
    catalog: { optional: { urls: "strings", default_template: "string", no_shell: "bool", no_hooks: "bool" } },
    engine: { required: { source: "string" }, optional: { version: "string", type: "string", meta: "any" } },
  },
};

const component: Shape = {
  lenient: true,
  label: "required",
  required: { source: "string", path: "string" },
  optional: {
    values: "map",
    no_dot_terragrunt_stack: "bool",
    no_validation: "bool",
    update_source_with_cas: "bool",
    mutable: "bool",
  },
};

/** A file that a stack file includes. */
export const COMPONENTS: Shape = { blocks: { unit: component, stack: component } };

export const STACK: Shape = {
  blocks: {
    ...COMPONENTS.blocks,
    locals: { open: true },
    include: { label: "required", required: { path: "string" } },
  },
};

/** `terragrunt.values.hcl`, and a file of variables. */
export const ATTRIBUTES: Shape = { open: true };

/** Names that Terragrunt once had. */
const ADVICE: Readonly<Record<string, string>> = {
  skip: 'Terragrunt 1.0 removed it: write exclude { if = true, actions = ["all"] }',
  retryable_errors: "Terragrunt 1.0 removed it: write a retry block inside errors",
  retry_max_attempts: "Terragrunt 1.0 removed it: write a retry block inside errors",
  retry_sleep_interval_sec: "Terragrunt 1.0 removed it: write a retry block inside errors",
};

export function kindOf(shape: Shape, name: string): Kind | undefined {
  return field(shape.required ?? {}, name) ?? field(shape.optional ?? {}, name) ?? (shape.open ? "any" : undefined);
}

/** What is wrong with the names in a file or a block. Nothing is evaluated. */
export function checkShape(body: Body, shape: Shape, owner: string, at: Position): void {
  const problems = problemsIn(body, shape, owner, at);
  if (problems.length > 0) throw new Failure(problems);
}

function problemsIn(body: Body, shape: Shape, owner: string, at: Position): Diagnostic[] {
  const problems = nameProblems(body.attributes, shape, owner, at);
  const seen = new Set<string>();
  for (const block of body.blocks) {
    const { type, labels } = block;
    const inner = field(shape.blocks ?? {}, type);
    const problem = (message: string, hint?: string): number =>
      problems.push(error("invalid-unit", message, { at: block.at, hint }));
    if (inner === undefined) {
      problem(
        `${owner} takes no block "${type}"`,
        field(ADVICE, type) ?? suggest(type, Object.keys(shape.blocks ?? {})),
      );
      continue;
    }
    if (labels.length > (inner.label ? 1 : 0)) problem(`this ${type} block has a label too many`);
    if (labels.length === 0 && inner.label === "required") problem(`this ${type} block needs a label`);
    const name = [type, ...labels.map((label) => `"${label}"`)].join(" ");
    const mayRepeat = labels.length > 0 && !["generate", "unit", "stack"].includes(type);
    if (seen.has(name) && !mayRepeat) problem(`${owner} has a second ${name} block`);
    seen.add(name);
    problems.push(...problemsIn(inner.lenient ? knownPart(block, inner) : block, inner, name, block.at));
  }
  return problems;
}

function knownPart({ attributes }: Body, shape: Shape): Body {
  return { attributes: new Map([...attributes].filter(([name]) => kindOf(shape, name))), blocks: [] };
}

/** The names in a `unit` or `stack` block that mean nothing to Terragrunt. */
export function ignoredIn({ attributes, blocks }: Body): { readonly name: string; readonly at: Position }[] {
  const unknown = [...attributes.values()].filter(({ name }) => !kindOf(component, name));
  return [...unknown, ...blocks.flatMap(({ type, at }) => (type === "autoinclude" ? [] : { name: type, at }))];
}

export function nameProblems(
  attributes: ReadonlyMap<string, { readonly at: Position }>,
  shape: Shape,
  owner: string,
  at: Position,
): Diagnostic[] {
  const problems: Diagnostic[] = [];
  for (const [name, attribute] of attributes) {
    if (kindOf(shape, name) !== undefined) continue;
    const hint = field(ADVICE, name) ?? suggest(name, Object.keys({ ...shape.required, ...shape.optional }));
    problems.push(error("invalid-unit", `${owner} takes no attribute "${name}"`, { at: attribute.at, hint }));
  }
  for (const name of Object.keys(shape.required ?? {})) {
    if (!attributes.has(name)) problems.push(error("invalid-unit", `${owner} needs "${name}"`, { at }));
  }
  return problems;
}

/** JSON can't show which keys are blocks. An `include` with no label is told by its `path`. */
export function jsonSchema({ blocks = {} }: Shape): BlockSchema {
  return mapEntries(blocks, (shape) => ({
    labels: shape.label === "optional" ? (keys) => (keys.includes("path") ? 0 : 1) : shape.label ? 1 : 0,
    blocks: jsonSchema(shape),
  }));
}

/** A secret list or map comes back with its items secret, so that it has the same shape as any other. */
export function convert(value: Value, kind: Kind, secret = false): Value {
  if (kind === "any" || value === null || value instanceof Unknown) return value;
  if (value instanceof Secret) return convert(value.reveal(), kind, true);
  const mark = (item: Value): Value => (secret ? markSecret(item) : item);
  const text = (item: Value): Value => {
    if (item === null) throw invalid("a string is needed here, and this has a null");
    return convert(item, "string", secret);
  };
  switch (kind) {
    case "string":
      return mark(asString(value));
    case "bool":
      return asBool(value);
    case "number":
      return asNumber(value);
    case "strings":
      return asList(value).map(text);
    case "string map":
      return mapEntries(asMap(value), text);
    case "map":
      return secret ? mapEntries(asMap(value), mark) : asMap(value);
  }
}

export function oneOf<const T extends string>(value: string, choices: readonly T[], name: string, at: Position): T {
  const choice = choices.find((candidate) => candidate === value);
  if (choice !== undefined) return choice;
  throw failure("invalid-unit", `${name} can't be "${value}"`, { at, hint: suggest(value, choices) });
}
