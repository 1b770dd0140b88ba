import { readdirSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { failure, type Position } from "../core/diagnostics.ts";
import { once } from "../core/once.ts";
import { field, mapEntries, textOf, Unknown, type Value, type ValueMap } from "../core/values.ts";
import { readIfThere } from "../host/files.ts";
import { checkInitOptions, type Option, optionsFor, variablesFor } from "./arguments.ts";
import {
  backendFile,
  backendText,
  fromCode,
  fromOptions,
  fromRemoteState,
  type UnitBackend,
  withAbsolutePath,
} from "./backend.ts";
import type { Config } from "./config.ts";
import { type Declarations, declarationsOf } from "./module.ts";
import { readVariableFile } from "./variable-file.ts";
import { Variables } from "./variables.ts";
import { CODE_FILE, isOurs, WorkFolder, WRITE_EARLY } from "./work-folder.ts";

/** Gives the work on one reading of a unit its turns, because cells must be evaluated one at a time. */
export function inTurns<Subject>(
  open: () => Promise<Subject>,
): <T>(work: (subject: Subject) => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  const subject = once(open);
  return (work) => {
    const result = last.then(subject).then(work);
    last = result.catch(() => {});
    return result;
  };
}

/** What Terragrunt would make of a unit's configuration before it starts the tool. Each part is worked out on first use. */
export class Resolution {
  constructor(
    readonly config: Config,
    /** Whether hooks have written in the unit's folder since the run took its snapshot. */
    private readonly hooksWrote = false,
  ) {}

  /** The program that runs the unit. Like Terragrunt, it takes Terraform where there is no OpenTofu. */
  readonly binary = once(async (): Promise<string> => {
    const { repository } = this.config.reading;
    const { flags, env } = repository.host;
    const named = flags.tfPath ?? textOf(await (await this.config.merged.scalar("terraform_binary"))?.known());
    const isOnPath = (name: string): boolean =>
      (env.PATH ?? "").split(delimiter).some((dir) => repository.keptKind(join(dir, name)) === "file");
    return named ?? (isOnPath("tofu") || !isOnPath("terraform") ? "tofu" : "terraform");
  });

  readonly folder = once(async (): Promise<WorkFolder> => {
    const folder = await WorkFolder.open(this.config, this.hooksWrote);
    const section = await this.config.merged.remoteState();
    const file = await backendFile(section);
    if (section && file && folder.mayWrite(file.name, file.ifExists, section.at)) {
      folder.added.set(file.name, { text: await backendText(section), at: section.at, isBackend: true });
    }
    return folder;
  });

  readonly declarations = once(async (): Promise<Declarations> => {
    const forTerraform = basename(await this.binary()).includes("terraform");
    return declarationsOf(await this.folder(), forTerraform, this.config.reading.repository.parsedCode);
  });

  readonly options = once(() => optionsFor(this.config, this.config.reading.command));
  readonly envVars = once(() => variablesFor(this.config, this.config.reading.command));

  readonly initOptions = once(async (): Promise<readonly Option[]> => {
    const options = await optionsFor(this.config, "init");
    if (options instanceof Unknown) {
      const at = this.config.merged.terraform()?.at;
      throw failure(
        "misplaced-output",
        "the arguments of init are needed before any unit runs, so they can't use outputs",
        { at },
      );
    }
    checkInitOptions(options);
    return options;
  });

  /** The tool's environment: the caller's, under the `env_vars` that are known. */
  readonly environment = once(async (): Promise<ValueMap> => {
    const own = await this.envVars();
    const callers = mapEntries(this.config.reading.repository.host.env, (value) => value ?? null);
    return { ...callers, ...(own instanceof Unknown ? {} : own) };
  });

  readonly variables = once(async (): Promise<Variables> => {
    const given = { options: await this.options(), env: await this.environment() };
    return Variables.open(this.config, await this.folder(), await this.declarations(), given);
  });

  readonly backend = once(async (): Promise<UnitBackend> => {
    const { config } = this;
    await this.#refuseAmbientBackend();
    const declared = await this.#declaredBackend();
    const given = await fromOptions(await this.initOptions(), (name, at) => this.#backendSettings(name, at));
    const named = textOf((await this.environment()).TF_WORKSPACE);
    const workspace = named && named !== "default" ? named : undefined;
    const backend = { ...declared, config: { ...declared.config, ...given }, workspace };
    if (backend.type !== "local") return backend;
    const { repository } = config.reading;
    const folder = await this.folder();
    const isCopied = (name: string): boolean => folder.has(name) || repository.kind(join(config.dir, name)) === "file";
    return withAbsolutePath(backend, textOf(await config.workingDir()) as string, isCopied);
  });

  /** Fails where hooks have written something in `dir`, the module's copy, that had to be known before. */
  async checkAfterHooks(dir: string, at: Position): Promise<void> {
    await (await this.variables()).checkUnchanged(dir, at);
    const folder = await this.folder();
    for (const name of readdirSync(dir).filter((file) => CODE_FILE.test(file) && !isOurs(file))) {
      const backend = (text = ""): string | undefined =>
        /^\s*(backend\s+"|cloud\s*\{|"backend"\s*:)[^}]*/m.exec(text)?.[0];
      const written = backend(readIfThere(join(dir, name))?.toString());
      if (written === undefined || written === backend(folder.has(name) ? textOf(folder.read(name).text) : ""))
        continue;
      throw failure("unsupported-unit", `a hook wrote a backend into ${name} after the unit's state was found`, {
        at,
        hint: WRITE_EARLY,
      });
    }
  }

  async #declaredBackend(): Promise<UnitBackend> {
    const section = await this.config.merged.remoteState();
    const file = await backendFile(section);
    // The module is not needed then, and may cost a download.
    if (section && file && file.ifExists !== "skip") return fromRemoteState(section);
    const added = file && (await this.folder()).added.get(file.name);
    if (section && added && "isBackend" in added) return fromRemoteState(section);

    const declarations = await this.declarations();
    const waiting = declarations.backend ? undefined : declarations.waiting;
    if (waiting) {
      throw failure("misplaced-output", "this file may hold the unit's backend, so its text can't wait for outputs", {
        at: waiting,
        hint: "set the backend with a remote_state block",
      });
    }
    const variable = async (name: string): Promise<Value | undefined> =>
      (await (await this.variables()).value(name)) ?? field(await this.environment(), `TF_VAR_${name}`);
    const inCode = declarations.backend && (await fromCode(declarations.backend, declarations, variable));
    if (section === undefined || file) return inCode ?? { type: "local", config: {}, at: this.config.own.file.at };
    const given = await fromRemoteState(section);
    if (inCode?.type === given.type) return { ...given, config: { ...inCode.config, ...given.config } };
    throw failure(
      "invalid-unit",
      `remote_state has no effect, because the module has no backend "${given.type}" block`,
      {
        at: section.at,
        hint: 'add generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }',
      },
    );
  }

  async #backendSettings(name: string, at: Position): Promise<ValueMap> {
    const file = await (await this.folder()).find(name, this.config.reading);
    const text = textOf(file?.text);
    if (file === undefined || text === undefined) {
      throw failure("missing-file", `the backend's settings file ${name} can't be read before any unit runs`, { at });
    }
    return mapEntries(await readVariableFile(text, file.at.file), ({ value }) => value);
  }

  /** The tool gets neither of these from stackctl, and so would work on another state than under Terragrunt. */
  async #refuseAmbientBackend(): Promise<void> {
    const env = await this.environment();
    const at = this.config.merged.terraform()?.at ?? this.config.own.file.at;
    for (const name of ["TF_CLI_ARGS", "TF_CLI_ARGS_init"]) {
      if (!/-backend-config/.test(textOf(env[name]) ?? "")) continue;
      throw failure(
        "unsupported-unit",
        `${name} holds -backend-config, and stackctl passes no such variable to the tool`,
        {
          at,
          hint: "give it in extra_arguments for init, or in remote_state",
        },
      );
    }
  }
}
