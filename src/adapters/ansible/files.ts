import { readFile, realpath } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { textOf, type ValueMap } from "../../core/values.ts";
import { contains, statOf } from "../../host/files.ts";
import type { Module, StackFiles } from "../adapter.ts";
import { listFiles } from "../source-files.ts";

const MAY_NAME_PATHS = /\.(ya?ml|cfg)$/;
const PATH_UPWARDS = /(import_playbook:\s*["']?)?((?:\.\.\/)+[\p{L}\p{N}_@+./-]*)/gu;
const VARIABLE_FOLDERS = ["group_vars", "host_vars"];
const BESIDE_A_PLAYBOOK = [...VARIABLE_FOLDERS, "roles", "tasks", "handlers", "vars", "templates", "files", "library"];

export async function stackFiles(projectRoot: string, module: Module, settings: ValueMap): Promise<StackFiles> {
  const name = textOf(settings.inventory);
  const inventory = name === undefined ? undefined : findInventory(name, [projectRoot, module.dir]);
  const beside = inventory ? VARIABLE_FOLDERS.map((folder) => join(dirname(inventory), folder)) : [];
  const isFile = inventory && statOf(inventory)?.isFile();
  return {
    source: await sourceFiles(module),
    settings: await filesAt(inventory ? [inventory, ...(isFile ? beside : [])] : []),
  };
}

export function findInventory(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(statOf);
}

/** The module, and whatever its files name by a path that starts with `../`: shared roles, playbooks and variables. */
async function sourceFiles({ dir, tree }: Module): Promise<string[]> {
  const found = new Set(await listFiles(dir));
  const visited = new Set<string>();
  // A set's iterator also yields what is added on the way.
  for (const file of found) {
    if (!MAY_NAME_PATHS.test(file)) continue;
    const real = await realpath(file);
    if (visited.has(real)) continue;
    visited.add(real);
    const text = (await readFile(file, "utf8")).replace(/^[ \t]*[#;].*/gm, "");
    const named = [...text.matchAll(PATH_UPWARDS)].flatMap(([, imports, path = ""]) => {
      if (!imports) return [resolve(dirname(file), path), resolve(dir, path)];
      const playbook = resolve(dirname(file), path);
      return [playbook, ...BESIDE_A_PLAYBOOK.map((folder) => join(dirname(playbook), folder))];
    });
    const outside = named.filter((path) => contains(tree, path) && !contains(path, dir) && !contains(dir, path));
    for (const more of await filesAt([...new Set(outside)])) found.add(more);
  }
  return [...found].sort();
}

async function filesAt(paths: readonly string[]): Promise<string[]> {
  const lists = paths.map(async (path) => {
    const kind = statOf(path);
    if (kind?.isDirectory()) return listFiles(path);
    return kind?.isFile() ? [path] : [];
  });
  return (await Promise.all(lists)).flat().sort();
}
