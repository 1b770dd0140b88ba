import { join } from "node:path";
import type { Value, ValueMap } from "../../core/values.ts";
import { Gap } from "../symbolic/term.ts";
import type { Located, Settings } from "../terragrunt/settings.ts";
import { type Backend, translateBackend } from "./backend.ts";
import { translateExtraArguments } from "./extra-arguments.ts";
import { translateHooks } from "./hooks.ts";
import { type OutputNames, translateInputs } from "./inputs.ts";
import type { Module } from "./module.ts";
import { translateRunRules } from "./run-rules.ts";
import { present, type Unit } from "./unit.ts";
import type { WorkFolder } from "./work-folder.ts";

/** A stack that has no name yet, and so refers to others by their folders. */
export interface Draft {
  readonly unit: Unit;
  readonly settings: ValueMap;
  readonly home?: Backend["home"];
  /** The variables of its module, if they are all known. */
  readonly declared?: ReadonlySet<string>;
  /** The folders that it runs after. */
  readonly after: readonly Located<string>[];
}

const TRANSLATED = new Set(
  `include locals inputs terraform remote_state generate dependency dependencies feature exclude errors skip iam_role
   prevent_destroy terraform_binary retryable_errors retry_max_attempts retry_sleep_interval_sec
   source extra_arguments before_hook after_hook error_hook`.split(/\s+/),
);
/** These are about Terragrunt itself. */
const LEFT_OUT = new Set(
  `catalog download_dir terragrunt_version_constraint terraform_version_constraint iam_assume_role_duration
   iam_assume_role_session_name include_in_copy copy_terraform_lock_file update_source_with_cas mutable`.split(/\s+/),
);

export function translateUnit(
  unit: Unit,
  settings: Settings,
  folder: WorkFolder,
  module: Module,
  outputsOf: OutputNames,
): Draft {
  listUntranslated(unit, settings);
  const extra = translateExtraArguments(unit, settings, folder.moduleDir);
  const { key, home, deployAs } = translateBackend(unit, settings, module, extra.envVars.get("AWS_PROFILE"));
  const lockFile = join(unit.dir, ".terraform.lock.hcl");
  const ownLock = folder.moduleDir !== unit.dir && unit.repository.kind(lockFile) && unit.repository.isOwn(lockFile);
  // stackctl writes the backend itself. The empty text still hides the module's file of that name.
  const generated = [...folder.added].flatMap(([name, { content }]): [string, Value][] => {
    if (name !== module.backend?.soleIn || !home) return [[name, content]];
    return folder.moduleDir && folder.moduleDir !== unit.dir && unit.repository.kind(join(folder.moduleDir, name))
      ? [[name, ""]]
      : [];
  });

  const written = present<Value>({
    source: folder.source,
    ...translateRunRules(unit, settings),
    ...deployAs,
    tofu: present<Value>({
      binary: settings.attributes.get("terraform_binary")?.value,
      state_key: key,
      lock_file: ownLock ? unit.repository.relative(lockFile) : undefined,
      var_files: extra.varFiles,
    }),
    inputs: translateInputs(unit, settings, module, extra, outputsOf),
    env_vars: Object.fromEntries([...extra.envVars].filter(([name]) => !/^(TF_VAR_|AWS_PROFILE$)/.test(name))),
    hooks: translateHooks(unit, settings),
    generate: Object.fromEntries(generated),
  });
  const declared = module.complete ? new Set(module.variables.keys()) : undefined;
  return { unit, settings: written, home, declared, after: predecessors(unit, settings) };
}

/** A block in a file that the unit only reads gives no order, unless its outputs are used. */
function predecessors(unit: Unit, { edges }: Settings): Located<string>[] {
  if (!(edges instanceof Gap))
    return edges.filter(({ origin }) => origin !== "read").map(({ dir, at }) => ({ value: dir, at }));
  unit.gaps.push(edges);
  return [];
}

function listUntranslated(unit: Unit, settings: Settings): void {
  const { merged } = settings.config;
  for (const { label, at } of merged.features()) unit.note(`the feature flag "${label}" is fixed at its default`, at);
  const bodies = merged.layers.flatMap(({ file: { body } }) => [
    body,
    ...body.blocks.filter(({ type }) => type === "terraform"),
  ]);
  for (const { attributes, blocks } of bodies) {
    for (const [name, { at }] of [...attributes, ...blocks.map((block) => [block.type, block] as const)]) {
      if (LEFT_OUT.has(name)) unit.note(`\`${name}\` is left out: it only concerns Terragrunt`, at, "left-out");
      else if (!TRANSLATED.has(name)) unit.gaps.push(new Gap(`\`${name}\` has no equivalent`, at));
    }
  }
}
