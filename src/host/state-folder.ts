import { appendFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ifWritable } from "./expected.ts";
import { readIfThere } from "./files.ts";
import { gitDirectory } from "./git.ts";

/** In a project's root. It holds local state, and other files that nothing could make again. */
export const STATE_FOLDER = "stackctl.state";

/** The fewest files that git accepts as a repository. No folder is empty, because many archives drop those. */
const EMPTY_REPOSITORY = {
  "objects/.keep": "",
  "refs/.keep": "",
  "info/exclude": "# This repository stays empty. It is here so that `git clean` leaves the folder alone.\n*\n",
  HEAD: "ref: refs/heads/main\n",
};

/**
 * `git clean -fdx` deletes what git ignores, but passes over nested repositories, so each subfolder becomes one. The
 * folder itself would be a worse choice: git reads no `.gitignore` in a nested repository, so `git add -A` would fail
 * in any copy of the project.
 */
export function protectStateFolder(dir: string): void {
  const excluded = excludeFromRepository(dirname(dir));
  const entries = readdirSync(dir, { withFileTypes: true }).filter(
    ({ name }) => !/^\.(git$|gitignore$|stackctl-)/.test(name),
  );
  for (const entry of entries) if (entry.isDirectory()) ifWritable(() => makeRepository(join(dir, entry.name)));
  // A `state_key` with no slash puts state where no subfolder protects it.
  if (excluded && entries.some((entry) => entry.isFile())) ifWritable(() => makeRepository(dir));
}

/** The state folder that a folder is, or lies in. */
export function stateFolderAround(dir: string): string | undefined {
  if (basename(dir) === STATE_FOLDER) return dir;
  return dirname(dir) === dir ? undefined : stateFolderAround(dirname(dir));
}

/** `git clean` does delete the folder's `.gitignore`, so the repository has to ignore the folder too. */
function excludeFromRepository(root: string): boolean {
  const gitDir = gitDirectory(root);
  if (gitDir === undefined) return false;
  const file = join(gitDir, "info", "exclude");
  return ifWritable(() => {
    if (readIfThere(file)?.toString().split(/\r?\n/).includes(`${STATE_FOLDER}/`)) return;
    mkdirSync(dirname(file), { recursive: true });
    appendFileSync(file, `\n${STATE_FOLDER}/\n`);
  });
}

function makeRepository(dir: string): void {
  for (const [name, text] of Object.entries(EMPTY_REPOSITORY)) {
    const file = join(dir, ".git", name);
    if (existsSync(file)) continue;
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(file, text, { mode: 0o600 });
  }
}
