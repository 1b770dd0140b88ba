import { lstatSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { glob } from "tinyglobby";
import { failure } from "../core/diagnostics.ts";

/** Refuses a folder where a new file would replace one, or where stackctl would take the user's YAML for its own. */
export async function checkRoom(out: string, files: ReadonlyMap<string, string>): Promise<void> {
  const paths = [...files.keys()];
  const existing = paths.filter((path) => lstatSync(join(out, path), { throwIfNoEntry: false }));
  const environments = paths.filter((path) => path.endsWith("/env.yaml")).map((path) => `${dirname(path)}/`);
  const yaml = await glob("live/**/*.{yaml,yml}", { cwd: out, ignore: ["**/_*", "**/_*/**", "**/*.sops.yaml"] });
  const layers = yaml.filter(
    (path) => path.endsWith("/env.yaml") || environments.some((dir) => dir.startsWith(`${dirname(path)}/`)),
  );
  const clashes = [...new Set([...existing, ...layers])].sort();
  if (clashes.length === 0) return;
  throw failure(
    "files-in-the-way",
    `nothing was written, because these would be replaced or read as layers:\n${clashes.join("\n")}`,
    {
      hint: "put the new project in a folder of its own, such as with --out stackctl",
    },
  );
}

export async function writeProject(out: string, files: ReadonlyMap<string, string>): Promise<void> {
  await checkRoom(out, files);
  // `stackctl.yaml` goes last, so that a run that is cut off leaves nothing that passes for a project.
  for (const [path, text] of [...files].toReversed()) {
    await mkdir(dirname(join(out, path)), { recursive: true });
    await writeFile(join(out, path), text, { flag: "wx" });
  }
}
