import { dirname, resolve } from "node:path";
import { field, textOf, type ValueMap } from "../../../core/values.ts";
import { isFile, statOf } from "../../../host/files.ts";
import { isStackFile, type PulumiProject } from "../project.ts";
import type { FoundFiles } from "./found-files.ts";

// Receipts and approvals of release 0.1 hold digests of exactly these lists, so nothing here may change.
const SCRIPT = /\.[cm]?[jt]sx?$/;
const RELATIVE_IMPORT = /\b(?:from|import|require)\s*(?:\(\s*)?["'](\.\.?(?:\/[^"'\n]*)?)["']/g;
const ENDINGS = ["", ".ts", ".tsx", ".js", ".json", "/index.ts", "/index.js"];

export async function firstSource(found: FoundFiles, folders: readonly string[]): Promise<string[]> {
  const files = (await Promise.all(folders.map((folder) => found.listAll(folder)))).flat();
  const source = new Set(files.filter((file) => !isStackFile(file)));
  for (const file of source) {
    if (!SCRIPT.test(file)) continue;
    for (const [, specifier = ""] of found.text(file).matchAll(RELATIVE_IMPORT)) {
      const path = resolve(dirname(file), specifier);
      const candidates = [...ENDINGS.map((ending) => path + ending), path.replace(/\.([cm]?)js$/, ".$1ts")];
      for (const next of candidates.filter(isFile)) source.add(next);
    }
  }
  return [...source].sort();
}

export async function firstSettings(found: FoundFiles, project: PulumiProject, settings: ValueMap): Promise<string[]> {
  const stack = textOf(field(settings, "stack"));
  const configs = statOf(project.configDir) ? (await found.listAll(project.configDir)).filter(isStackFile) : [];
  return configs.filter((file) => stack === undefined || file === project.stackFile(stack));
}
