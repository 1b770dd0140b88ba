import { readDocument, writeDocument } from "./document.ts";
import type { LockHolder } from "./locks.ts";
import { RECEIPT, type Receipt } from "./receipt.ts";
import type { StateStore } from "./store.ts";

type Folder = "receipts" | "history" | "locks" | "rescue";

/** What stackctl itself keeps in a store, under `<project>/_stackctl/`. No environment's name starts with `_`. */
export class Ledger {
  constructor(
    readonly store: StateStore,
    readonly project: string,
  ) {}

  /** Two ledgers are the same if this is. */
  get uri(): string {
    return this.store.uri(this.project);
  }

  /** The stacks that have a receipt. */
  async ids(): Promise<string[]> {
    const prefix = this.#key("receipts", "");
    const keys = await this.store.list(prefix);
    return keys.filter((key) => key.endsWith(".json")).map((key) => key.slice(prefix.length, -".json".length));
  }

  receipt(id: string): Promise<Receipt | undefined> {
    return this.#read(this.#key("receipts", `${id}.json`));
  }

  /** Whether it has never been written to. */
  async isEmpty(): Promise<boolean> {
    return (await this.ids()).length === 0 && (await this.store.list(this.#key("history", ""))).length === 0;
  }

  /** Makes it the stack's current receipt. One that has ended joins the history too. */
  async record(receipt: Receipt): Promise<void> {
    if (receipt.outcome !== "started") await this.archive(receipt);
    await this.store.write(this.#key("receipts", `${receipt.id}.json`), writeDocument(RECEIPT, receipt));
  }

  /** The name holds the time, for order, and the source digest, so that a promotion gate reads only what may count. */
  async archive(receipt: Receipt): Promise<void> {
    const name = `${receipt.started.replace(/[-:.]/g, "")}-${shortDigest(receipt.digests.source)}.json`;
    await this.store.write(this.#key("history", `${receipt.id}/${name}`), writeDocument(RECEIPT, receipt));
  }

  /** Removes the current receipt. The history stays. */
  drop(id: string): Promise<void> {
    return this.store.remove(this.#key("receipts", `${id}.json`));
  }

  /** Past receipts, newest first, each read when it is asked for. */
  async *history(id: string, only: { readonly source?: string } = {}): AsyncGenerator<Receipt> {
    const prefix = this.#key("history", `${id}/`);
    const ending = only.source === undefined ? ".json" : `-${shortDigest(only.source)}.json`;
    for (const key of (await this.store.list(prefix)).reverse()) {
      if (!key.endsWith(ending) || key.includes("/", prefix.length)) continue;
      const receipt = await this.#read(key);
      if (receipt) yield receipt;
    }
  }

  /** Takes the stack's lock, or returns who has it. */
  lock(id: string, holder: LockHolder): Promise<LockHolder | undefined> {
    return this.store.lock(this.#key("locks", `${id}.json`), holder);
  }

  holder(id: string): Promise<LockHolder | undefined> {
    return this.store.holder(this.#key("locks", `${id}.json`));
  }

  /** With no `holderId`, whoever holds it. */
  unlock(id: string, holderId?: string): Promise<void> {
    return this.store.unlock(this.#key("locks", `${id}.json`), holderId);
  }

  /** Where a copy of state that a tool could not save goes. */
  rescueKey(id: string): string {
    return this.#key("rescue", `${id}.state`);
  }

  #key(folder: Folder, name: string): string {
    return `${this.project}/_stackctl/${folder}/${name}`;
  }

  async #read(key: string): Promise<Receipt | undefined> {
    const bytes = await this.store.read(key);
    return bytes && readDocument(RECEIPT, bytes, this.store.uri(key));
  }
}

function shortDigest(digest: string): string {
  return digest.slice(-12);
}
