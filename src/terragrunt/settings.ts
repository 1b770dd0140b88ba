import { join } from "node:path";
import type { StackSettings } from "../config/model.ts";
import type { CopiedFile, ModuleHooks } from "../config/module-settings.ts";
import { WEB_IDENTITY } from "../core/backend.ts";
import { type Diagnostic, failure, warning } from "../core/diagnostics.ts";
import { groupBy } from "../core/group-by.ts";
import { fromPlain } from "../core/json.ts";
import {
  hasSecret,
  hasUnknown,
  mapEntries,
  markSecret,
  reveal,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  waitsFor,
} from "../core/values.ts";
import { inTurn } from "../hcl/index.ts";
import { statOf } from "../host/files.ts";
import { passedOn } from "./arguments.ts";
import type { Config } from "./config.ts";
import { EARLY_COMMANDS, errorRules, hooksFor } from "./hooks.ts";
import { awsSettingsOf } from "./identity.ts";
import { knownField } from "./layer.ts";
import type { Resolution } from "./resolution.ts";
import type { SCALARS } from "./schema.ts";
import { asEnvironmentText } from "./variables.ts";
import { meetsConstraint, TERRAGRUNT_VERSION } from "./versions.ts";
import { CODE_FILE, LOCK_FILE } from "./work-folder.ts";

const RUNS_TOOL = ["plan", "apply", "destroy"];

/** The code that goes over the module, which the engine must read, and all that is generated. */
export async function generatedFiles(resolution: Resolution): Promise<ValueMap> {
  const folder = await resolution.folder();
  const names = [...folder.added].flatMap(([name, file]) => ("text" in file || CODE_FILE.test(name) ? [name] : []));
  return Object.fromEntries(names.map((name) => [name, folder.read(name).text]));
}

/** The rest of the unit's own files. */
async function copiedFiles(resolution: Resolution): Promise<Record<string, CopiedFile>> {
  const { repository } = resolution.config.reading;
  const entries = [...(await resolution.folder()).added].flatMap(([name, file]) => {
    if ("text" in file || CODE_FILE.test(name)) return [];
    const executable = ((statOf(repository.real(file.path))?.mode ?? 0) & 0o100) !== 0;
    return [[name, { content: repository.read(file.path), executable, secret: /\.tfvars(\.json)?$/.test(name) }]];
  });
  return Object.fromEntries(entries);
}

/** The `tofu` block, without what locates state. */
export async function toolSettings(resolution: Resolution): Promise<ValueMap> {
  const { dir, reading } = resolution.config;
  const { repository, command } = reading;
  const [binary, { files }, folder] = [
    await resolution.binary(),
    await resolution.variables(),
    await resolution.folder(),
  ];
  const lockFile = join(dir, LOCK_FILE);
  // A command of the user's may write the unit's first lock file, and must not put it in a module that others share.
  const ownLock =
    folder.dir !== dir && (repository.kind(lockFile) === "file" || (!RUNS_TOOL.includes(command) && statOf(dir)));
  return fromPlain({
    binary: binary === "tofu" ? undefined : binary,
    var_files: files.length > 0 ? files.map((file) => repository.label(file)) : undefined,
    lock_file: ownLock ? repository.label(repository.real(lockFile)) : undefined,
  }) as ValueMap;
}

/** The hooks by the names that a stack's have, for receipts and for `render`. */
export async function hookCommands(config: Config): Promise<Value> {
  const hooks = await hooksFor(config, [...RUNS_TOOL, "init", ...EARLY_COMMANDS]);
  if (hooks instanceof Unknown) return hooks;
  const named = hooks.flatMap(({ when, commands, words }) =>
    commands.map((command) => ({ name: `${when}_${command}`, words })),
  );
  return mapEntries(Object.fromEntries(groupBy(named, ({ name }) => name)), (list) => list.map(({ words }) => words));
}

export async function isProtected({ merged, reading }: Config): Promise<boolean> {
  return reading.command === "destroy" && (await (await merged.scalar("prevent_destroy"))?.known()) === true;
}

/** `printed` is what the hooks that ran before the unit was read had to say. */
export async function stackSettings(
  resolution: Resolution,
  locator: ValueMap,
  printed: string,
): Promise<StackSettings | { readonly waitsFor: readonly string[] }> {
  const { config } = resolution;
  const [options, envVars, generate] = [
    await resolution.options(),
    await resolution.envVars(),
    await generatedFiles(resolution),
  ];
  const [commands, hooks] = [
    await hookCommands(config),
    await hooksFor(config, [...RUNS_TOOL, "init", "validate", config.reading.command]),
  ];
  if (
    options instanceof Unknown ||
    envVars instanceof Unknown ||
    hooks instanceof Unknown ||
    hasUnknown([envVars, generate, commands])
  ) {
    return {
      waitsFor: waitsFor([...[options, hooks].filter((part) => part instanceof Unknown), envVars, generate, commands]),
    };
  }
  const { args, warnings } = passedOn(options);
  const moduleHooks: ModuleHooks = {
    hooks,
    printed,
    env: hooks.length > 0 ? await hookEnvironment(resolution) : {},
    check: (dir, at) => resolution.checkAfterHooks(dir, at),
  };
  return {
    envVars,
    generate,
    copied: await copiedFiles(resolution),
    reads: [],
    hooks: commands as StackSettings["hooks"],
    moduleHooks,
    writesApart: true,
    marksNoVariable: true,
    errors: await errorRules(config),
    protect: await isProtected(config),
    args,
    warnings: [...warnings, ...(await differences(resolution))],
    tool: { ...(await toolSettings(resolution)), ...locator },
  };
}

/** A hook sees every input that is known, whether or not the module declares it. */
async function hookEnvironment(resolution: Resolution): Promise<ValueMap> {
  const inputs = resolution.config.inputs();
  const entries = await inTurn((await inputs.names()).names, async (name) => {
    const value = (await (await inputs.cell(name))?.value()) ?? null;
    if (hasUnknown(value) || reveal(value) === null) return [];
    const text = asEnvironmentText(reveal(value));
    return [[`TF_VAR_${name}`, hasSecret(value) ? markSecret(text) : text]];
  });
  return { ...Object.fromEntries(entries.flat()), TG_CTX_TF_PATH: await resolution.binary() };
}

/** What the unit sets that stackctl doesn't act on. It is an error where going on could reach the wrong place. */
async function differences(resolution: Resolution): Promise<Diagnostic[]> {
  const { merged, reading, dir } = resolution.config;
  const found: Diagnostic[] = [];
  const warn = async (name: keyof typeof SCALARS, message: (value: string) => string | false): Promise<void> => {
    const cell = await merged.scalar(name);
    const text = cell && message(textOf(await cell.known()) ?? "");
    if (text) found.push(warning("unit-differs", text, { at: cell.at }));
  };
  await warn(
    "terragrunt_version_constraint",
    (constraint) =>
      !meetsConstraint(TERRAGRUNT_VERSION, constraint) &&
      `this asks for Terragrunt ${constraint}, and stackctl reads units as ${TERRAGRUNT_VERSION} does`,
  );
  if (!(await awsSettingsOf(merged))[WEB_IDENTITY]) {
    await warn("iam_assume_role_session_name", () => "stackctl names the role's session after the caller");
    await warn("iam_assume_role_duration", () => "stackctl asks for sessions of the default length, and renews them");
  }
  const { repository } = reading;
  for (const { name, at } of repository
    .mountsAround(dir)
    .flatMap((around) => repository.mounts.get(around)?.ignored ?? [])) {
    found.push(warning("unit-differs", `"${name}" has no effect here, as under Terragrunt`, { at }));
  }
  const engine = merged.last("engine");
  if (engine) found.push(warning("unit-differs", "stackctl runs the tool itself, and no engine", { at: engine.at }));
  const upgrade = (await resolution.initOptions()).find(({ name }) => name === "upgrade");
  if (upgrade && reading.repository.kind(join(dir, LOCK_FILE))) {
    const hint = "upgrade with `stackctl exec ID -- tofu init -upgrade`";
    found.push(
      warning("unit-differs", "-upgrade is not passed to init, so the lock file holds", { at: upgrade.at, hint }),
    );
  }
  if (await knownField(merged.terraform(), "update_source_with_cas")) {
    throw failure("unsupported-unit", "update_source_with_cas needs an experiment of Terragrunt's", {
      at: merged.terraform()?.at,
    });
  }
  return found;
}
