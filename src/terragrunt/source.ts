import { createHash } from "node:crypto";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { field } from "../core/values.ts";
import { isRemote } from "../host/sources/index.ts";
import type { Flags } from "./host.ts";

export type Source =
  { readonly kind: "local"; readonly dir: string } | { readonly kind: "remote"; readonly address: string };

/** Terragrunt clones these hosts with git, even where the address starts with `https://`. */
const WEB_PREFIX = /^https?:\/\/(?=(github\.com|gitlab\.com|bitbucket\.org)\/)/i;

/** A `source` as it is written in the folder `from`. */
export function readSource(source: string, from: string): Source {
  if (isRemote(source) && !source.startsWith("file://"))
    return { kind: "remote", address: source.replace(WEB_PREFIX, "") };
  return { kind: "local", dir: resolve(from, source.replace(/^file:\/\/|\?.*$/g, "")) };
}

/** The parts of `ORIGIN//FOLDER?QUERY`. */
function partsOf(source: string): { origin: string; folder: string; query: string } {
  const [, origin = "", folder = "", query = ""] =
    /^((?:[^?]*?:\/\/)?[^?]*?)(?:\/\/([^?]*))?(\?.*)?$/s.exec(source) ?? [];
  return { origin, folder, query };
}

/** The source of a unit or a stack after `--source` and `--source-map`. */
export function redirect(
  source: string,
  { source: replacement, sourceMap = {} }: Pick<Flags, "source" | "sourceMap">,
): string {
  const { origin, folder } = partsOf(source);
  const target = replacement ?? field(sourceMap, origin);
  if (target === undefined) return source;
  if (replacement !== undefined && partsOf(replacement).folder !== "") return replacement;
  // Where the source names no folder, Terragrunt takes the name of its repository for one.
  const inside = folder || (/.+\/(.+?)(?:\.|$)/.exec(origin)?.[1] ?? "");
  return withFolder(target, inside);
}

/** The source of a folder inside another source. */
export function withFolder(source: string, inside: string): string {
  const { folder, query } = partsOf(source);
  const base = source.slice(0, source.length - query.length).replace(/\/+$/, "");
  return inside === "" ? source : `${base}${folder ? "/" : "//"}${inside.replace(/^\/+/, "")}${query}`;
}

/** The folder in which Terragrunt runs a unit. State with no backend lies there. */
export function workingDir(source: string, unitDir: string, downloadDir = ".terragrunt-cache"): string {
  const digest = (text: string): string => createHash("sha1").update(text).digest("base64url");
  const { origin, folder } = partsOf(source);
  const local = readSource(origin, unitDir);
  const [url, inside] = local.kind === "local" ? [pathToFileURL(local.dir).href, ""] : canonicalUrl(local.address);
  return join(resolve(unitDir, downloadDir), digest(unitDir), digest(url), inside, folder);
}

/** The URL that Terragrunt makes of a short git address, and the folder that such an address may end in. */
function canonicalUrl(origin: string): [url: string, folder: string] {
  const [, host, path] = /^(?:git::)?git@([^:/]+):(.*)$/.exec(origin) ?? [];
  if (host !== undefined) return [`git::ssh://git@${host}/${path?.replace(/^\//, "")}`, ""];
  const hosted = /^(?:git::)?((?:github\.com|gitlab\.com|bitbucket\.org)\/[^/]+\/[^/]+?)(?:\.git)?(?:\/(.*))?$/.exec(
    origin,
  );
  return hosted ? [`git::https://${hosted[1]}.git`, hosted[2] ?? ""] : [origin, ""];
}
