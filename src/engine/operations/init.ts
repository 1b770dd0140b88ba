import { randomBytes } from "node:crypto";
import { lstatSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { glob } from "tinyglobby";
import { findRoot } from "../../config/load.ts";
import { failure, suggest } from "../../core/diagnostics.ts";
import { packageFile } from "../../host/package.ts";
import { BACKENDS } from "../../state/registry.ts";

/** Where a project keeps the JSON Schemas that its files point editors at. */
export const SCHEMA_FOLDER = "stackctl.schemas";

export interface NewProject {
  readonly project: string;
  /** Absolute. */
  readonly dir: string;
  /** Relative to `dir`. */
  readonly files: readonly string[];
}

/** Writes the starter project into a folder, which need not exist. If anything is in its way it writes nothing. */
export async function init(dir: string, cloud?: string): Promise<NewProject> {
  const backend = BACKENDS.find((one) => one.starter && one.cloud?.name === cloud);
  if (cloud !== undefined && !backend) {
    const names = BACKENDS.flatMap((one) => (one.starter && one.cloud?.name) || []);
    throw failure("usage", `--cloud: there is no cloud "${cloud}"`, { hint: suggest(cloud, names) });
  }
  const root = await findRoot(dir).catch(() => undefined);
  if (root !== undefined) {
    throw failure("project-exists", `there is already a project in ${root}`, {
      hint: "it needs no init: plan and apply initialise each stack. For a new project, name a folder outside it",
    });
  }
  const starter = packageFile("assets/init");
  const files = (await glob("**", { cwd: starter })).sort();
  // Whole folders count. What they already hold would become part of the starter, and be applied with it.
  const places = new Set([...files.map((file) => (file.startsWith("live/") ? "live" : ownerOf(file))), SCHEMA_FOLDER]);
  const taken = [...places].filter((place) => lstatSync(join(dir, place), { throwIfNoEntry: false }));
  if (taken.length > 0) {
    throw failure("in-the-way", `${dir} already holds ${taken.join(", ")}, so nothing was written`, {
      hint: "name a new folder, as in `stackctl init infra`; for a Terragrunt estate, see `stackctl migrate terragrunt`",
    });
  }

  const project = projectName(basename(dir));
  const state = backend?.starter?.(project, randomBytes(3).toString("hex"));
  for (const file of files) await mkdir(dirname(join(dir, file)), { recursive: true });
  for (const file of files) {
    const plain = await readFile(join(starter, file), "utf8");
    const text = state ? plain.replace(/^# State is kept.*/ms, () => state) : plain;
    // Quoted, since a folder may be called "2025" or "null".
    await writeFile(join(dir, file), text.replace("PROJECT_NAME", `"${project}"`), { flag: "wx" });
  }
  return { project, dir, files: [...files, ...(await writeSchemas(dir))] };
}

function ownerOf(file: string): string {
  return file.includes("/") ? dirname(file) : file;
}

/** A valid name that is close to a folder's. It is in lower case, as the names of buckets and clusters must be. */
export function projectName(folder: string): string {
  const unaccented = folder
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{Mark}/gu, "");
  return unaccented.replace(/[^\w-]+/g, "-").replace(/^[_-]+|-+$/g, "") || "project";
}

/** Gives a project the schemas of this version of stackctl. Resolves to their paths from its root. */
export async function writeSchemas(root: string): Promise<string[]> {
  const shipped = packageFile("dist/schemas");
  const names = (await readdir(shipped)).sort();
  await mkdir(join(root, SCHEMA_FOLDER), { recursive: true });
  // A copy would keep the mode of a read-only installation.
  for (const name of names) await writeFile(join(root, SCHEMA_FOLDER, name), await readFile(join(shipped, name)));
  return names.map((name) => `${SCHEMA_FOLDER}/${name}`);
}
