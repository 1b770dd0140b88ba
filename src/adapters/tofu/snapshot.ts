import { failure } from "../../core/diagnostics.ts";
import type { DriverHost, StateAccess, StateSnapshot } from "../adapter.ts";
import { Decrypter, settingOf } from "./decrypt.ts";
import type { Programs } from "./program.ts";
import { pushCommand } from "./rescue.ts";
import { parseState, readStateBytes, type StateFile } from "./state.ts";

/** Reads state straight from the store. Only encrypted state needs the tool. */
export class StateReader {
  readonly #decrypter: Decrypter;

  constructor(
    programs: Programs,
    private readonly host: Pick<DriverHost, "addSecret" | "env" | "projectRoot">,
  ) {
    this.#decrypter = new Decrypter(programs, host);
  }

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
            hint: "give it the key that the state was written with: in tofu.encryption, the module's encryption block or TF_ENCRYPTION",
          });
        }
        this.host.addSecret(content.outputs);
        return content.outputs;
      },
    };
  }

  /** The root module's blocks that the state has resources of. There are none where it can't be decrypted. */
  async blocks(access: StateAccess): Promise<string[]> {
    const bytes = await readStateBytes(access);
    return [...((bytes && (await this.#open(access, bytes, access.location.uri)))?.content?.blocks ?? [])];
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
    return pushed ? undefined : pushCommand(await settingOf(access, "binary"));
  }

  /** The tool encrypts state that it could not save, and pushes only plain state. */
  async pushable(access: StateAccess, rescued: Buffer): Promise<string | undefined> {
    const name = `the rescue file of ${access.id}`;
    const isPlain = parseState(rescued.toString(), name).content !== undefined;
    return isPlain ? undefined : this.#decrypter.decrypt(access, rescued, name);
  }

  async #open(access: StateAccess, bytes: Buffer, name: string): Promise<StateFile> {
    const state = parseState(new TextDecoder().decode(bytes), name);
    if (state.content !== undefined) return state;
    const text = await this.#decrypter.decrypt(access, bytes, name);
    return text === undefined ? state : { ...state, content: parseState(text, name).content };
  }
}
