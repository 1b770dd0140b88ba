import { readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { cached } from "../../core/once.ts";
import { field } from "../../core/values.ts";
import { attempt } from "../../host/expected.ts";
import { isFile } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { backendOf } from "../../state/registry.ts";
import { type StateStore, unlessDenied } from "../../state/store.ts";
import type { StateElsewhere } from "../contract/index.ts";
import { keyOf } from "../own-state.ts";
import { HOLE, patternOf } from "./code/guesses.ts";
import { backendBlock, completions, type OwnBackend, recordedBackend } from "./code/own-backend.ts";
import { expand } from "./code/paths.ts";
import { DATA_DIR } from "./module-records.ts";
import { isOtherBackend } from "./other-backend.ts";
import { isEmpty, localFile, parseState } from "./state.ts";
import { differences, type Search, type Selection, SHOWN, StateAdvice } from "./state-advice.ts";

const DEFAULT_STATE = "terraform.tfstate";
/** Settings that say where state is, in any backend. Those that are not shown may hold a password. */
const LOCATING = [...SHOWN, "address", "conn_str", "schema_name", "secret_suffix", "workspaces"];

/** Looks for state that the bare tool keeps for a module, and that stackctl would not use. */
export class OtherStateFinder {
  readonly #listings = new Map<StateStore, Map<string, Promise<string[]>>>();

  constructor(private readonly projectRoot: string) {}

  async find(search: Search): Promise<StateElsewhere[]> {
    const { module, stack, place, values } = search;
    const env = await stack.env();
    const block = withCloudVariables(backendBlock(values), env);
    const recorded = recordedBackend(module.dir, env.TF_DATA_DIR || DATA_DIR);
    const completed = block ? completions(block, module.dir, env) : [];
    const all = [recorded ?? [], completed, completed.length > 0 ? [] : (block ?? [])].flat();
    // A module may have a settings file for each environment. The one that names our location is ours.
    // A backend of the type that `tofu.backend` names is taken to be the one that it completes or replaces.
    const named = isOtherBackend(place.location) ? place.location.details.type : undefined;
    const ours = all.filter((backend) => (named ? backend.type === named : namesOurs(backend, search)));
    const backends = ours.length > 0 && completed.length > 0 ? ours : all;

    const advice = new StateAdvice(search, this.projectRoot);
    const found = localStates(module.dir, backends)
      .filter(({ file }) => file !== localFile(place) && named !== "local")
      .map(({ file, workspace }) => ({ workspace, sign: advice.forFile(file, workspace) }));
    for (const { key, workspace } of await this.#workspaces(backends, search)) {
      found.push({ workspace, sign: advice.forWorkspaceKey(key, workspace) });
    }
    const selected = selectedWorkspace(module.dir, env);
    for (const backend of backends) {
      if (ours.includes(backend) || !locates(backend) || (await isOverridden(backend, search))) continue;
      found.push({ workspace: selected?.name, sign: advice.forBackend(backend, selected?.name) });
    }
    // We can't look into another remote backend, so the selected workspace is itself a sign.
    const unseen = backends.some((backend) => backend.type !== "local" && !ours.includes(backend));
    if (selected && unseen) found.push({ workspace: selected.name, sign: advice.forSelection(selected) });

    const isLikely = ({ workspace }: (typeof found)[number]): number =>
      Number(stack.id.split("/").includes(workspace ?? ""));
    return found.sort((a, b) => isLikely(b) - isLikely(a)).map(({ sign }) => sign);
  }

  /** The workspaces that have state beside ours, which is the default workspace's. */
  async #workspaces(
    backends: readonly OwnBackend[],
    { stack, place }: Search,
  ): Promise<{ key: string; workspace: string }[]> {
    const { store } = place;
    const { type, workspaceKey } = backendOf(store.config).tofu;
    const block = backends.find((backend) => backend.type === type);
    if (stack.settings.workspace !== undefined || isOtherBackend(place.location)) return [];
    if (!workspaceKey || (block === undefined && stack.settings.state_key === undefined)) return [];
    const anyKey = workspaceKey(keyOf(place), HOLE, block?.settings);
    const [before = "", after = ""] = anyKey.split(HOLE);
    const prefix = before.slice(0, before.lastIndexOf("/") + 1);
    const listings = cached(this.#listings, store, () => new Map<string, Promise<string[]>>());
    const keys = await cached(listings, prefix, () => store.list(prefix).catch(unlessDenied([])));
    const pattern = patternOf(anyKey, "one name");
    const beside = keys.filter((key) => pattern.exec(key)?.[0] === key);
    const states = await Promise.all(beside.map((key) => store.read(key).catch(unlessDenied(undefined))));
    const used = beside.filter((_, at) => holdsSomething(states[at]));
    return used.map((key) => ({ key, workspace: key.slice(before.length, key.length - after.length) }));
  }
}

function selectedWorkspace(dir: string, env: Env): Selection | undefined {
  const file = resolve(dir, env.TF_DATA_DIR || DATA_DIR, "environment");
  const name = env.TF_WORKSPACE || (isFile(file) ? readFileSync(file, "utf8").trim() : "");
  return name === "" || name === "default" ? undefined : { name, origin: env.TF_WORKSPACE ? "TF_WORKSPACE" : file };
}

function withCloudVariables(block: OwnBackend | undefined, env: Env): OwnBackend | undefined {
  const organization = field(env, "TF_CLOUD_ORGANIZATION");
  if (block?.type !== "cloud" || !organization) return block;
  return { ...block, settings: new Map([["organization", organization], ...block.settings]) };
}

/** Whether a backend's settings say where its state is. A local backend with the default path says nothing. */
function locates({ type, settings }: OwnBackend): boolean {
  if (type === "local") return join(settings.get("path") ?? DEFAULT_STATE) !== DEFAULT_STATE;
  return LOCATING.some((name) => settings.has(name));
}

/** Whether a backend's settings lead to our own state, either directly or as one of its workspaces. */
function namesOurs(backend: OwnBackend, { module, place }: Search): boolean {
  const { type, settings } = backend;
  const layout = backendOf(place.store.config).tofu;
  const fits = (pattern: string | undefined, text: string): boolean =>
    pattern === undefined || patternOf(pattern, "any path").exec(text)?.[0] === text;
  if (type !== layout.type || !locates(backend)) return false;
  const file = localFile(place);
  if (file !== undefined) return fits(resolve(module.dir, settings.get("path") ?? ""), file);
  const named = layout.locate?.(settings);
  if (!named || differences(named.state, place.store, fits).length > 0) return false;
  const keys = [named.key, named.key && layout.workspaceKey?.(named.key, HOLE, settings)];
  return keys.some((key) => fits(key, keyOf(place)));
}

/** Whether the block's key is only a placeholder, which Terragrunt overrode as `tofu.state_key` does now. */
async function isOverridden({ type, settings }: OwnBackend, { stack, place: { store } }: Search): Promise<boolean> {
  const layout = backendOf(store.config).tofu;
  const { state = {}, key } = (type === layout.type && layout.locate?.(settings)) || {};
  if (stack.settings.state_key === undefined || !key || key.includes(HOLE) || differences(state, store).length > 0)
    return false;
  return store.read(key).then((state) => !holdsSomething(state), unlessDenied(false));
}

/** The files in which the local backend has something, whichever backend the module names today. */
function localStates(dir: string, backends: readonly OwnBackend[]): { file: string; workspace?: string }[] {
  const setting = (name: string): string[] =>
    backends
      .flatMap(({ type, settings }) => (type === "local" && settings.get(name)) || [])
      .filter((path) => !path.includes(HOLE));
  const plain = [DEFAULT_STATE, ...setting("path")].map((path) => ({ file: resolve(dir, path) }));
  const inWorkspaces = ["terraform.tfstate.d", ...setting("workspace_dir")]
    .flatMap((folder) => expand(resolve(dir, folder, HOLE)))
    .map((folder) => ({ file: join(folder, DEFAULT_STATE), workspace: basename(folder) }));
  return [...plain, ...inWorkspaces].filter(({ file }) => isFile(file) && holdsSomething(readFileSync(file)));
}

/** State that is encrypted, or in an older format, may hold anything. */
function holdsSomething(state: Buffer | undefined): boolean {
  if (state === undefined || state.toString().trim() === "") return false;
  return !attempt(() => isEmpty(parseState(state.toString(), "")));
}
