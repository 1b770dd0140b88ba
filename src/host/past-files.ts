import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { contains } from "./files.ts";
import type { Git } from "./git.ts";

/** Writes some of the files that git's working folder had at a commit into another folder. False if git can't. */
export async function exportFiles(
  git: Git,
  commit: string,
  wanted: (path: string) => boolean,
  dir: string,
): Promise<boolean> {
  const listing = (await git.ask("ls-tree", "-r", "-z", commit)) ?? "";
  const files = listing.split("\0").flatMap((entry) => {
    const [, object, path] = /^100\d+ blob (\w+)\t(.+)$/s.exec(entry) ?? [];
    return path !== undefined && wanted(path) && contains(dir, join(dir, path)) ? { object, path } : [];
  });
  if (files.length === 0) return false;

  const { execa } = await import("execa");
  const { failed, stdout } = await execa("git", ["cat-file", "--batch"], {
    cwd: git.dir,
    env: git.env,
    extendEnv: false,
    reject: false,
    input: files.map(({ object }) => `${object}\n`).join(""),
    encoding: "buffer",
    stripFinalNewline: false,
  });
  if (failed) return false;
  // Each object comes as a line "ID blob SIZE", its content, and a newline.
  let rest = Buffer.from(stdout);
  for (const { path } of files) {
    const start = rest.indexOf("\n") + 1;
    const size = Number(rest.toString("utf8", 0, start).split(" ")[2]);
    if (Number.isNaN(size)) return false;
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), rest.subarray(start, start + size));
    rest = rest.subarray(start + size + 1);
  }
  return true;
}
