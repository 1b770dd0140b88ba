import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

const NOT_THE_USERS = /^(\.git|\.stackctl|stackctl\.state|\.terraform|__pycache__)$/;

/** A folder's files, folders and symlinks by path, for comparing the tree of a bare tool with that of stackctl. */
export function filesOf(dir: string, skip: RegExp = /^$/, prefix = ""): Record<string, string> {
  const entries = readdirSync(dir).flatMap((name): [string, string][] => {
    const [path, key] = [join(dir, name), prefix + name];
    if (NOT_THE_USERS.test(name) || skip.test(key)) return [];
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return [[key, `link to ${readlinkSync(path)}`]];
    if (stats.isDirectory()) return [[`${key}/`, "folder"], ...Object.entries(filesOf(path, skip, `${key}/`))];
    return [[key, `${(stats.mode & 0o777).toString(8)} ${readFileSync(path, "latin1")}`]];
  });
  return Object.fromEntries(entries);
}
