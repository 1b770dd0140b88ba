import { resolve } from "node:path";
import { field, type Value } from "../../core/values.ts";
import { pathIn } from "../../hcl/functions/files.ts";
import { decodeYaml } from "../../hcl/functions/yaml-decode.ts";
import { builtIn, type Call, type Eventually, type HclFunction, type Lazy } from "../../hcl/index.ts";
import type { ReadingOptions, StandardFunction } from "../../terragrunt/reading.ts";
import { SYMBOLIC, traced } from "../symbolic/evaluate.ts";
import { callBuiltIn, jsonText } from "../symbolic/functions.ts";
import { access, expand } from "../symbolic/operators.ts";
import {
  cel,
  celCall,
  concatenate,
  Formula,
  findGap,
  Gap,
  map,
  needed,
  Outputs,
  orGap,
  Residual,
  Stuck,
  text,
} from "../symbolic/term.ts";
import { MAY_BE_SECRET, WITHHELD } from "./ignored-files.ts";
import type { MigratedRepository } from "./repository.ts";
import { readVariableFile } from "./variable-file.ts";

/** Stands for `get_aws_account_id()`. STS confirms `aws.account` before any tool starts, so the two agree. */
export const AWS_ACCOUNT: Formula = cel({ type: "string", guard: true })`aws.account`;

/** Those of Terragrunt's own functions whose answers follow from the repository alone. It has others. */
const FROM_REPOSITORY =
  /^(find_in_parent_folders|path_relative_\w+|get_(parent_|original_)?terragrunt_dir|get_(path_(from|to)_)?repo_root|get_terraform_commands_\w+|get_default_retryable_errors|read_terragrunt_config|mark_as_read|constraint_check|deep_merge)$/;

/** Those of OpenTofu's whose answers would go stale, belong to this machine, or are secret. */
const NOT_TO_WRITE_DOWN = /^(uuid|bcrypt|(plan)?timestamp|pathexpand|rsadecrypt|file(md5|(base64)?sha\d+))$/;

interface Site extends StandardFunction {
  readonly repository: MigratedRepository;
  readonly from: Call;
}

type LookUp = (site: Site, ...args: Value[]) => Eventually<Value | Lazy>;

/** Reads a unit without running a command, or asking for a variable, a secret or an output. Those become formulas. */
export function symbolicReading(repository: MigratedRepository): ReadingOptions {
  return {
    scope: { symbolic: SYMBOLIC },
    outputs: ({ dir, key, at }) => (key === undefined ? new Outputs(dir, at) : access(new Outputs(dir, at), key)),
    functions: (name, standard) => {
      if (name === WITHHELD) return (_args, { at }) => new Gap(MAY_BE_SECRET, at);
      const translated: HclFunction = (args, call) =>
        orGap(
          call.at,
          () => findGap(args, "error") ?? translate({ ...standard, repository, from: call }, traced(args)),
        );
      return standard.call && translated;
    },
  };
}

export function isTranslated(name: string): boolean {
  return (
    Object.hasOwn(LOOK_UPS, name) ||
    FROM_REPOSITORY.test(name) ||
    (builtIn(name) !== undefined && !NOT_TO_WRITE_DOWN.test(name))
  );
}

function translate(site: Site, args: readonly Value[]): Eventually<Value | Lazy> {
  const name = site.from.name.replace(/^core::/, "");
  const lookUp = field(LOOK_UPS, name);
  if (lookUp) return lookUp(site, ...args.map(needed));
  if (!isTranslated(name)) throw new Stuck(`${name}() has no equivalent`);
  if (builtIn(name)) return callBuiltIn(args, { ...site.from, name });
  return name === "deep_merge" || args.length === 0 ? standard(site, ...args) : withPath(site, ...args);
}

function standard({ call, from }: Site, ...args: Value[]): Eventually<Value | Lazy> {
  return (call as HclFunction)(args, from);
}

function withPath(site: Site, path: Value = null, ...rest: Value[]): Eventually<Value | Lazy> {
  return standard(site, pathText(path), ...rest);
}

const LOOK_UPS: Readonly<Record<string, LookUp>> = {
  get_env: ({ repository }, name, ...fallback) => {
    const assumed = typeof name === "string" ? field(repository.host.env, name) : undefined;
    if (assumed !== undefined) return assumed;
    if (fallback.length > 0) return celCall("getenv", [name, concatenate(fallback)], { type: "string", guard: true });
    const guard = cel({ type: "bool", loose: true })`getenv(${name}, null) != null`;
    return celCall("getenv", [name], { type: "string", guard });
  },
  get_aws_account_id: ({ repository }) => repository.host.env.AWS_ACCOUNT_ID ?? AWS_ACCOUNT,
  sops_decrypt_file: decrypt,

  abspath: ({ reading }, path) => resolve(reading.dir, pathText(path)),
  file: ({ repository, from }, path) => fileLookUp(repository, pathIn(pathText(path), from)),
  filebase64: ({ repository, from }, path) =>
    cel({ type: "string" })`base64(${fileLookUp(repository, pathIn(pathText(path), from))})`,
  fileexists: withPath,
  fileset: withPath,
  read_tfvars_file: ({ repository, dir }, path) => jsonText(readVariableFile(repository, resolve(dir, pathText(path)))),
  templatefile: (site, path, variables) => {
    if (!site.repository.isIgnored(pathIn(pathText(path), site.from)))
      return standard(site, path, map(expand(variables)));
    throw new Stuck("this template is a file that git ignores, so it may hold secrets");
  },
};

/** A path must be known now, because what the file holds shapes the result. */
export function pathText(path: Value): string {
  if (!(path instanceof Residual)) return text(path);
  throw findGap(path) ?? new Stuck("this path is only known during a run: give its variables with --assume NAME=VALUE");
}

/** Stays a look-up, so that the file remains the one place to edit. */
export function fileLookUp(repository: MigratedRepository, file: string): Value {
  const content = repository.text(file);
  if (repository.isDownloaded(file)) return content;
  if (!repository.isOwn(file)) throw new Stuck("this file is outside the repository");
  const facts = repository.isIgnored(file) ? { shape: content } : { content: () => content };
  return celCall("file", [repository.relative(file)], { type: "string", guard: true, ...facts });
}

/** Terragrunt gives a file's text, to be decoded. `sops()` gives the data of a JSON or YAML file straight away. */
async function decrypt({ repository, dir, from }: Site, path: Value): Promise<Value> {
  const file = resolve(dir, pathText(path));
  const encrypted = repository.text(file);
  if (!repository.isOwn(file)) throw new Stuck("this secret's file is outside the repository");
  if (/\.(env|ini)$/.test(file)) throw new Stuck("use sops(), which gives this file's entries and not its text");
  const lookUp = [repository.relative(file)];
  if (!/\.(ya?ml|json)$/.test(file)) return celCall("sops", lookUp, { type: "string", guard: true });
  // SOPS leaves keys in clear, so the encrypted text tells the shape.
  const { sops: _metadata, ...shape } = map(await decodeYaml(encrypted));
  const decoded = celCall("sops", lookUp, { type: "map", guard: true, shape });
  const asText = new Gap("use sops(), which gives this file's data and not its text", from.at);
  return new Formula(["", ""], [asText], { type: "string", guard: true, decoded });
}
