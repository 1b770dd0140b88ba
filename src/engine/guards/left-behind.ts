import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { PROJECT_FILE } from "../../config/document.ts";
import { cached } from "../../core/once.ts";
import { STATE_FOLDER } from "../../host/state-folder.ts";
import type { Context } from "../model/context.ts";

const found = new WeakMap<object, Promise<string[]>>();

/**
 * The state folders in the work tree that no project stands beside. Git ignores them, so one stays where it was when
 * a commit moves its project.
 */
export function foldersLeftBehind({ git }: Pick<Context, "git">): Promise<string[]> {
  return cached(found, git, async () => {
    const listed = await git.ask("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", ":/");
    const paths = (listed ?? "").split("\0").map((entry) => resolve(git.dir, entry));
    return paths.filter((path) => basename(path) === STATE_FOLDER && !existsSync(join(dirname(path), PROJECT_FILE)));
  });
}
