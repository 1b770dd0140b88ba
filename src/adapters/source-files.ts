import { readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { isFile, isFolder, statOf } from "../host/files.ts";
import { INSTALLED_PACKAGES, LOCAL_STATE, NEVER_COPIED } from "../snapshot/footprint.ts";

const EDITOR_FILES = /^(\.DS_Store|Thumbs\.db|\.idea|\.vscode|\.#.*|#.*#|.*~|\..*\.sw[a-p])$/;
const NO_SOURCE = [/^(\.git|__pycache__)$/, NEVER_COPIED, LOCAL_STATE, INSTALLED_PACKAGES, EDITOR_FILES];

/** The files under a folder that count as source: absolute and sorted. Links are followed, but not in circles. */
export async function listFiles(dir: string): Promise<string[]> {
  const walk = async (folder: string, above: readonly string[]): Promise<string[]> => {
    const real = await realpath(folder);
    if (above.includes(real)) return [];
    const found = await readdir(folder, { withFileTypes: true });
    const lists = found.map(async (entry) => {
      if (NO_SOURCE.some((names) => names.test(entry.name))) return [];
      const path = join(folder, entry.name);
      const kind = entry.isSymbolicLink() ? statOf(path) : entry;
      if (kind?.isDirectory()) return walk(path, [...above, real]);
      return kind?.isFile() ? [path] : [];
    });
    return (await Promise.all(lists)).flat();
  };
  return (await walk(dir, [])).sort();
}

export type Lister = (folder: string) => Promise<readonly string[]>;

/** The file at a path, or the source files under it if it is a folder. */
export async function filesAt(path: string, list: Lister = listFiles): Promise<readonly string[]> {
  return isFolder(path) ? list(path) : [path].filter(isFile);
}
