import * as z from "zod";
import { fileNameOf, idOfFileName } from "../core/ids.ts";
import { type DocumentFormat, readDocument, writeDocument } from "./document.ts";
import { Ledger } from "./ledger.ts";
import type { Receipt } from "./receipt.ts";
import type { StateStore } from "./store.ts";

const POINTER: DocumentFormat<{ readonly key: string }> = {
  name: "receipt",
  version: 1,
  schema: z.object({ key: z.string() }),
  remedy: "delete it: the unit's next apply writes a new one",
};

/**
 * The records of Terragrunt units. They lie under `_stackctl/`, by state key, because several repositories may share a
 * bucket and have the same ids. To find a unit that has left the files, each repository also has a folder of pointers,
 * from each id to the key that it was last applied with.
 */
export class UnitLedger extends Ledger {
  override readonly sharesState = true;

  /** `repository` names the folder of pointers. `own` is the unit whose key the files give. */
  constructor(
    store: StateStore,
    private readonly repository: string,
    private readonly own?: { readonly id: string; readonly uri: string },
  ) {
    super(store, "");
  }

  override async ids(): Promise<string[]> {
    const prefix = this.#pointerKey("").slice(0, -".json".length);
    return (await this.store.list(prefix)).map((key) => idOfFileName(key.slice(prefix.length, -".json".length)));
  }

  /** A state goes by the id that names it today. Under any other id, it has been taken over and has no receipt. */
  override async receipt(id: string): Promise<Receipt | undefined> {
    const receipt = await super.receipt(id);
    return receipt && (id === this.own?.id || id === receipt.id) ? { ...receipt, id } : undefined;
  }

  /** The unit's receipt under the key that it was last applied with, which may not be today's. */
  lastReceipt(id: string): Promise<Receipt | undefined> {
    return new UnitLedger(this.store, this.repository).receipt(id);
  }

  override async record(receipt: Receipt): Promise<void> {
    if (receipt.outcome === "started" || receipt.operation === "move") {
      await this.store.write(
        this.#pointerKey(receipt.id),
        writeDocument(POINTER, { key: await this.nameOf(receipt.id) }),
      );
    }
    await super.record(receipt);
  }

  override async drop(id: string): Promise<void> {
    await super.drop(id);
    await this.store.remove(this.#pointerKey(id));
  }

  override rescueKey(id: string): string {
    return super.rescueKey(id === this.own?.id ? this.#keyOf(this.own.uri) : fileNameOf(id));
  }

  protected override async nameOf(id: string): Promise<string> {
    if (id === this.own?.id) return this.#keyOf(this.own.uri);
    const key = this.#pointerKey(id);
    // Remembered, so that a lock can be released after its pointer is gone.
    const bytes = this.#pointers.get(id) ?? (await this.store.read(key));
    if (bytes === undefined) return fileNameOf(id);
    this.#pointers.set(id, bytes);
    return readDocument(POINTER, bytes, this.store.uri(key)).key;
  }

  readonly #pointers = new Map<string, Buffer>();

  /** State that lies outside the store goes by its whole address, as does a key that is no plain path. */
  #keyOf(uri: string): string {
    const top = this.store.uri("");
    const key = uri.startsWith(top) ? uri.slice(top.length) : "";
    return key.split("/").some((part) => /^\.*$/.test(part))
      ? uri
          .split("/")
          .map((part) => fileNameOf(part) || "+")
          .join("/")
      : key;
  }

  #pointerKey(id: string): string {
    return `${this.prefix}units/${this.repository}/${fileNameOf(id)}.json`;
  }
}
