import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { stringifyJson, toPlain } from "../../core/json.ts";
import { cached } from "../../core/once.ts";
import { hasUnknown, mapEntries, reveal, textOf, type ValueMap } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import { sha256 } from "../../host/hashing.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Module, StateAccess } from "../adapter.ts";
import { CODE_FILE, CodeReader } from "./code/configuration.ts";
import { typedFor } from "./code/variables.ts";
import { stateEncryptionIn, withEncryption } from "./encryption.ts";
import { encryptionCode } from "./encryption-code.ts";
import { toolErrors } from "./messages.ts";
import { invoke, type Programs } from "./program.ts";
import type { Settings } from "./settings.ts";

/** All that the tool needs to find the key of a state. */
interface Key {
  readonly encryption?: Settings["encryption"];
  readonly env: Env;
  /** For a module's own `encryption` block. */
  readonly own?: {
    readonly module: Pick<Module, "dir" | "tree">;
    /** The texts of files, by name. */
    readonly files: Readonly<Record<string, string>>;
    /** The names of those that are given with `-var-file`, weakest first. */
    readonly varFiles: readonly string[];
  };
}

/** What the tool would take for its own in a module's folder. */
const STEERS_THE_TOOL = /^(\.terraform.*|terraform\.tfstate.*)$/;

/** Has the tool decrypt state, with the key from `tofu.encryption`, `TF_ENCRYPTION` or the module's own block. */
export class Decrypter {
  readonly #texts = new Map<string, Promise<string>>();
  readonly #reader = new CodeReader();

  constructor(
    private readonly programs: Programs,
    private readonly host: Pick<DriverHost, "env" | "projectRoot">,
  ) {}

  /** Undefined where the stack has no key. `name` is for messages. */
  async decrypt(access: StateAccess, bytes: Buffer, name: string): Promise<string | undefined> {
    const key = await this.#keyOf(access);
    if (key === undefined) return undefined;
    const digest = sha256(JSON.stringify([key, bytes.toString()]));
    return cached(this.#texts, digest, () => this.#pull(access, bytes, name, key));
  }

  async #keyOf(access: StateAccess): Promise<Key | undefined> {
    const encryption = await settingOf(access, "encryption");
    if (encryption !== undefined) return { encryption, env: {} };
    const env = (await access.code?.env()) ?? {};
    const inEnvironment = Boolean(env.TF_ENCRYPTION ?? this.host.env.TF_ENCRYPTION);
    const own = await this.#ownKey(access, inEnvironment);
    return own || inEnvironment ? { env, own } : undefined;
  }

  /** `TF_ENCRYPTION` may hold one part of the settings, and the module the other. */
  async #ownKey(access: StateAccess, inEnvironment: boolean): Promise<Key["own"]> {
    if (access.code === undefined) return undefined;
    const module = await access.code.module();
    const code = await this.#reader.read({ dir: module.dir, generated: module.generated, flavour: "tofu" });
    const { files, variables } = encryptionCode(code);
    if (inEnvironment ? Object.keys(files).length === 0 : !stateEncryptionIn(code)) return undefined;

    const inputs = variables.size > 0 ? await access.code.inputs(variables) : {};
    // A variable that is not known must not fall back to its default, which would be another key.
    if (hasUnknown(inputs)) return undefined;
    const values: ValueMap = mapEntries(inputs, (value, name) => {
      const variable = code.named.get(`variable.${name}`);
      return variable ? typedFor(variable, reveal(value)) : value;
    });
    const given = ((await settingOf(access, "var_files")) ?? []).map((name, index) => [
      `stackctl-${index}.tfvars${name.endsWith(".json") ? ".json" : ""}`,
      readFileSync(resolve(this.host.projectRoot, name), "utf8"),
    ]);
    const varFiles = Object.fromEntries([...given, ["stackctl-inputs.tfvars.json", stringifyJson(values)]]);
    const generated = Object.entries(module.generated).flatMap(([name, text]) =>
      CODE_FILE.test(name) || name.includes("/") ? [] : [[name, textOf(text) ?? ""]],
    );
    return {
      module: { dir: module.dir, tree: module.tree },
      files: { ...Object.fromEntries(generated), ...files, ...varFiles },
      varFiles: Object.keys(varFiles),
    };
  }

  /** In a folder with a copy of the state and no backend, which needs no `init` and can't touch the original. */
  async #pull(access: StateAccess, bytes: Buffer, name: string, { encryption, env, own }: Key): Promise<string> {
    const workplace = await access.workplace();
    const place = { ...workplace, env: { ...workplace.env, ...env } };
    const plain = await this.programs.open({ binary: await settingOf(access, "binary"), encryption }, place);
    const program = await withEncryption(plain, encryption, { ...place, store: access.store });
    const scratch = mkdtempSync(join(place.privateDir, "state-"));
    const cwd = own ? linkAround(own.module, scratch, own.files) : scratch;
    for (const [file, content] of Object.entries({ ...own?.files, "terraform.tfstate": bytes })) {
      writeFileSync(join(cwd, file), content, { mode: 0o600, flag: "wx" });
    }
    const args = (own?.varFiles ?? []).map((file) => `-var-file=${file}`);
    const result = await invoke(program, ["state pull", ...args], { cwd, capture: true });
    rmSync(scratch, { recursive: true });
    // Warnings, as of values for variables that were left out, come before the state.
    const start = result.stdout.search(/^\{/m);
    if (result.exitCode === 0 && start !== -1) return result.stdout.slice(start);
    const source = own ? "the module's encryption block" : encryption ? "tofu.encryption" : "TF_ENCRYPTION";
    throw failure(
      "encrypted-state",
      `can't decrypt ${name}\n${toolErrors(result.tail)[0]?.text ?? result.tail.trim()}`,
      {
        hint: `${source} must have the passphrase or key that the state was written with`,
      },
    );
  }
}

/**
 * Makes an empty stand-in for a module's folder, in which all but code is a link to the real thing, as are the folders
 * around it. So a key in a var file, in a file that the block reads, or from a program that it runs, is found.
 */
function linkAround(module: Pick<Module, "dir" | "tree">, scratch: string, taken: object): string {
  const dir = realpathSync.native(module.dir);
  const tree = realpathSync.native(module.tree);
  const top = contains(tree, dir) ? tree : dir;
  const standIn = (path: string): string => join(scratch, relative(top, path));
  mkdirSync(standIn(dir), { recursive: true });
  for (let folder = dir, below = ""; below !== top; [folder, below] = [dirname(folder), folder]) {
    for (const name of readdirSync(folder)) {
      const path = join(folder, name);
      const ours = CODE_FILE.test(name) || STEERS_THE_TOOL.test(name) || Object.hasOwn(taken, name);
      if (path !== below && !(folder === dir && ours)) symlinkSync(path, standIn(path));
    }
  }
  return standIn(dir);
}

export async function settingOf<K extends keyof Settings>(access: StateAccess, key: K): Promise<Settings[K]> {
  return (toPlain((await access.setting(key)) ?? null) ?? undefined) as Settings[K];
}
