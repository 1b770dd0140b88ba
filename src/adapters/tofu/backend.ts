import { realpathSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { contains } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import { backendOf } from "../../state/registry.ts";
import type { JobState, Workplace } from "../contract/index.ts";
import { keyOf } from "../own-state.ts";

export interface BackendBlock {
  readonly type: string;
  /** No credentials: a saved plan carries these settings. */
  readonly config: Readonly<Record<string, unknown>>;
}

/** Makes the path of local state relative to a module's copy, so that it is the same in every checkout. */
export function seenFrom(dir: string, projectRoot: string, backend: BackendBlock): BackendBlock {
  const { path } = backend.config;
  if (typeof path !== "string" || !contains(projectRoot, path)) return backend;
  const real = join(realpathSync.native(projectRoot), relative(projectRoot, path));
  return { ...backend, config: { path: relative(dir, real) } };
}

/** The backend that a job's tool works on. A local file stands in where a plan would fail on it, or write to it. */
export async function backendFor(state: JobState, work: Workplace): Promise<BackendBlock> {
  const { store } = state;
  const key = keyOf(state);
  const { type, writesEmptyState } = backendOf(store.config).tofu;
  if (!state.backendReady || (writesEmptyState && state.access === "read" && !state.contents.exists)) {
    // The bucket may be there, with state in it, while only its table or key is missing.
    const path = join(work.privateDir, "stand-in.tfstate");
    const stored = state.contents.exists ? await store.read(key) : undefined;
    if (stored !== undefined) await writeFile(path, stored, { mode: 0o600 });
    return { type: "local", config: { path } };
  }
  return { type, config: await store.tofu.settings(key, { ...work, ...state }) };
}

/** The variables that the store's backend needs. A stand-in needs none. */
export async function backendEnv({ type }: BackendBlock, state: JobState, work: Workplace): Promise<Env> {
  const { config, tofu } = state.store;
  return (type === backendOf(config).tofu.type && (await tofu.env?.({ ...work, ...state }))) || {};
}
