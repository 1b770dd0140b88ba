import type { Backend } from "../core/backend.ts";
import type { Identity } from "../host/aws/identity.ts";
import type { Env } from "../host/runner.ts";
import { localStore } from "./local.ts";
import { s3Store } from "./s3.ts";
import type { StateStore } from "./store.ts";

/** Costs nothing: the AWS SDK loads on first use, and never for a local store. */
export function openStore(backend: Backend, identity: Identity, env: Env): StateStore {
  return backend.kind === "local" ? localStore(backend, identity) : s3Store(backend, identity, env);
}
