import { basename, dirname, join, relative, resolve } from "node:path";
import { globSync } from "tinyglobby";
import type { Position } from "../../core/diagnostics.ts";
import { field } from "../../core/values.ts";
import { decodeYaml } from "../hcl/encoding.ts";
import { evaluate, needed, type Scope, withVariables } from "../hcl/evaluate.ts";
import { callFunction } from "../hcl/functions.ts";
import { expand } from "../hcl/operators.ts";
import { cel, celCall, Formula, findGap, Gap, map, Residual, Stuck, type Term, text } from "../hcl/term.ts";
import type { Repository } from "./repository.ts";
import { BARE_SCOPE, readVariableFile } from "./variable-file.ts";

/** Stands for `get_aws_account_id()`. STS confirms `aws.account` before any tool starts, so the two agree. */
export const AWS_ACCOUNT: Formula = cel({ type: "string", guard: true })`aws.account`;

/** What all the files that are evaluated for one unit share. */
export interface UnitContext {
  readonly repository: Repository;
  readonly dir: string;
  /** The text of each local met on the way, by its name. These name the vars of the new project. */
  readonly locals: Map<string, string>;
  /** Told of what comes over, but not quite as it was. */
  note(message: string, at: Position): void;
}

/** The file that calls a function. */
interface Caller {
  readonly file: string;
  readonly dir: string;
  readonly unit: UnitContext;
  readonly scope: Scope;
  readonly includer?: Caller;
  includes(): readonly { readonly label: string; readonly config: Caller }[];
  read(file: string): Term;
}

type TerragruntFunction = (config: Caller, ...args: Term[]) => Term;

/** Calls a function that depends on the unit or its files, or else one of HCL's own. */
export function callTerragrunt(config: Caller, name: string, args: readonly Term[], at: Position): Term {
  if (name === "sops_decrypt_file") return decrypt(config, needed(args[0] ?? null), at);
  if (name === "get_default_retryable_errors") {
    config.unit.note("Terragrunt's default retryable errors come over as a few patterns for network faults", at);
  }
  const own = field(FUNCTIONS, name);
  return own ? own(config, ...args.map(needed)) : callFunction(name, args);
}

const FUNCTIONS: Readonly<Record<string, TerragruntFunction>> = {
  find_in_parent_folders: ({ dir, unit }, name = "terragrunt.hcl", ...fallback) => {
    for (let folder = dir; folder !== dirname(folder); folder = dirname(folder)) {
      const candidate = join(dirname(folder), pathText(name));
      if (unit.repository.exists(candidate)) return candidate;
    }
    if (fallback[0] !== undefined) return fallback[0];
    throw new Stuck(`no parent folder has ${pathText(name)}`, "error");
  },
  get_terragrunt_dir: ({ dir }) => dir,
  get_original_terragrunt_dir: ({ unit }) => unit.dir,
  get_parent_terragrunt_dir: includeFolder,
  path_relative_to_include: (config, label) => relative(includeFolder(config, label), config.dir) || ".",
  path_relative_from_include: (config, label) => relative(config.dir, includeFolder(config, label)) || ".",
  get_repo_root: ({ unit }) => unit.repository.options.top,
  get_path_from_repo_root: ({ dir, unit }) => relative(unit.repository.options.top, dir) || ".",
  get_path_to_repo_root: ({ dir, unit }) => relative(dir, unit.repository.options.top) || ".",
  abspath: ({ dir }, path) => resolve(dir, pathText(path)),
  mark_as_read: (_config, path) => path,

  get_env: ({ unit }, name, ...fallback) => {
    const assumed = typeof name === "string" ? unit.repository.options.assumed.get(name) : undefined;
    if (assumed !== undefined) return assumed;
    if (fallback.length === 0) {
      const guard = cel({ type: "bool", loose: true })`getenv(${name}, null) != null`;
      return celCall("getenv", [name], { type: "string", guard });
    }
    return celCall("getenv", [name, callFunction("tostring", fallback)], { type: "string", guard: true });
  },
  get_aws_account_id: ({ unit }) => unit.repository.options.assumed.get("AWS_ACCOUNT_ID") ?? AWS_ACCOUNT,

  read_terragrunt_config: (config, path, ...fallback) => {
    const { repository } = config.unit;
    const target = resolve(config.dir, pathText(path));
    const file = repository.isFolder(target) ? join(target, "terragrunt.hcl") : target;
    if (!repository.exists(file) && fallback[0] !== undefined) return fallback[0];
    if (file.endsWith(".json") || basename(file) === "terragrunt.stack.hcl") {
      throw new Stuck(`reading ${basename(file)} is not translated`);
    }
    return config.read(file);
  },
  read_tfvars_file: ({ unit }, path) =>
    callFunction("jsonencode", [readVariableFile(unit.repository, resolve(unit.dir, pathText(path)))]),
  file: readFile,
  fileexists: (config, path) => config.unit.repository.exists(besideFile(config, path)),
  filebase64: (config, path) => cel({ type: "string" })`base64(${readFile(config, path)})`,
  fileset: (config, path, pattern) => {
    const cwd = config.unit.repository.locate(besideFile(config, path)).real;
    return callFunction("toset", [globSync(text(pattern), { cwd, dot: true, expandDirectories: false })]);
  },
  templatefile: (config, path, variables) => {
    const { repository } = config.unit;
    const file = besideFile(config, path);
    if (repository.isIgnored(file)) throw new Stuck("this template is a file that git ignores, so it may hold secrets");
    const template = repository.options.parser.template(repository.read(file), repository.relative(file));
    const scope = { ...BARE_SCOPE, call: config.scope.call };
    return evaluate(template, withVariables(scope, new Map(Object.entries(map(expand(variables))))));
  },

  get_terraform_commands_that_need_vars: () => ["apply", "console", "destroy", "import", "plan", "push", "refresh"],
  get_terraform_commands_that_need_locking: () => ["apply", "destroy", "import", "plan", "refresh", "taint", "untaint"],
  get_terraform_commands_that_need_input: () => ["apply", "import", "init", "plan", "refresh"],
  get_terraform_commands_that_need_parallelism: () => ["apply", "plan", "destroy"],
  get_default_retryable_errors: () => [
    "TLS.*handshake timeout",
    "tcp.*timeout",
    "connection reset by peer",
    "429 Too Many",
  ],
};

/** A path must be known now, because what the file holds shapes the result. */
export function pathText(path: Term): string {
  if (!(path instanceof Residual)) return text(path);
  throw findGap(path) ?? new Stuck("this path is only known during a run: give its variables with --assume NAME=VALUE");
}

/** HCL's own functions start from the file that they are written in, and Terragrunt's from the unit. */
function besideFile(config: Caller, path: Term): string {
  return resolve(dirname(config.file), pathText(path));
}

function includeFolder(config: Caller, label?: Term): string {
  if (config.includer) return dirname(config.file);
  const includes = config.includes();
  const chosen = includes.length > 1 ? includes.find((include) => include.label === label) : includes[0];
  if (!chosen && includes.length > 1) throw new Stuck("this must name one of the includes", "error");
  return chosen ? dirname(chosen.config.file) : config.dir;
}

/** Stays a look-up, so that the file remains the one place to edit. */
function readFile(config: Caller, path: Term): Term {
  const { repository } = config.unit;
  const file = besideFile(config, path);
  const content = repository.read(file);
  if (repository.locate(file).remote) return content;
  const facts = repository.isIgnored(file) ? { shape: content } : { content: () => content };
  return celCall("file", [repository.relative(file)], { type: "string", guard: true, ...facts });
}

/** Terragrunt gives a file's text, to be decoded. `sops()` gives the data of a JSON or YAML file straight away. */
function decrypt({ dir, unit: { repository } }: Caller, path: Term, at: Position): Term {
  const file = resolve(dir, pathText(path));
  const encrypted = repository.read(file);
  if (!repository.isOwn(file)) throw new Stuck("this secret's file is outside the repository");
  if (/\.(env|ini)$/.test(file)) throw new Stuck("use sops(), which gives this file's entries and not its text");
  const lookUp = [repository.relative(file)];
  if (!/\.(ya?ml|json)$/.test(file)) return celCall("sops", lookUp, { type: "string", guard: true });
  // SOPS leaves keys in clear, so the encrypted text tells the shape.
  const { sops: _metadata, ...shape } = map(decodeYaml(encrypted));
  const decoded = celCall("sops", lookUp, { type: "map", guard: true, shape });
  const asText = new Gap("use sops(), which gives this file's data and not its text", at);
  return new Formula(["", ""], [asText], { type: "string", guard: true, decoded });
}
