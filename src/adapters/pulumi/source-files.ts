import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { field, textOf, type ValueMap } from "../../core/values.ts";
import { statOf } from "../../host/files.ts";
import type { Module, StackFiles } from "../adapter.ts";
import { listFiles } from "../source-files.ts";
import { isStackFile, readProject } from "./project.ts";

const SCRIPT = /\.[cm]?[jt]sx?$/;
const RELATIVE_IMPORT = /\b(?:from|import|require)\s*(?:\(\s*)?["'](\.\.?(?:\/[^"'\n]*)?)["']/g;
const ENDINGS = ["", ".ts", ".tsx", ".js", ".json", "/index.ts", "/index.js"];

/** A stack's own file is a setting and not source, or editing prod's would make its code differ from dev's. */
export async function stackFiles(module: Module, settings: ValueMap): Promise<StackFiles> {
  const project = readProject(module.dir);
  const folders = [module.dir, nearestFolder(project.main)];
  const source = new Set((await Promise.all(folders.map(listFiles))).flat().filter((file) => !isStackFile(file)));
  // A set's iterator also visits what is added on the way, so this follows imports to any depth.
  for (const file of source) for (const imported of await importsOf(file)) source.add(imported);

  const stack = textOf(field(settings, "stack"));
  const configs = statOf(project.configDir) ? (await listFiles(project.configDir)).filter(isStackFile) : [];
  return {
    source: [...source].sort(),
    settings: configs.filter((file) => stack === undefined || file === project.stackFile(stack)),
  };
}

/** The path itself if it is a folder, and else the nearest one above it that exists. */
export function nearestFolder(path: string): string {
  return statOf(path)?.isDirectory() ? path : nearestFolder(dirname(path));
}

async function importsOf(file: string): Promise<string[]> {
  if (!SCRIPT.test(file)) return [];
  const found = [...(await readFile(file, "utf8")).matchAll(RELATIVE_IMPORT)].flatMap(([, specifier = ""]) => {
    const path = resolve(dirname(file), specifier);
    // TypeScript imports `x.ts` by the name of the file that it compiles to.
    return [...ENDINGS.map((ending) => path + ending), path.replace(/\.([cm]?)js$/, ".$1ts")];
  });
  return found.filter((path) => statOf(path)?.isFile());
}
