import type { Storage } from "@google-cloud/storage";
import pLimit from "p-limit";
import { call, timeoutOf } from "../../clouds/google/api.ts";
import { type Action, isRefusal } from "../../clouds/google/errors.ts";
import type { GoogleIdentity } from "../../clouds/google/identity.ts";
import type { BackendConfig } from "../../core/backend.ts";
import type { Env } from "../../host/runner.ts";

export interface GcsConfig extends BackendConfig {
  readonly kind: "gcs";
  readonly bucket: string;
  /** `state.project`, else `google.project`. Only creating the bucket and finding its neighbours need it. */
  readonly project?: string;
  /** `state.location`, else `google.region`. Only creating the bucket needs it. */
  readonly location?: string;
  readonly kmsKey?: string;
}

/** Cloud Storage as one identity. Its library loads on first use. */
export interface Service {
  readonly identity: GoogleIdentity;
  readonly env: Env;
  /** Retries `send` while that may help, and turns what it still throws into a `Failure`. */
  call<T>(action: Action, send: (storage: Storage, repeated: boolean) => Promise<T>, uploadBytes?: number): Promise<T>;
}

const CONNECTIONS = 50;
/** The library's timeout covers a whole upload, so it must allow for a slow line. */
const SLOWEST_BYTES_PER_MS = 100;

/** The server that the caller's variables name in place of Google's, with no path. */
export function customEndpoint(env: Env): string | undefined {
  const custom = env.GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT || env.GOOGLE_STORAGE_CUSTOM_ENDPOINT;
  const named = custom || env.STORAGE_EMULATOR_HOST?.replace(/^(?!\w+:\/\/)(?=.)/, "http://");
  return named?.replace(/(\/storage\/v1)?\/*$/, "") || undefined;
}

export function storageService(identity: GoogleIdentity, env: Env): Service {
  const apiEndpoint = customEndpoint(env) ?? "https://storage.googleapis.com";
  const limit = pLimit(CONNECTIONS);
  return {
    identity,
    env,
    async call(action, send, uploadBytes = 0) {
      const [{ Storage }, session] = await Promise.all([import("@google-cloud/storage"), identity.session()]);
      return call(session, action, apiEndpoint, (authClient, repeated) => {
        // A client is only its options, and all share one pool of connections.
        const storage = new Storage({
          apiEndpoint,
          authClient,
          useAuthWithCustomEndpoint: true,
          timeout: timeoutOf(env) + Math.floor(uploadBytes / SLOWEST_BYTES_PER_MS),
          // The retries are ours, because a repeated write must be able to tell its own first try from a rival's.
          retryOptions: { autoRetry: false },
        });
        // The library would take STORAGE_EMULATOR_HOST for a whole URL, and the tools take it for a host.
        storage.baseUrl = `${apiEndpoint}/storage/v1`;
        return limit(() => send(storage, repeated));
      });
    },
  };
}

/** A `catch` handler that turns one refusal by the service into an answer. A proxy's page with that status is none. */
export function onStatus<const T>(status: number, answer: T): (thrown: unknown) => T {
  return (thrown) => {
    if (isRefusal(thrown, status)) return answer;
    throw thrown;
  };
}
