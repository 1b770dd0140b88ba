import { join } from "node:path";
import type { Position } from "../../core/diagnostics.ts";
import { needed } from "../hcl/evaluate.ts";
import { Gap, list, type Term, type TermMap, truth } from "../hcl/term.ts";
import { type Config, type Located, unitFolder } from "../terragrunt/config.ts";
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
  readonly settings: TermMap;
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
  config: Config,
  folder: WorkFolder,
  module: Module,
  outputsOf: OutputNames,
): Draft {
  listUntranslated(unit, config);
  const extra = translateExtraArguments(unit, config, folder.moduleDir);
  const { key, home, deployAs } = translateBackend(unit, config, module, extra.envVars.get("AWS_PROFILE"));
  const lockFile = join(unit.dir, ".terraform.lock.hcl");
  const ownLock = folder.moduleDir !== unit.dir && unit.repository.exists(lockFile) && unit.repository.isOwn(lockFile);
  // stackctl writes the backend itself. The empty text still hides the module's file of that name.
  const generated = [...folder.added].flatMap(([name, { content }]): [string, Term][] => {
    if (name !== module.backend?.soleIn || !home) return [[name, content]];
    return folder.moduleDir && folder.moduleDir !== unit.dir && unit.repository.exists(join(folder.moduleDir, name))
      ? [[name, ""]]
      : [];
  });

  const settings = present<Term>({
    source: folder.source,
    ...translateRunRules(unit, config),
    aws: deployAs,
    tofu: present<Term>({
      binary: config.attribute("terraform_binary")?.value,
      state_key: key,
      lock_file: ownLock ? unit.repository.relative(lockFile) : undefined,
      var_files: extra.varFiles,
    }),
    inputs: translateInputs(unit, config, module, extra, outputsOf),
    env_vars: Object.fromEntries([...extra.envVars].filter(([name]) => !/^(TF_VAR_|AWS_PROFILE$)/.test(name))),
    hooks: translateHooks(unit, config),
    generate: Object.fromEntries(generated),
  });
  const declared = module.complete ? new Set(module.variables.keys()) : undefined;
  return { unit, settings, home, declared, after: predecessors(unit, config) };
}

function predecessors(unit: Unit, config: Config): Located<string>[] {
  const found: Located<string>[] = [];
  const add = (at: Position, paths: () => readonly Term[]): void => {
    unit.part(at, () => found.push(...paths().map((path) => ({ value: unitFolder(unit.dir, path), at }))));
  };
  for (const { value, at } of config.dependencies()) {
    add(at, () => (truth(needed(value.enabled ?? true)) ? [value.config_path ?? null] : []));
  }
  for (const { value, at } of config.layers().flatMap((layer) => layer.ownSections("dependencies"))) {
    add(at, () => list(needed(value.paths ?? [])));
  }
  return found;
}

function listUntranslated(unit: Unit, config: Config): void {
  const bodies = config
    .layers()
    .flatMap(({ body }) => [body, ...body.blocks.filter(({ type }) => type === "terraform")]);
  for (const { attributes, blocks } of bodies) {
    for (const [name, { at }] of [...attributes, ...blocks.map((block) => [block.type, block] as const)]) {
      if (LEFT_OUT.has(name)) unit.note(`\`${name}\` is left out: it only concerns Terragrunt`, at, "left-out");
      else if (!TRANSLATED.has(name)) unit.gaps.push(new Gap(`\`${name}\` has no equivalent`, at));
    }
  }
}
