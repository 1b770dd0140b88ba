import { relative, resolve } from "node:path";
import picomatch from "picomatch";
import { contains } from "../../host/files.ts";
import type { Configuration } from "./code/configuration.ts";
import { Evaluator, type Variables } from "./code/evaluate.ts";
import { HOLE, ROOT, withoutAnchors } from "./code/guesses.ts";
import { attribute } from "./code/syntax.ts";
import { usesOf } from "./code/uses.ts";

/** How a root module's code reads its own folder, where stackctl's files lie too. */
export interface OwnFolder {
  /** Whether it passes the folder, or one above it, to something that may read all of it. */
  readonly isReadWhole: boolean;
  /** The names of its `archive_file` data sources that zip the folder. */
  readonly archives: readonly string[];
  /** Whether a `fileset` would list a file at this path from the module. */
  lists(path: string): boolean;
}

export function ownFolderOf(code: Configuration, variables: Variables): OwnFolder {
  const { dir } = code;
  const values = new Evaluator(code, dir, variables);
  const pathOf = (text: string): string => resolve(dir, withoutAnchors(text).replace(ROOT, "."));
  const holdsModule = (text: string): boolean => contains(pathOf(text), dir);
  const uses = usesOf(values, dir);
  const sets = uses.flatMap((use) => {
    if (!("glob" in use) || (use.folder + use.glob).includes(HOLE) || use.glob === "") return [];
    return holdsModule(use.folder) ? { folder: pathOf(use.folder), matches: picomatch(use.glob, { dot: true }) } : [];
  });
  const archives = [...code.named.values()].flatMap(({ type, labels: [kind, name = ""], body }) => {
    const folder = type === "data" && kind === "archive_file" ? attribute(body, "source_dir") : undefined;
    return folder && values.texts(folder).some(holdsModule) ? name : [];
  });
  return {
    isReadWhole: uses.some((use) => "role" in use && ["whole", "read"].includes(use.role) && holdsModule(use.path)),
    archives,
    lists: (path) => sets.some(({ folder, matches }) => matches(relative(folder, resolve(dir, path)))),
  };
}
