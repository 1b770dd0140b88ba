import { basename, dirname, join, resolve } from "node:path";
import { textOf, type ValueMap } from "../../core/values.ts";
import { contains, isFile, isFolder, statOf } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { Module, StackFiles } from "../contract/index.ts";
import { listFiles } from "../source-files.ts";
import { AnsibleConfig } from "./config-file.ts";
import { filesAtAll, ReferenceFinder, VARIABLE_FOLDERS } from "./search.ts";

/** It holds the time at which a role was installed. */
const GALAXY_RECORD = ".galaxy_install_info";

export async function stackFiles(root: string, module: Module, settings: ValueMap, env: Env = {}): Promise<StackFiles> {
  const { dir } = module;
  const config = new AnsibleConfig(dir, env);
  const name = textOf(settings.inventory);
  const inventory = name === undefined ? undefined : findInventory(name, [root, dir]);
  const playbooks = [settings.playbook, settings.destroy_playbook].flatMap((one) => textOf(one) ?? []);
  const playbookDirs = playbooks
    .flatMap((path) => [resolve(dir, path), resolve(root, path)])
    .filter((path) => contains(dir, path) && statOf(path))
    .map((path) => dirname(path));
  const search = new ReferenceFinder(module, root, [...new Set([dir, ...playbookDirs])]);

  const source = new Set(await listFiles(dir));
  const own = new Set(await filesAtAll(inventory ? withVariables(inventory) : []));
  await search.followUpwards(source);
  const firstRelease = { source: [...source].sort(), settings: [...own].sort() };

  const configured = config.paths("inventory").filter((path) => search.isInReach(path));
  const loaded = [...(config.file ? [config.file] : []), ...config.codeFolders(), ...configured.flatMap(withVariables)];
  await search.followAll(source, loaded, config.paths("roles_path"));
  if (inventory) await search.followAll(own, withVariables(inventory), []);
  for (const path of inventory ? [inventory] : settings.inventory === undefined ? configured : []) {
    await search.followFromInventory(inventory ? own : source, isFolder(path) ? path : dirname(path));
  }

  // A Vault password is not source, since the files that it opens are. A script that fetches one is code.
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
  const beside = isFile(inventory) ? VARIABLE_FOLDERS.map((folder) => join(dirname(inventory), folder)) : [];
  return [inventory, ...beside];
}
