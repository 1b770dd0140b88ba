import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { hasUnknown } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";
import type { DriverHost, StateAccess } from "../contract/index.ts";
import type { CodeReader } from "./code/reader.ts";
import { encryptionBlocks, stateEncryptionIn, withEncryption } from "./encryption.ts";
import { type Excerpt, excerptOf, layOut, valuesFor, variablesOf } from "./excerpt.ts";
import { toolErrors } from "./messages.ts";
import { invoke, type Programs } from "./program.ts";
import type { Settings } from "./spec.ts";

/** All that the tool needs to find the key of a state. */
interface Key {
  readonly encryption?: Settings["encryption"];
  readonly env: Env;
  /** For a module's own `encryption` block. */
  readonly own?: Excerpt;
}

/** Finds a state's key in `tofu.encryption`, `TF_ENCRYPTION` or the module's own block. */
export async function findKey(access: StateAccess, reader: CodeReader, host: DriverHost): Promise<Key | undefined> {
  const encryption = await settingOf(access, "encryption");
  if (encryption !== undefined) return { encryption, env: {} };
  const env = (await access.code?.env()) ?? {};
  const inEnvironment = Boolean(env.TF_ENCRYPTION ?? host.env.TF_ENCRYPTION);
  const withoutModule = inEnvironment ? { env } : undefined;
  if (access.code === undefined) return withoutModule;

  // `TF_ENCRYPTION` may hold one part of the settings, and the module the other.
  const module = await access.code.module();
  const code = await reader.read({ ...module, flavour: "tofu" });
  if (inEnvironment ? encryptionBlocks(code).length === 0 : !stateEncryptionIn(code)) return withoutModule;
  const values = await valuesFor(variablesOf(code, ["encryption"]), access.code, access.setting, host.projectRoot);
  // An unknown variable must not fall back to its default, which would give another key.
  return hasUnknown(values.inputs) ? withoutModule : { env, own: excerptOf(module, code, ["encryption"], values) };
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
  const { cwd, args } = own ? layOut(own, scratch) : { cwd: scratch, args: [] };
  writeFileSync(join(cwd, "terraform.tfstate"), bytes, { mode: 0o600, flag: "wx" });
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

export async function settingOf<K extends keyof Settings>(
  access: Pick<StateAccess, "setting">,
  key: K,
): Promise<Settings[K]> {
  return (toPlain((await access.setting(key)) ?? null) ?? undefined) as Settings[K];
}
