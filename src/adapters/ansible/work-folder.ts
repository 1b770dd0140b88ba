import { realpathSync } from "node:fs";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { delimiter, isAbsolute, join, relative, resolve } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { Masker } from "../../core/masker.ts";
import {
  hasSecret,
  isList,
  isMap,
  markSecret,
  reveal,
  secretPaths,
  textOf,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import { contains, statOf } from "../../host/files.ts";
import { packageFile } from "../../host/package.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Job, StackFiles, WorkCopy } from "../contract/index.ts";
import { AnsibleConfig, intoCopy } from "./config-file.ts";
import { findInventory, stackFiles } from "./files.ts";
import { variablesFile } from "./variables.ts";

const USUAL_PLAYBOOKS = ["site", "playbook", "main"].flatMap((name) => [`${name}.yml`, `${name}.yaml`]);

/** Ansible has no environment variable for extra vars or a limit, so `exec` puts this in front of its programs. */
const WRAPPER = `#!/bin/sh
PATH=$STACKCTL_ANSIBLE_PATH
[ -z "$STACKCTL_ANSIBLE_LIMIT" ] || set -- "--limit=$STACKCTL_ANSIBLE_LIMIT" "$@"
exec "\${0##*/}" "--extra-vars=@$STACKCTL_ANSIBLE_INPUTS" "$@"
`;

/** What a playbook is run with. */
export interface PlaybookInputs {
  readonly inputs: ValueMap;
  readonly settings: ValueMap;
}

type FileLists = Pick<StackFiles, "source" | "settings">;

/** A stack's work copy and private files, and how to call Ansible on them. */
export class WorkFolder {
  /** Knows this stack's secrets, to find them in what Ansible reports. */
  readonly masker = new Masker();
  readonly cwd: string;
  readonly #env: Env;

  constructor(
    readonly host: DriverHost,
    readonly job: Job,
    readonly copy: WorkCopy,
  ) {
    this.cwd = copy.dir;
    this.#env = intoCopy(job.work.env, host.projectRoot, copy.projectDir);
    const { private_key: key, ...settings } = job.stack.settings;
    this.masker.add([job.stack.inputs, settings, job.stack.module.generated, markSecret(key ?? null)]);
    host.addSecret(markSecret(key ?? null));
  }

  /** The stack's files as they stand in the copy, without the generated ones. */
  async files(settings: ValueMap): Promise<Record<"current" | "firstRelease", FileLists>> {
    const { dir, tree, generated } = this.job.stack.module;
    const top = resolve(this.cwd, relative(realpathSync(dir), realpathSync(tree)));
    const module = { dir: this.cwd, tree: top, generated };
    const files = await stackFiles(this.copy.projectDir, module, settings, this.#env);
    const ours = new Set(Object.keys(generated).map((name) => join(this.cwd, name)));
    const theirs = (lists: FileLists): FileLists => ({
      source: lists.source.filter((file) => !ours.has(file)),
      settings: lists.settings.filter((file) => !ours.has(file)),
    });
    return { current: theirs(files), firstRelease: theirs(files.firstRelease ?? files) };
  }

  /** The path of a playbook within the work copy. */
  async playbook(key: "playbook" | "destroy_playbook"): Promise<string> {
    const name = this.#argument(this.job.stack.settings, key);
    const { dir } = this.job.stack.module;
    const paths = name === undefined ? USUAL_PLAYBOOKS : [name, resolve(this.host.projectRoot, name)];
    for (const path of paths.map((path) => resolve(dir, path)).filter((path) => contains(dir, path))) {
      if (statOf(join(this.cwd, relative(dir, path)))?.isFile()) return `./${relative(dir, path)}`;
    }
    const wanted = name === undefined ? "site.yml, playbook.yml or main.yml" : `playbook "${name}"`;
    throw failure("missing-playbook", `the source of ${this.job.stack.id} has no ${wanted}`, {
      at: this.job.stack.positionOf(name === undefined ? ["source"] : ["ansible", key]),
      hint: `set ansible.${key} to a file in the source's folder`,
    });
  }

  /** The arguments that choose hosts and tasks. */
  selection(settings: ValueMap, keys: readonly ("limit" | "tags")[]): string[] {
    return keys.flatMap((key) => {
      const value = this.#argument(settings, key);
      return value === undefined ? [] : [`--${key}=${value}`];
    });
  }

  /**
   * Ansible can't parse an INI inventory that `ANSIBLE_INVENTORY` names, if its absolute path has a comma. Named by an
   * argument, it can. An inventory on the user's command line replaces the stack's, as it does the variable.
   */
  inventoryArgument({ inventory }: ValueMap, { ANSIBLE_INVENTORY: path = "" }: Env): string[] {
    const replaced = this.job.args.some((arg) => /^(-[a-zA-Z]*i|--inv)/.test(arg));
    return inventory === undefined || replaced || !resolve(this.cwd, path).includes(",") ? [] : [`--inventory=${path}`];
  }

  inputsFile(inputs: ValueMap): Promise<string> {
    return this.#writePrivate("inputs.json", variablesFile(inputs, ["inputs"], this.job.stack.positionOf));
  }

  /** The stack's hosts and key, for any of Ansible's programs. */
  async environment({ inventory, private_key: key }: ValueMap): Promise<Env> {
    const env: Record<string, string | undefined> = {
      ANSIBLE_LOCAL_TEMP: join(this.job.work.privateDir, "tmp"),
      ...this.#env,
      ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED: "true",
    };
    // Ansible's own log is not masked.
    if (this.#hasSecrets()) env.ANSIBLE_LOG_PATH = "/dev/null";
    if (inventory !== undefined) env.ANSIBLE_INVENTORY = this.#listed(await this.#inventory(inventory), ",");
    if (key !== undefined) {
      // OpenSSH refuses a key with carriage returns, or without its last line break.
      const text = `${textOf(key)?.replaceAll("\r", "").trim()}\n`;
      env.ANSIBLE_PRIVATE_KEY_FILE = await this.#writePrivate("private_key", text);
    }
    return env;
  }

  /** Makes the callback plugin write its report to a file. */
  async reporting(inputs: ValueMap, report: string): Promise<Env> {
    // The plugin is copied, because Python leaves compiled files beside what it loads.
    const folder = join(this.job.work.workDir, "callback");
    await mkdir(folder, { recursive: true });
    await copyFile(packageFile("assets/ansible/stackctl.py"), join(folder, "stackctl.py"));
    const request = {
      report,
      inputs: Object.keys(inputs),
      secret_paths: secretPaths(inputs).map((path) => path.map(String)),
      hide_diffs: this.#hasSecrets(),
    };
    return {
      ANSIBLE_CALLBACK_PLUGINS: [folder, ...new AnsibleConfig(this.cwd, this.#env).callbackFolders()]
        .map((path) => this.#listed(path, ":"))
        .join(":"),
      STACKCTL_ANSIBLE_REQUEST: await this.#writePrivate("request.json", JSON.stringify(request)),
    };
  }

  async execEnvironment(): Promise<Env> {
    const { inputs, settings } = this.job.stack;
    const { env, privateDir } = this.job.work;
    const folder = join(privateDir, "bin");
    await mkdir(folder, { recursive: true });
    for (const program of ["ansible", "ansible-playbook", "ansible-console"]) {
      await writeFile(join(folder, program), WRAPPER, { mode: 0o700 });
    }
    return {
      ...(await this.environment(settings)),
      PATH: [folder, env.PATH].join(delimiter),
      STACKCTL_ANSIBLE_PATH: env.PATH,
      STACKCTL_ANSIBLE_INPUTS: await this.inputsFile(inputs),
      STACKCTL_ANSIBLE_LIMIT: this.#argument(settings, "limit"),
    };
  }

  async #inventory(inventory: Value): Promise<string> {
    const content = reveal(inventory);
    if (isMap(content)) {
      const text = variablesFile(content, ["ansible", "inventory"], this.job.stack.positionOf);
      return this.#writePrivate("inventory.json", text);
    }
    const name = this.#argument({ inventory }, "inventory") ?? "";
    const path = findInventory(name, [this.copy.projectDir, this.cwd]);
    if (path !== undefined) return path;
    throw failure("missing-inventory", `the inventory "${name}" does not exist`, {
      at: this.job.stack.positionOf(["ansible", "inventory"]),
      hint: "give its path from the project's root",
    });
  }

  /** Ansible has no escape for the separator in a list of paths. A relative path avoids one in the checkout's path. */
  #listed(path: string, separator: string): string {
    return path.includes(separator) && isAbsolute(path) ? relative(this.cwd, path) : path;
  }

  #argument(settings: ValueMap, key: string): string | undefined {
    const value = settings[key];
    if (value !== undefined && hasSecret(value)) {
      throw failure("secret-argument", `ansible.${key} can't be secret, because it is shown`, {
        at: this.job.stack.positionOf(["ansible", key]),
        hint: "use reveal() if it need not be secret",
      });
    }
    return isList(value) ? value.map(textOf).join(",") : textOf(value);
  }

  #hasSecrets(): boolean {
    const { private_key: _, ...settings } = this.job.stack.settings;
    return hasSecret([this.job.stack.inputs, settings, this.job.stack.module.generated]);
  }

  async #writePrivate(name: string, text: string): Promise<string> {
    const file = join(this.job.work.privateDir, name);
    await writeFile(file, text, { mode: 0o600 });
    return file;
  }
}
