import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { contains } from "../host/files.ts";
import type { FileVersion } from "./file-store.ts";
import type { Snapshot } from "./snapshot.ts";

const PROSE_OR_DATA = /\.(md|markdown|rst|adoc|txt|html?|css|svg|map|lock|sum|csv)$|lock\.(json|yaml)$/i;
const LARGEST_FILE_READ = 256 * 1024;
const COMMENT = /^[ \t]*(#|\/\/|\*).*/gm;
const PATH_UPWARDS = /(?<![\w.])\.\.(?:\/[\p{L}\p{N}_@+.-]+)*(?![\w.])/gu;
const CHANGES_FOLDER = /\b(cd|pushd|chdir|cwd|working_dir)\b|\s-C\s/;
const RELATIVE_PATH = /[\p{L}\p{N}_@+][\p{L}\p{N}_@+./-]*/gu;

const texts = new WeakMap<FileVersion, string>();

/** The text of a script or other code, if it may name a path upwards. */
export function codeOf(path: string, version: FileVersion | undefined): string {
  if (version === undefined || version.size > LARGEST_FILE_READ || PROSE_OR_DATA.test(path)) return "";
  if (!texts.has(version)) {
    const bytes = readFileSync(version.stored());
    texts.set(version, bytes.includes("..") && !bytes.includes(0) ? bytes.toString().replace(COMMENT, "") : "");
  }
  return texts.get(version) ?? "";
}

/**
 * The paths that a text names from one of `folders`, as `../../site` does, or `site` after `cd ../..`. No adapter can
 * read every script that its code starts, and a program such as `find` passes over a link without a word. A path that
 * holds the module is left out, since it is mostly a base for others.
 */
export function mentionedPaths(snapshot: Snapshot, text: string, folders: readonly string[], module: string): string[] {
  const upwards = new Set(text.match(PATH_UPWARDS));
  const paths = [...upwards].flatMap((path) => folders.map((folder) => resolve(folder, path)));
  const bases = CHANGES_FOLDER.test(text) ? paths.filter((path) => path !== module && contains(path, module)) : [];
  const words = bases.length > 0 ? [...new Set(text.match(RELATIVE_PATH))] : [];
  const below = bases.flatMap((base) => words.map((word) => resolve(join(base, word))));
  const exists = (path: string): boolean => snapshot.kindOf(snapshot.real(path).path) !== undefined;
  return [...paths.filter((path) => exists(dirname(path))), ...below.filter(exists)].filter(
    (path) => !contains(path, module),
  );
}
