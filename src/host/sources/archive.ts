import { createHash } from "node:crypto";
import { once } from "node:events";
import { Failure, failure } from "../../core/diagnostics.ts";
import { sha256 } from "../hashing.ts";
import { shownAddress, type WebOrigin } from "./address.ts";
import type { Cache, CachedTree } from "./cache.ts";
import { download, MAX_BYTES, tooLarge } from "./download.ts";

/** `release` names content that never changes. Without it, only a new download tells whether the archive has. */
export async function fetchArchive(origin: WebOrigin, cache: Cache, release?: string): Promise<CachedTree> {
  const cached = release && cache.find(release);
  if (cached) return { tree: cached };
  const shown = shownAddress(origin.url);
  const { body } = await download(new URL(origin.url));
  if (origin.checksum !== undefined && !matches(body, origin.checksum)) {
    throw failure("source-checksum", `${shown} does not have the checksum ${origin.checksum}`, {
      hint: "the archive has changed, or the checksum is not of the form sha256:HEX",
    });
  }
  const key = release ?? `archive ${sha256(body)}`;
  const unpack = async (draft: string): Promise<string> => {
    await (origin.format === "zip" ? unzip : untar)(body, draft, shown).catch((thrown) => {
      if (thrown instanceof Failure) throw thrown;
      throw failure("source-unavailable", `the archive ${shown} can't be unpacked: ${(thrown as Error).message}`);
    });
    return key;
  };
  const tree = cache.find(key) ?? (await cache.add(unpack));
  return {
    tree,
    revision: release === undefined && origin.checksum === undefined ? `sha256:${sha256(body)}` : undefined,
  };
}

function matches(body: Buffer, checksum: string): boolean {
  const [, algorithm, expected] = /^(md5|sha1|sha256|sha512):(\w+)$/.exec(checksum.toLowerCase()) ?? [];
  return algorithm !== undefined && createHash(algorithm).update(body).digest("hex") === expected;
}

async function unzip(body: Buffer, dir: string, shown: string): Promise<void> {
  const { default: Zip } = await import("adm-zip");
  const zip = new Zip(body);
  if (zip.getEntries().reduce((size, entry) => size + entry.header.size, 0) > MAX_BYTES) throw tooLarge(shown);
  zip.extractAllTo(dir, true, true);
}

async function untar(body: Buffer, dir: string, shown: string): Promise<void> {
  const { UnpackSync } = await import("tar");
  let size = 0;
  const fits = (_path: string, entry: { size: number }): boolean => {
    size += entry.size;
    return size <= MAX_BYTES;
  };
  // `strict` makes an error of an entry that would land outside the folder.
  const unpack = new UnpackSync({ cwd: dir, strict: true, preserveOwner: false, filter: fits });
  const ended = once(unpack, "end");
  unpack.on("error", () => undefined).end(body);
  await ended;
  if (size > MAX_BYTES) throw tooLarge(shown);
}
