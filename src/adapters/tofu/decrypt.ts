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
import { hasUnknown, textOf } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, Module, StateAccess } from "../contract/index.ts";
import { CODE_FILE, isJson } from "./code/configuration.ts";
import type { CodeReader } from "./code/reader.ts";
import { typedInputs } from "./code/variables.ts";
import { encryptionCode, stateEncryptionIn, withEncryption } from "./encryption.ts";
import { toolErrors } from "./messages.ts";
import { invoke, type Programs } from "./program.ts";
import type { Settings } from "./spec.ts";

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

/** Names that the tool would take for its own data or state. */
const STEERS_THE_TOOL = /^(\.terraform.*|terraform\.tfstate.*)$/;

/** Finds a state's key in `tofu.encryption`, `TF_ENCRYPTION` or the module's own block. */
export async function findKey(access: StateAccess, reader: CodeReader, host: DriverHost): Promise<Key | undefined> {
  const encryption = await settingOf(access, "encryption");
  if (encryption !== undefined) return { encryption, env: {} };
  const env = (await access.code?.env()) ?? {};
  const inEnvironment = Boolean(env.TF_ENCRYPTION ?? host.env.TF_ENCRYPTION);
  const withoutModule = inEnvironment ? { env } : undefined;
  if (access.code === undefined) return withoutModule;

  // `TF_ENCRYPTION` may hold one part of the settings, and the module the other.
  const { dir, tree, generated } = await access.code.module();
  const code = await reader.read({ dir, generated, flavour: "tofu" });
  const { files, variables } = encryptionCode(code);
  if (inEnvironment ? Object.keys(files).length === 0 : !stateEncryptionIn(code)) return withoutModule;
  const inputs = variables.size > 0 ? await access.code.inputs(variables) : {};
  // An unknown variable must not fall back to its default, which would give another key.
  if (hasUnknown(inputs)) return withoutModule;
  const given = ((await settingOf(access, "var_files")) ?? []).map((name, index) => [
    `stackctl-${index}.tfvars${isJson(name) ? ".json" : ""}`,
    readFileSync(resolve(host.projectRoot, name), "utf8"),
  ]);
  const varFiles = [...given, ["stackctl-inputs.tfvars.json", stringifyJson(typedInputs(code, inputs))]];
  const data = Object.entries(generated).filter(([name]) => !CODE_FILE.test(name) && !name.includes("/"));
  const texts = [...data.map(([name, text]) => [name, textOf(text) ?? ""]), ...Object.entries(files), ...varFiles];
  const own = {
    module: { dir, tree },
    files: Object.fromEntries(texts),
    varFiles: varFiles.map(([name]) => `${name}`),
  };
  return { env, own };
}

/** Runs the tool on a copy of the state. The folder has no backend, so it needs no `init` and can't touch the original. */
export async function decrypt(
  access: StateAccess,
  programs: Programs,
  key: Key,
  bytes: Buffer,
  name: string,
): Promise<string> {
  const { encryption, own } = key;
  const workplace = await access.workplace();
  const work = { ...workplace, env: { ...workplace.env, ...key.env } };
  const plain = await programs.open({ binary: await settingOf(access, "binary"), encryption }, work);
  const program = await withEncryption(plain, encryption, access.store, work);
  const scratch = mkdtempSync(join(work.privateDir, "state-"));
  const cwd = own ? linkAround(own.module, scratch, own.files) : scratch;
  for (const [file, content] of Object.entries({ ...own?.files, "terraform.tfstate": bytes })) {
    writeFileSync(join(cwd, file), content, { mode: 0o600, flag: "wx" });
  }
  const args = (own?.varFiles ?? []).map((file) => `-var-file=${file}`);
  const { exitCode, stdout, tail } = await invoke(program, ["state pull", ...args], { cwd, capture: true });
  rmSync(scratch, { recursive: true });
  // Warnings may come before the state.
  const start = stdout.search(/^\{/m);
  if (exitCode === 0 && start !== -1) return stdout.slice(start);
  const source = own ? "the module's encryption block" : encryption ? "tofu.encryption" : "TF_ENCRYPTION";
  throw failure("encrypted-state", `can't decrypt ${name}\n${toolErrors(tail)[0]?.text ?? tail.trim()}`, {
    hint: `${source} must have the passphrase or key that the state was written with`,
  });
}

/**
 * Mirrors a module's folder and the folders above it with links, leaving out the code. The tool can then find a key
 * that is in a var file, in a file that the block reads, or behind a program that it runs.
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
