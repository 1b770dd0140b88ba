import { realpathSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { contains } from "../../host/files.ts";
import type { JobState, Workplace } from "../contract/index.ts";
import { keyOf } from "../own-state.ts";

export interface BackendBlock {
  readonly type: "local" | "s3";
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

/** The backend that a job's tool works on. Reading and writing jobs get the same, and differ only in `-lock`. */
export async function backendFor(state: JobState, work: Workplace): Promise<BackendBlock> {
  const { store } = state;
  const { backend } = store;
  const key = keyOf(state);
  if (!state.backendReady) {
    // The bucket may be there, with state in it, while only its table or key is missing.
    const path = join(work.privateDir, "stand-in.tfstate");
    const stored = state.contents.exists ? await store.read(key) : undefined;
    if (stored !== undefined) await writeFile(path, stored, { mode: 0o600 });
    return { type: "local", config: { path } };
  }
  if (backend.kind === "local") {
    const path = join(backend.dir, key);
    if (state.access === "write") await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    return { type: "local", config: { path } };
  }
  const [connection, kmsKey] = await Promise.all([store.connection(), store.kmsKeyArn()]);
  const endpoint = connection?.endpoint;
  return {
    type: "s3",
    config: {
      bucket: backend.bucket,
      key,
      region: connection?.region,
      profile: work.stateProfile,
      // This matches how the store writes its own objects. Many S3-compatible services refuse the header.
      encrypt: kmsKey !== undefined || endpoint === undefined,
      kms_key_id: kmsKey,
      dynamodb_table: backend.lock === "s3" ? undefined : backend.lockTable,
      use_lockfile: backend.lock === "dynamodb" ? undefined : true,
      // These credentials have just read the state, so asking STS about them would only cost time.
      skip_credentials_validation: true,
      skip_requesting_account_id: true,
      ...(endpoint !== undefined && {
        endpoints: { s3: endpoint },
        use_path_style: true,
        skip_region_validation: true,
      }),
      ...(backend.endpoint !== undefined && { skip_s3_checksum: true }),
    },
  };
}
