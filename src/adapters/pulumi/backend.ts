import { mkdir } from "node:fs/promises";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import writeFileAtomic from "write-file-atomic";
import type { S3Backend } from "../../core/backend.ts";
import { createIdentities } from "../../host/aws/identities.ts";
import type { Identity } from "../../host/aws/identity.ts";
import { endpointOf } from "../../host/aws/service.ts";
import type { Env } from "../../host/runner.ts";
import { openStore } from "../../state/open.ts";
import type { StateStore } from "../../state/store.ts";
import type { DriverHost, JobState, Workplace } from "../contract/index.ts";

/** The run of Pulumi that a backend's URL is for. */
type Tool = Pick<Workplace, "env" | "stateProfile"> & Pick<JobState, "access" | "store">;

/** One of Pulumi's self-managed backends. Keys are relative to its `.pulumi` folder. */
export interface PulumiBackend {
  read(key: string): Promise<Buffer | undefined>;
  write(key: string, body: string | Uint8Array): Promise<unknown>;
  remove(key: string): Promise<void>;
  list(prefix: string): Promise<string[]>;
  /** The value of `PULUMI_BACKEND_URL`. */
  url(tool: Tool): Promise<string>;
}

/** The options of an `s3://` URL that depend on the version of the AWS SDK. */
const SDK_OPTIONS = ["awssdk", "s3ForcePathStyle", "use_path_style", "disableSSL", "disable_https"];
const ENCRYPTIONS = ["AES256", "aws:kms", "aws:kms:dsse"] as const;

/** The backend under a prefix, which is empty or ends in `/`. */
export function backendIn(store: StateStore, prefix: string, options = new URLSearchParams()): PulumiBackend {
  const top = `${prefix}.pulumi/`;
  return {
    read: (key) => store.read(top + key),
    write: (key, body) => store.write(top + key, body),
    remove: (key) => store.remove(top + key),
    list: async (folder) => (await store.list(top + folder)).map((key) => key.slice(top.length)),
    async url(tool) {
      if (store.backend.kind === "local") return pathToFileURL(join(store.backend.dir, prefix)).href;
      return `s3://${store.backend.bucket}/${prefix.slice(0, -1)}?${await s3Options(store, options, tool)}`;
    },
  };
}

async function s3Options(store: StateStore, given: URLSearchParams, tool: Tool): Promise<URLSearchParams> {
  const options = new URLSearchParams(given);
  const { region = "", endpoint } = (await store.connection()) ?? {};
  options.set("region", region);
  if (tool.stateProfile && !options.has("profile")) options.set("profile", tool.stateProfile);
  // Only a write needs the KMS key, and finding it takes a request. The key is used only for our own bucket.
  const { backend } = tool.store;
  const isOwnBucket = backend.kind === "s3" && store.backend.kind === "s3" && backend.bucket === store.backend.bucket;
  if (tool.access === "write" && isOwnBucket && backend.kmsKey !== undefined && !options.has("ssetype")) {
    options.set("ssetype", "aws:kms");
    options.set("kmskeyid", (await tool.store.kmsKeyArn()) ?? backend.kmsKey);
  }
  if (options.has("endpoint")) return options;
  for (const name of SDK_OPTIONS) options.delete(name);
  // Only version 2 of the Go SDK follows AWS_ENDPOINT_URL_*, for STS too, but it uses path-style addresses only for an
  // IP address. Version 1 can be told to.
  const addressable = endpoint === undefined || isIP(new URL(endpoint).hostname) !== 0;
  if (addressable && endpoint === endpointOf("S3", tool.env)) options.set("awssdk", "v2");
  else if (endpoint !== undefined) {
    options.set("endpoint", endpoint);
    options.set("s3ForcePathStyle", "true");
  }
  return options;
}

/** A backend in a folder of the user's. Unlike our own store, it gets no `.gitignore` and no private modes. */
export function backendInFolder(dir: string, identity: Identity): PulumiBackend {
  return {
    ...backendIn(openStore({ kind: "local", dir }, identity, {}), ""),
    async write(key, body) {
      const file = join(dir, ".pulumi", key);
      await mkdir(dirname(file), { recursive: true });
      await writeFileAtomic(file, Buffer.from(body));
    },
  };
}

/** The backend at one of Pulumi's URLs, as in `pulumi.backend`. */
export function backendAt(
  url: string,
  identity: Identity,
  host: Pick<DriverHost, "projectRoot" | "env">,
): PulumiBackend {
  const { place, options } = splitUrl(url);
  if (url.startsWith("file:")) {
    const dir = place.replace(/^~(?=\/|$)/, homedir);
    return backendInFolder(resolve(host.projectRoot, dir), identity);
  }
  const [bucket = "", ...folders] = place.split("/").filter(Boolean);
  const type = ENCRYPTIONS.find((name) => name.toLowerCase() === options.get("ssetype")?.toLowerCase());
  const encryption = { type, keyId: options.get("kmskeyid") ?? undefined };
  const backend: S3Backend = { kind: "s3", bucket, lock: "s3", lockTable: "", encryption, ...placeIn(options) };
  const store = openStore(backend, identityIn(options, identity, host.env), host.env);
  return backendIn(store, folders.map((folder) => `${folder}/`).join(""), options);
}

/** A backend's or a key's URL, after its scheme. */
export function splitUrl(url: string): { place: string; options: URLSearchParams } {
  const [, place = "", query] = /^\w+:\/\/([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { place: place.replace(/(%[\da-f]{2})+/gi, decodeURIComponent), options: new URLSearchParams(query) };
}

/** Where a URL's options say that an AWS service is. */
export function placeIn(options: URLSearchParams): { region?: string; endpoint?: string } {
  const endpoint = options.get("endpoint") ?? undefined;
  const scheme = options.get("disableSSL") === "true" || options.get("disable_https") === "true" ? "http" : "https";
  return {
    region: options.get("region") ?? undefined,
    endpoint: endpoint === undefined || endpoint.includes("://") ? endpoint : `${scheme}://${endpoint}`,
  };
}

/** A `profile` in the URL takes precedence over the caller's identity. */
export function identityIn(options: URLSearchParams, otherwise: Identity, env: Env): Identity {
  const profile = options.get("profile");
  return profile === null ? otherwise : createIdentities(env).get({ profile }, "write");
}
