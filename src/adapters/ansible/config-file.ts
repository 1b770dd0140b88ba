import { readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { parse } from "ini";
import { contains, isFile } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";

const CODE_KEY = /^(roles_path|collections_paths?|library|module_utils|\w+_plugins)$/;
const PATH_VARIABLE = /^ANSIBLE_(CONFIG|INVENTORY|ROLES_PATH|COLLECTIONS_PATHS?|LIBRARY|MODULE_UTILS|\w+_PLUGINS)$/;

/** Ansible's settings, as it would find them when started in a folder. */
export class AnsibleConfig {
  readonly file?: string;
  readonly #defaults: Readonly<Record<string, unknown>>;

  constructor(
    private readonly cwd: string,
    private readonly env: Env,
  ) {
    const chosen = env.ANSIBLE_CONFIG && resolve(cwd, env.ANSIBLE_CONFIG.replace(/^~(?=\/)/, env.HOME ?? "~"));
    this.file = [
      ...(chosen ? [chosen, join(chosen, "ansible.cfg")] : []),
      join(cwd, "ansible.cfg"),
      ...(env.HOME ? [join(env.HOME, ".ansible.cfg")] : []),
      "/etc/ansible/ansible.cfg",
    ].find((file) => isFile(file));
    // Python also takes a colon between a key and its value.
    const text = this.file === undefined ? "" : readFileSync(this.file, "utf8").replace(/^(\w+)\s*:/gm, "$1=");
    this.#defaults = parse(text).defaults ?? {};
  }

  /** The paths of a setting. Those that start with `~` or a variable are left for Ansible to expand. */
  paths(key: string): string[] {
    const variable = this.env[`ANSIBLE_${key.toUpperCase()}`];
    const value = variable || this.#defaults[key];
    if (typeof value !== "string") return [];
    const base = variable ? this.cwd : dirname(this.file ?? "");
    return value
      .split(key === "inventory" ? "," : ":")
      .map((path) => path.trim().replace("{{CWD}}", this.cwd))
      .filter(Boolean)
      .map((path) => (/^[~$]/.test(path) ? path : resolve(base, path)));
  }

  /** Where roles, collections, modules and plugins are loaded from. */
  codeFolders(): string[] {
    const variables = Object.keys(this.env).flatMap((name) => /^ANSIBLE_(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? []);
    const keys = new Set([...Object.keys(this.#defaults), ...variables]);
    return [...keys].filter((key) => CODE_KEY.test(key)).flatMap((key) => this.paths(key));
  }

  vaultPasswordFiles(): string[] {
    const identities = this.env.ANSIBLE_VAULT_IDENTITY_LIST ?? this.#defaults.vault_identity_list;
    const files =
      typeof identities === "string" ? identities.split(",").map((one) => one.trim().replace(/^.*?@/, "")) : [];
    return [...this.paths("vault_password_file"), ...files.map((file) => resolve(this.cwd, file))];
  }

  /** The user's folders of callback plugins. We add ours through a variable that would otherwise replace them. */
  callbackFolders(): string[] {
    const named = this.paths("callback_plugins");
    if (named.length > 0) return named;
    return [join(this.env.ANSIBLE_HOME ?? "~/.ansible", "plugins/callback"), "/usr/share/ansible/plugins/callback"];
  }
}

/** Rewrites Ansible's variables that point into the project, so that they point into its work copy. */
export function intoCopy(env: Env, projectRoot: string, projectCopy: string): Env {
  const move = (path: string): string =>
    contains(projectRoot, path) ? join(projectCopy, relative(projectRoot, path)) : path;
  return Object.fromEntries(
    Object.entries(env).map(([name, value]) => {
      if (value === undefined || !PATH_VARIABLE.test(name)) return [name, value];
      const separator = name === "ANSIBLE_INVENTORY" ? "," : ":";
      return [name, value.split(separator).map(move).join(separator)];
    }),
  );
}
