import { basename, dirname, join, resolve } from "node:path";
import { textOf, type ValueMap } from "../../core/values.ts";
import { contains, statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { Module, StackFiles } from "../adapter.ts";
import { listFiles } from "../source-files.ts";
import { AnsibleConfig } from "./config-file.ts";
import { filesAt, Search, VARIABLE_FOLDERS } from "./search.ts";

/** It holds the time at which a role was installed. */
const GALAXY_RECORD = ".galaxy_install_info";

export async function stackFiles(
  projectRoot: string,
  module: Module,
  settings: ValueMap,
  env: Env = {},
): Promise<StackFiles> {
  const { dir } = module;
  const config = new AnsibleConfig(dir, env);
  const name = textOf(settings.inventory);
  const inventory = name === undefined ? undefined : findInventory(name, [projectRoot, dir]);
  const playbooks = [settings.playbook, settings.destroy_playbook].flatMap((one) => textOf(one) ?? []);
  const playbookDirs = playbooks
    .flatMap((path) => [resolve(dir, path), resolve(projectRoot, path)])
    .filter((path) => contains(dir, path) && statOf(path))
    .map((path) => dirname(path));
  const search = new Search(module, projectRoot, [...new Set([dir, ...playbookDirs])]);

  const source = new Set(await listFiles(dir));
  const own = new Set(await filesAt(inventory ? withVariables(inventory) : []));
  await search.followUpwards(source);
  const firstRelease = { source: [...source].sort(), settings: [...own].sort() };

  const configured = config.paths("inventory").filter((path) => search.isInReach(path));
  const loaded = [...(config.file ? [config.file] : []), ...config.codeFolders(), ...configured.flatMap(withVariables)];
  await search.followAll(source, loaded, config.paths("roles_path"));
  if (inventory) await search.followAll(own, withVariables(inventory), []);
  for (const path of inventory ? [inventory] : settings.inventory === undefined ? configured : []) {
    await search.followFromInventory(inventory ? own : source, statOf(path)?.isDirectory() ? path : dirname(path));
  }

  // A password only opens the Vault files, which count themselves. A script that fetches one is code.
  const passwords = config.vaultPasswordFiles().filter((file) => !((statOf(file)?.mode ?? 0) & 0o100));
  const counts = (file: string): boolean => basename(file) !== GALAXY_RECORD && !passwords.includes(file);
  const lists = { source: [...source].filter(counts).sort(), settings: [...own].filter(counts).sort() };
  return {
    ...lists,
    folders: [...search.folders],
    named: [...search.named],
    written: [...search.written],
    firstRelease: JSON.stringify(lists) === JSON.stringify(firstRelease) ? undefined : firstRelease,
  };
}

export function findInventory(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(statOf);
}

function withVariables(inventory: string): string[] {
  const beside = statOf(inventory)?.isFile() ? VARIABLE_FOLDERS.map((folder) => join(dirname(inventory), folder)) : [];
  return [inventory, ...beside];
}
