import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parse } from "ini";
import type { Env } from "../../host/runner.ts";

/**
 * Where Ansible would look for callback plugins. The environment variable through which ours is added replaces the
 * user's own folders, so they have to be repeated in it.
 */
export async function callbackFolders(cwd: string, env: Env): Promise<string[]> {
  if (env.ANSIBLE_CALLBACK_PLUGINS) return [env.ANSIBLE_CALLBACK_PLUGINS];
  const chosen = env.ANSIBLE_CONFIG && resolve(cwd, env.ANSIBLE_CONFIG.replace(/^~(?=\/)/, env.HOME ?? "~"));
  const candidates = [
    ...(chosen ? [chosen, join(chosen, "ansible.cfg")] : []),
    join(cwd, "ansible.cfg"),
    ...(env.HOME ? [join(env.HOME, ".ansible.cfg")] : []),
    "/etc/ansible/ansible.cfg",
  ];
  for (const file of candidates) {
    const text = await readFile(file, "utf8").catch(() => undefined);
    if (text === undefined) continue;
    // Python also takes a colon between a key and its value.
    const folders: unknown = parse(text.replace(/^(\w+)\s*:/gm, "$1=")).defaults?.callback_plugins;
    if (typeof folders !== "string") break;
    return folders.split(":").map((folder) => (/^[~$]/.test(folder) ? folder : resolve(dirname(file), folder)));
  }
  return [join(env.ANSIBLE_HOME ?? "~/.ansible", "plugins/callback"), "/usr/share/ansible/plugins/callback"];
}
