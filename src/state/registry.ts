import type { Identities } from "../clouds/cloud.ts";
import type { BackendConfig } from "../core/backend.ts";
import type { Env } from "../host/runner.ts";
import { azure } from "./azure/index.ts";
import type { Backend } from "./backend.ts";
import { gcs } from "./gcs/index.ts";
import { local } from "./local/index.ts";
import { s3 } from "./s3/index.ts";
import type { StateStore } from "./store.ts";

/** The last is the default. */
export const BACKENDS: readonly Backend[] = [s3, gcs, azure, local];

/** A store in any folder, such as the one where every project starts. */
export { inFolder } from "./local/index.ts";

/** The protocol in which Pulumi talks to a server of stackctl's own, whichever backend is behind that server. */
export const loadLoopback = (): Promise<typeof import("./s3/loopback.ts")> => import("./s3/loopback.ts");

export function backendOf({ kind }: BackendConfig): Backend {
  return BACKENDS.find(({ name }) => name === kind) as Backend;
}

export function openStore(config: BackendConfig, identities: Identities, env: Env): StateStore {
  return backendOf(config).open(config, identities, env);
}

/** The name that users chose for a store, such as its bucket's. Empty if they chose none. */
export function storeName(config: BackendConfig): string {
  return backendOf(config).nameOf?.(config) ?? "";
}
