import { isAbsolute, resolve } from "node:path";
import { namesCredential } from "../core/credentials.ts";
import { failure, type Position } from "../core/diagnostics.ts";
import { stringifyJson } from "../core/json.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  isMap,
  mapEntries,
  markSecret,
  reveal,
  sortedEntries,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
} from "../core/values.ts";
import { type Body, evaluate, inTurn, Lazy, parseExpression, type Scope } from "../hcl/index.ts";
import type { Option } from "./arguments.ts";
import { fieldOf, knownField, type Section } from "./layer.ts";
import type { BackendBlock, Declarations } from "./module.ts";
import { constant } from "./variable-file.ts";

/** The backend that the tool works on under Terragrunt. Its settings are known, and may be secret. */
export interface UnitBackend {
  readonly type: string;
  readonly config: ValueMap;
  /** The settings of `remote_state` that say how to create the backend. */
  readonly forBootstrap?: ValueMap;
  /** Undefined for the default one. */
  readonly workspace?: string;
  readonly at: Position;
}

/** These tell Terragrunt how to create a bucket, and never reach the tool. */
const FOR_TERRAGRUNT: Readonly<Record<string, RegExp>> = {
  s3: /^((s3_bucket|dynamodb_table)_tags|(skip_)?accesslogging_\w+|skip_bucket_\w+|bucket_sse_\w+|disable_(bucket_update|aws_client_checksums)|enable_lock_table_ssencryption)$/,
  gcs: /^(project|location|gcs_bucket_labels|skip_bucket_(versioning|creation)|enable_bucket_policy_only)$/,
};

export async function fromRemoteState(section: Section): Promise<UnitBackend> {
  const type = (await knownField(section, "backend")) as string;
  await knownField(section, "config");
  const written = await fieldOf(section, "config");
  const entries = Object.entries(isMap(written) ? written : {})
    .filter(([name, value]) => value !== null && !field(FOR_TERRAGRUNT, type)?.test(name))
    .map(([name, value]) => [type === "s3" && name === "lock_table" ? "dynamodb_table" : name, value]);
  return { type, config: Object.fromEntries(entries), forBootstrap: isMap(written) ? written : {}, at: section.at };
}

/** The file that a `remote_state` block writes, if it writes one. */
export async function backendFile(
  section: Section | undefined,
): Promise<{ name: string; ifExists: string } | undefined> {
  const generate = await knownField(section, "generate");
  if (!isMap(generate)) return undefined;
  const [name, ifExists] = [textOf(generate.path), textOf(generate.if_exists)];
  if (name && ifExists) return { name, ifExists };
  throw failure("invalid-unit", "remote_state.generate needs path and if_exists", { at: section?.at });
}

/** The text of that file. The engine gives the tool the backend's settings, so only the encryption stands in it. */
export async function backendText(section: Section): Promise<Value> {
  const backend = `  backend ${quoted(await knownField(section, "backend"))} {}\n`;
  const encryption = await fieldOf(section, "encryption");
  if (hasUnknown(encryption)) return new Unknown([], true);
  const { key_provider: provider, ...settings } = isMap(encryption) ? (reveal(encryption) as ValueMap) : {};
  if (provider === undefined && Object.keys(settings).length === 0) return `terraform {\n${backend}}\n`;
  if (typeof provider !== "string" || ![provider, ...Object.keys(settings)].every((name) => /^[\w-]+$/.test(name))) {
    throw failure("invalid-unit", "remote_state.encryption needs a key_provider, and plain names", { at: section.at });
  }
  const lines = sortedEntries(settings).flatMap(([name, value]) =>
    value === "" ? [] : `      ${name} = ${quoted(value)}\n`,
  );
  const uses = ["state", "plan"].map((target) => `    ${target} {\n      method = method.aes_gcm.default\n    }\n`);
  return markSecret(
    `terraform {\n${backend}  encryption {\n    key_provider "${provider}" "default" {\n${lines.join("")}    }\n` +
      `    method "aes_gcm" "default" {\n      keys = key_provider.${provider}.default\n    }\n${uses.join("")}  }\n}\n`,
  );
}

function quoted(value: Value): string {
  return stringifyJson(value).replace(/([$%])\{/g, "$1$1{");
}

/** A `backend` block of the code. OpenTofu lets it use variables and locals. */
export async function fromCode(
  { block, at, secret }: BackendBlock,
  { locals, defaults }: Declarations,
  variable: (name: string) => Promise<Value | undefined>,
): Promise<UnitBackend> {
  if (block.type === "cloud") return { type: "cloud", config: {}, at };
  const byName = (get: (name: string) => Promise<Value | undefined>): Lazy => new Lazy(get, () => new Unknown());
  const asked = new Set<string>();
  const names: Readonly<Record<string, Lazy>> = {
    var: byName(async (name) => {
      const preset = defaults.get(name);
      return (await variable(name)) ?? (preset && constant(preset));
    }),
    local: byName(async (name) => {
      const expression = locals.get(name);
      if (expression === undefined || asked.has(name)) return undefined;
      asked.add(name);
      return Promise.resolve(evaluate(expression, scope)).finally(() => asked.delete(name));
    }),
  };
  const scope: Scope = { variable: (name) => field(names, name) };
  const read = async ({ attributes, blocks }: Body): Promise<ValueMap> =>
    Object.fromEntries([
      ...(await inTurn([...attributes], async ([name, { expression }]) => [name, await evaluate(expression, scope)])),
      ...(await inTurn(blocks, async (inner) => [inner.type, await read(inner)])),
    ]);
  const config = await read(block);
  if (hasUnknown(config))
    throw failure("misplaced-output", "a backend is needed before any unit runs, so it can't use outputs", { at });
  const hidden = (value: Value, name: string): Value => (secret && namesCredential(name) ? markSecret(value) : value);
  return { type: block.labels[0] ?? "", config: mapEntries(config, hidden), at };
}

/** What the `-backend-config` options of `init` set. `readFile` gives the settings in a file that one names. */
export async function fromOptions(
  options: readonly Option[],
  readFile: (name: string, at: Position) => Promise<ValueMap>,
): Promise<ValueMap> {
  const all = await inTurn(
    options.filter(({ name }) => name === "backend-config"),
    async ({ value = "", at }) => {
      const [, name, text = ""] = /^([^=]+)=(.*)$/s.exec(textOf(value) ?? "") ?? [];
      if (name === undefined) return readFile(textOf(value) ?? "", at);
      const given = /^[[{]/.test(text) ? await constant(parseExpression(text, at.file)) : text;
      return { [name]: hasSecret(value) ? markSecret(given) : given };
    },
  );
  return Object.fromEntries(all.flatMap(Object.entries));
}

/** Local state by its absolute path. A relative one starts from the folder in which Terragrunt runs the unit. */
export function withAbsolutePath(
  backend: UnitBackend,
  workingDir: string,
  isCopied: (name: string) => boolean,
): UnitBackend {
  const name = textOf(backend.config.path) || "terraform.tfstate";
  if (!isAbsolute(name) && !name.startsWith("..") && isCopied(name)) {
    throw failure(
      "unsupported-unit",
      `Terragrunt copies ${name} over the state that it works on, so neither file can be trusted`,
      {
        at: backend.at,
        hint: 'give the unit a remote_state whose backend is "local", with the absolute path of the newer one',
      },
    );
  }
  const workspace_dir = resolve(workingDir, textOf(backend.config.workspace_dir) || "terraform.tfstate.d");
  return { ...backend, config: { path: resolve(workingDir, name), ...(backend.workspace && { workspace_dir }) } };
}
