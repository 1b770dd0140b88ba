import { join, relative, resolve } from "node:path";
import { credentialsAmong, namesCredential } from "../../core/credentials.ts";
import { failure } from "../../core/diagnostics.ts";
import { parseJson, stringifyJson } from "../../core/json.ts";
import {
  field,
  hasSecret,
  hasUnknown,
  mapEntries,
  markSecret,
  partAt,
  pathsWhere,
  reveal,
  textOf,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import { attempt } from "../../host/expected.ts";
import { contains } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, StackToLocate, StateAccess, StateLocation } from "../contract/index.ts";
import { mapAt, textAt } from "../value-at.ts";
import { Evaluator } from "./code/evaluate.ts";
import { argumentsOf, backendIn } from "./code/own-backend.ts";
import type { CodeReader } from "./code/reader.ts";
import { valuesFor, variablesOf } from "./excerpt.ts";
import { flavourByName } from "./program.ts";
// A backend that `tofu.backend` names: where its state is, and what a receipt may record of it.

/** A backend that only the tool can reach. */
export interface OtherBackend {
  /** `cloud` for a `cloud` block. */
  readonly type: string;
  /** Its arguments. Those of a module's own block are unknown where only the tool can work them out. */
  readonly config: ValueMap;
  /** Undefined for the default one. */
  readonly workspace?: string;
  /** Whether the tool takes it from the module's own block, and not from `config`. */
  readonly inModule?: boolean;
}

/** The parts of a `terraform` block that name a backend. */
export const BACKEND_PARTS = ["backend", "cloud"];

const REMOTE = ["hostname", "organization", "workspaces.name", "workspaces.prefix"];
const OBJECT_STORE = ["namespace", "bucket", "prefix", "key"];

/** For each type, the arguments that say where state is. Receipts hold what is made from them, so they can't change. */
const LOCATING: Readonly<Record<string, readonly string[]>> = {
  azurerm: ["storage_account_name", "container_name", "key"],
  cloud: REMOTE,
  consul: ["address", "datacenter", "path"],
  http: ["address"],
  kubernetes: ["host", "config_path", "config_context", "namespace", "secret_suffix"],
  local: ["path"],
  pg: ["conn_str", "schema_name", "table_name"],
  remote: REMOTE,
};

/** The variables from which the tool takes an argument that the block leaves out. */
const VARIABLES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  cloud: { hostname: "TF_CLOUD_HOSTNAME", organization: "TF_CLOUD_ORGANIZATION" },
  consul: { address: "CONSUL_HTTP_ADDR" },
  http: { address: "TF_HTTP_ADDRESS", lock_address: "TF_HTTP_LOCK_ADDRESS", unlock_address: "TF_HTTP_UNLOCK_ADDRESS" },
  kubernetes: { host: "KUBE_HOST", config_context: "KUBE_CTX", namespace: "KUBE_NAMESPACE" },
  pg: { conn_str: "PG_CONN_STR", schema_name: "PG_SCHEMA_NAME", table_name: "PG_TABLE_NAME" },
};

/** Arguments that may hold a credential, though their names don't say so. */
const PRIVATE_ARGUMENT = /^(conn_str|exec|headers|http_auth|client_certificate|.*_pem)$/;
const PASSWORD = /:\/\/[^/:@\s]*:([^/@\s]+)@|\bpassword\s*=\s*'?([^\s'&]+)/;

/** The backend that a stack's settings name. `setting` is `tofu.backend`. */
export async function otherBackendOf(
  setting: Value,
  workspace: string | undefined,
  stack: Pick<StackToLocate, "id" | "code" | "setting">,
  { reader, host }: { readonly reader: CodeReader; readonly host: DriverHost },
): Promise<OtherBackend> {
  const { projectRoot } = host;
  if (textOf(setting) !== "module") {
    const backend = namedBackend(setting, workspace);
    return backend.type === "local" ? localBackend(backend, projectRoot) : backend;
  }
  const module = await stack.code.module();
  const code = await reader.read({ ...module, flavour: flavourByName(textOf(await stack.setting("binary"))) });
  const { type = "local", body = [] } = backendIn(code) ?? {};
  const values = await valuesFor(variablesOf(code, BACKEND_PARTS), stack.code, stack.setting, projectRoot);
  const variables = await reader.variableFiles.valuesFor(module, { ...values, workspace });
  const backend = { type, config: argumentsOf(body, new Evaluator(code, code.dir, variables)), workspace };
  if (type !== "local") return { ...backend, inModule: true };
  // The tool runs in a copy of the module, so a path from there must be made to lead to the user's own folder.
  if (contains(join(projectRoot, ".stackctl"), module.dir) || hasUnknown(backend.config)) {
    throw failure("invalid-backend", `the module of ${stack.id} keeps local state at a path that stackctl can't use`, {
      hint: "name the file with tofu.backend: {type: local, config: {path: …}}, or remove tofu.backend",
    });
  }
  return localBackend(backend, module.dir);
}

/** `tofu.backend: {type, config}`. If it is secret as a whole, so is each argument. */
export function namedBackend(setting: Value, workspace: string | undefined): OtherBackend {
  const names = Object.keys(mapAt(reveal(setting), "config"));
  const config = Object.fromEntries(names.map((name) => [name, partAt(setting, ["config", name]) ?? null]));
  return { type: textAt(reveal(setting), "type"), config, workspace };
}

/** With absolute paths. The tool keeps every workspace but the default one in a folder apart from `path`. */
function localBackend({ config, workspace }: OtherBackend, dir: string): OtherBackend {
  const path = resolve(dir, textAt(config, "path") || "terraform.tfstate");
  const folder = resolve(dir, textAt(config, "workspace_dir") || "terraform.tfstate.d");
  return { type: "local", config: workspace ? { path, workspace_dir: folder } : { path }, workspace };
}

/** Has the masker hide the credentials in a backend's arguments, also those that were written as plain text. */
export function maskCredentials({ config }: OtherBackend, host: DriverHost): void {
  const plain = reveal(config);
  for (const path of pathsWhere(plain, (leaf) => typeof leaf === "string")) {
    const text = textAt(plain, ...path);
    const [, inUrl, inPairs] = PASSWORD.exec(text) ?? [];
    host.addSecret(credentialsAmong({ [path.join("_")]: text, password: inUrl ?? inPairs }));
  }
}

/** Where a backend's state is. `env` is the stack's. The result holds no secret, and outlasts a change of password. */
export function locationOf(backend: OtherBackend, id: string, env: Env, host: DriverHost): StateLocation {
  const { type, workspace } = backend;
  const inherited = Object.entries(field(VARIABLES, type) ?? {}).flatMap(([name, variable]) =>
    env[variable] ? [[name, env[variable]] as const] : [],
  );
  const set = Object.entries(backend.config).filter(([, value]) => value !== null);
  const config = portable(type, Object.fromEntries([...inherited, ...set]), host.projectRoot);
  maskCredentials({ type, config }, host);
  const recorded = Object.entries(config).filter(([name, value]) => isRecordable(name, value, host));
  const omitted = Object.keys(config).filter((name) => !recorded.some(([one]) => one === name));
  const details = { type, config: stringifyJson(Object.fromEntries(recorded)), omitted: omitted.join() };
  const uri = uriOf({ type, config, workspace }, id, host);
  return { uri, details: workspace === undefined ? details : { ...details, workspace } };
}

function uriOf({ type, config, workspace }: OtherBackend, id: string, host: DriverHost): string {
  const names = type === "local" && workspace ? ["workspace_dir"] : (field(LOCATING, type) ?? OBJECT_STORE);
  const parts = names.flatMap((name) => {
    const value = partAt(config, name.split("."));
    // Where the place can't be told, the stack's id keeps it from seeming to be shared with another.
    if (value !== undefined && hasUnknown(value)) return `(${name} of ${id})`;
    const text = withoutCredentials(textOf(value) ?? "");
    const hidden = name === "conn_str" || hasSecret(value ?? null) || host.isMasked(text);
    return text === "" ? [] : hidden ? `(${name} ${sha256(text).slice(0, 8)})` : text;
  });
  const place = parts.join("/");
  const uri = type === "http" && /^https?:/.test(place) ? place : `${type}:${type === "local" ? "" : "//"}${place}`;
  return workspace === undefined ? uri : `${uri} (workspace ${workspace})`;
}

/** Of a URL or a Postgres connection string, only the parts that name a place. */
function withoutCredentials(text: string): string {
  const url = text.includes("://") ? attempt(() => new URL(text)) : undefined;
  const isPg = url ? url.protocol.startsWith("postgres") : /\b(host|dbname|password)\s*=/.test(text);
  const pairs = url ? [...url.searchParams] : [...text.matchAll(/(\w+)\s*=\s*(\S+)/g)].map((pair) => pair.slice(1));
  const isPlace = (name: string): boolean =>
    isPg ? /^(host|port|dbname)$/.test(name) : !namesCredential(name) && !/^(sig|signature|code|key)$/i.test(name);
  const query = pairs.flatMap(([name = "", value]) => (isPlace(name) ? `${name}=${value}` : [])).join("&");
  if (url === undefined) return isPg ? query : text.replace(/\/\/.*@/s, "//");
  return `${isPg ? "postgres:" : url.protocol}//${url.host}${url.pathname}${query && `?${query}`}`;
}

function isRecordable(name: string, value: Value, host: DriverHost): boolean {
  if (PRIVATE_ARGUMENT.test(name) || hasSecret(value) || hasUnknown(value) || host.isMasked(value)) return false;
  return pathsWhere(value, () => true).every((path) => {
    const text = textAt(value, ...path);
    return !namesCredential([name, ...path].join("_")) && !(text.includes("://") && /[@?]/.test(text));
  });
}

/** Local paths in the project are recorded from its root, so that they are the same in every checkout. */
function portable(type: string, config: ValueMap, projectRoot: string): ValueMap {
  return type === "local" ? mapEntries(config, (path) => relative(projectRoot, textAt(path))) : config;
}

/** Whether a location is in a backend that only the tool can reach, and not in the store. */
export function isOtherBackend({ details }: StateLocation): boolean {
  return details.type !== undefined;
}

/** The backend as a receipt recorded it, without its credentials. */
export function recordedIn({ details }: StateLocation, projectRoot: string): OtherBackend {
  const { type = "", config = "{}", workspace } = details;
  const backend = { type, config: mapAt(parseJson(config)), workspace };
  return type === "local" ? localBackend(backend, projectRoot) : backend;
}

/**
 * The backend at a location that the files no longer name. Its credentials come from the backend's own variables, or
 * from the stack's present backend if that is on the same server.
 */
export function formerBackend(
  access: StateAccess,
  present: OtherBackend | undefined,
  env: Env,
  host: DriverHost,
): OtherBackend {
  const { id, location } = access;
  const recorded = recordedIn(location, host.projectRoot);
  const omitted = location.details.omitted?.split(",") ?? [];
  const serverOf = ({ type, config }: OtherBackend): string =>
    [type, ...["address", "host", "hostname"].map((name) => textAt(config, name).split("/", 3).join("/"))].join();
  const lent = present && serverOf(present) === serverOf(recorded) ? Object.entries(present.config) : [];
  const borrowed = Object.fromEntries(lent.filter(([name, value]) => omitted.includes(name) && !hasUnknown(value)));
  const variables = Object.entries(field(VARIABLES, recorded.type) ?? {}).filter(([name]) => omitted.includes(name));
  const given = Object.fromEntries(
    variables.flatMap(([name, variable]) => (env[variable] ? [[name, env[variable]]] : [])),
  );
  for (const more of [borrowed, { ...borrowed, ...given }, { ...borrowed, ...mapEntries(given, markSecret) }]) {
    const backend = { ...recorded, config: { ...recorded.config, ...more } };
    if (locationOf(backend, id, {}, host).uri === location.uri) return backend;
  }
  const names = variables.map(([, variable]) => variable).join(" and ");
  throw failure(
    "backend-unreachable",
    `the settings that lead to ${location.uri} were secret, so no receipt has them`,
    {
      hint: names ? `give them in ${names}` : "put that tofu.backend back",
    },
  );
}
