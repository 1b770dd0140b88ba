import { posix } from "node:path";
import { type Failure, failure } from "../../core/diagnostics.ts";
import { reveal, textOf, type Value, waitsFor } from "../../core/values.ts";
import type { BlockSettings } from "../../state/backend.ts";
import { backendOf } from "../../state/registry.ts";
import type { StateStore } from "../../state/store.ts";
import type { DriverHost, StackToLocate, StateLocation } from "../contract/index.ts";
import { locationIn } from "../own-state.ts";
import { mapAt, textAt } from "../value-at.ts";
import type { CodeReader } from "./code/reader.ts";
import { locationOf, type OtherBackend, otherBackendOf } from "./other-backend.ts";
import { differences } from "./state-advice.ts";
/** Where a stack's state is: in its environment's store, or in the backend that `tofu.backend` names. */
export async function locate(
  stack: StackToLocate,
  caches: { reader: CodeReader; host: DriverHost },
): Promise<StateLocation> {
  const { id, locator, store } = stack;
  const workspace = workspaceOf(textOf(locator.workspace));
  if (locator.backend === undefined) return inStore(stack, workspace);
  const refuse = (message: string, hint: string): Failure =>
    failure("invalid-backend", `tofu.backend of ${id} ${message}`, { at: stack.positionOf(["tofu", "backend"]), hint });
  const [output] = waitsFor(locator.backend);
  if (output !== undefined) {
    throw refuse(`uses the output ${output}`, "state must be found before any stack runs: use vars or a secret");
  }
  const backend = await otherBackendOf(locator.backend, workspace, stack, caches);
  if (locator.state_key === undefined) {
    return locationOf(backend, id, { ...caches.host.env, ...(await stack.code.env()) }, caches.host);
  }
  const location = inStore(stack, workspace);
  if (!backend.inModule && namesKey(backend, store, textAt(locator.state_key))) return location;
  throw refuse(`does not name ${location.uri}, where tofu.state_key says that the state is`, "remove one of the two");
}

export function workspaceOf(setting: string | undefined): string | undefined {
  return setting === "default" ? undefined : setting;
}

/** With a workspace, `details.base` is the key that the tool is given, and from which it derives the state's own. */
function inStore({ project, id, locator, store }: StackToLocate, workspace: string | undefined): StateLocation {
  const { stateFile, refuseKey, workspaceKey = localWorkspaceKey } = backendOf(store.config).tofu;
  const base = textOf(locator.state_key) ?? `${project}/${id}/${stateFile}`;
  const refusal = refuseKey?.(base);
  if (refusal) throw failure("invalid-state-key", `${id} can't keep its state at "${base}"`, { hint: refusal });
  if (workspace === undefined) return locationIn(store, base);
  const key = workspaceKey(base, workspace, textsOf(locator.backend));
  return { uri: store.uri(key), details: { key, base, workspace } };
}

function localWorkspaceKey(key: string, workspace: string): string {
  return posix.join(`${key}.d`, workspace, "terraform.tfstate");
}

/** Whether a backend keeps its default workspace at a key of the store. */
function namesKey(backend: OtherBackend, store: StateStore, key: string): boolean {
  const { type, locate: locateBlock } = backendOf(store.config).tofu;
  if (backend.type !== type) return false;
  if (store.fileOf) return backend.workspace === undefined && textAt(backend.config, "path") === store.fileOf(key);
  const named = locateBlock?.(textsOf({ config: backend.config }));
  return named?.key === key && differences(named.state, store).length === 0;
}

function textsOf(setting: Value | undefined): BlockSettings {
  const entries = Object.entries(mapAt(reveal(setting ?? null), "config"));
  return new Map(entries.flatMap(([name, value]) => (textOf(value) ? [[name, textAt(value)] as const] : [])));
}
