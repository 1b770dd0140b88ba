import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { failure } from "../../core/diagnostics.ts";
import { toPlain } from "../../core/json.ts";
import { kept } from "../../core/once.ts";
import { sha256 } from "../../host/hashing.ts";
import type { DriverHost, StateAccess, StateSnapshot } from "../adapter.ts";
import { withEncryption } from "./encryption.ts";
import { toolErrors } from "./messages.ts";
import { invoke, type Programs } from "./program.ts";
import type { Settings } from "./settings.ts";
import { parseState, readStateBytes, type StateContent, type StateFile } from "./state.ts";

export const PUSH: readonly string[] = ["state", "push"];

/** Reads state straight from the store. Only encrypted state needs the tool. */
export class StateReader {
  readonly #decrypted = new Map<string, Promise<StateContent>>();

  constructor(
    private readonly programs: Programs,
    private readonly host: Pick<DriverHost, "addSecret" | "env">,
  ) {}

  async snapshot(access: StateAccess): Promise<StateSnapshot> {
    const bytes = await readStateBytes(access);
    if (bytes === undefined) return { exists: false, applied: false, outputs: async () => ({}) };
    const { lineage, serial, content } = await this.#open(access, bytes, access.location.uri);
    return {
      exists: true,
      // State that can't be read must be taken to hold something.
      applied: content === undefined || content.instances.length + Object.keys(content.outputs).length > 0,
      version: `${lineage}/${serial}`,
      outputs: async () => {
        if (content === undefined) {
          throw failure("encrypted-state", `${access.location.uri} is encrypted, and ${access.id} has no key for it`, {
            hint: "set tofu.encryption, or TF_ENCRYPTION if the state was encrypted outside stackctl",
          });
        }
        this.host.addSecret(content.outputs);
        return content.outputs;
      },
    };
  }

  /**
   * A push raises the serial or keeps it, but where there was no state it starts a new lineage. An apply from the older
   * state does the same, and lacks what was rescued.
   */
  async unpushed(access: StateAccess, rescuedBytes: Buffer): Promise<readonly string[] | undefined> {
    const bytes = await readStateBytes(access);
    const rescued = await this.#open(access, rescuedBytes, `the rescue file of ${access.id}`);
    const current = bytes && (await this.#open(access, bytes, access.location.uri));
    const held = new Set(current?.content?.instances);
    const caughtUp =
      current?.lineage === rescued.lineage ? current.serial >= rescued.serial : current?.content !== undefined;
    const pushed = caughtUp && (rescued.content?.instances ?? []).every((instance) => held.has(instance));
    return pushed ? undefined : [(await settingOf(access, "binary")) ?? "tofu", ...PUSH];
  }

  async #open(access: StateAccess, bytes: Buffer, name: string): Promise<StateFile> {
    const state = parseState(new TextDecoder().decode(bytes), name);
    if (state.content !== undefined) return state;
    const encryption = await settingOf(access, "encryption");
    if (encryption === undefined && !this.host.env.TF_ENCRYPTION) return state;
    const digest = sha256(JSON.stringify([encryption, bytes.toString()]));
    return {
      ...state,
      content: await kept(this.#decrypted, digest, () => this.#decrypt(access, bytes, name, encryption)),
    };
  }

  /** In a folder with nothing but a copy of the state, which needs no `init` and can't touch the original. */
  async #decrypt(
    access: StateAccess,
    bytes: Buffer,
    name: string,
    encryption: Settings["encryption"],
  ): Promise<StateContent> {
    const place = await access.workplace();
    const plain = await this.programs.open({ binary: await settingOf(access, "binary"), encryption }, place);
    const program = await withEncryption(plain, encryption, { ...place, store: access.store });
    const cwd = await mkdtemp(join(place.privateDir, "state-"));
    await writeFile(join(cwd, "terraform.tfstate"), bytes, { mode: 0o600 });
    const result = await invoke(program, ["state pull"], { cwd, capture: true });
    await rm(cwd, { recursive: true });
    const content = result.exitCode === 0 ? parseState(result.stdout, name).content : undefined;
    if (content !== undefined) return content;
    throw failure(
      "encrypted-state",
      `can't decrypt ${name}\n${toolErrors(result.tail)[0]?.text ?? result.tail.trim()}`,
      {
        hint: "tofu.encryption must have the passphrase or key that the state was written with",
      },
    );
  }
}

async function settingOf<K extends keyof Settings>(access: StateAccess, key: K): Promise<Settings[K]> {
  return (toPlain((await access.setting(key)) ?? null) ?? undefined) as Settings[K];
}
