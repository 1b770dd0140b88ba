import { readDocument, writeDocument } from "./document.ts";
import type { LockHolder } from "./locks.ts";
import { RECEIPT, type Receipt } from "./receipt.ts";
import type { StateStore } from "./store.ts";

type Folder = "receipts" | "history" | "locks" | "rescue";

/** What stackctl itself keeps in a store, under `<project>/_stackctl/`. No environment's name starts with `_`. */
export class Ledger {
  /** Whether Terragrunt applies and destroys the same states, and leaves no receipt. */
  readonly sharesState: boolean = false;

  constructor(
    readonly store: StateStore,
    readonly project: string,
  ) {}

  /** Two ledgers are the same if this is. */
  get uri(): string {
    return this.store.uri(this.project);
  }

  /** All its keys start with this. */
  get prefix(): string {
    return `${this.project && `${this.project}/`}_stackctl/`;
  }

  /** The stacks that have a receipt. */
  async ids(): Promise<string[]> {
    const prefix = this.#key("receipts", "");
    const keys = await this.store.list(prefix);
    return keys.filter((key) => key.endsWith(".json")).map((key) => key.slice(prefix.length, -".json".length));
  }

  async receipt(id: string): Promise<Receipt | undefined> {
    return this.#read(this.#key("receipts", `${await this.nameOf(id)}.json`));
  }

  /** Whether it has never been written to. */
  async isEmpty(): Promise<boolean> {
    return (await this.ids()).length === 0 && (await this.store.list(this.#key("history", ""))).length === 0;
  }

  /** Makes it the stack's current receipt. One that has ended joins the history too. */
  async record(receipt: Receipt): Promise<void> {
    if (receipt.outcome !== "started") await this.archive(receipt);
    await this.store.write(
      this.#key("receipts", `${await this.nameOf(receipt.id)}.json`),
      writeDocument(RECEIPT, receipt),
    );
  }

  /** The name holds the time, for order, and the source digest, so that a promotion gate reads only what may count. */
  async archive(receipt: Receipt): Promise<void> {
    const name = `${receipt.started.replace(/[-:.]/g, "")}-${shortDigest(receipt.digests.source)}.json`;
    await this.store.write(
      this.#key("history", `${await this.nameOf(receipt.id)}/${name}`),
      writeDocument(RECEIPT, receipt),
    );
  }

  /** Removes the current receipt. The history stays. */
  async drop(id: string): Promise<void> {
    return this.store.remove(this.#key("receipts", `${await this.nameOf(id)}.json`));
  }

  /** Past receipts, newest first, each read when it is asked for. */
  async *history(id: string, only: { readonly source?: string } = {}): AsyncGenerator<Receipt> {
    const prefix = this.#key("history", `${await this.nameOf(id)}/`);
    const ending = only.source === undefined ? ".json" : `-${shortDigest(only.source)}.json`;
    for (const key of (await this.store.list(prefix)).reverse()) {
      if (!key.endsWith(ending) || key.includes("/", prefix.length)) continue;
      const receipt = await this.#read(key);
      if (receipt) yield receipt;
    }
  }

  /** Takes the stack's lock, or returns who has it. */
  async lock(id: string, holder: LockHolder): Promise<LockHolder | undefined> {
    return this.store.lock(this.#key("locks", `${await this.nameOf(id)}.json`), holder);
  }

  async holder(id: string): Promise<LockHolder | undefined> {
    return this.store.holder(this.#key("locks", `${await this.nameOf(id)}.json`));
  }

  /** With no `holderId`, whoever holds it. */
  async unlock(id: string, holderId?: string): Promise<void> {
    return this.store.unlock(this.#key("locks", `${await this.nameOf(id)}.json`), holderId);
  }

  /** Where a copy of state that a tool could not save goes. */
  rescueKey(id: string): string {
    return this.#key("rescue", `${id}.state`);
  }

  /** What a stack's records are filed under. */
  protected async nameOf(id: string): Promise<string> {
    return id;
  }

  #key(folder: Folder, name: string): string {
    return `${this.prefix}${folder}/${name}`;
  }

  async #read(key: string): Promise<Receipt | undefined> {
    const bytes = await this.store.read(key);
    return bytes && readDocument(RECEIPT, bytes, this.store.uri(key));
  }
}

function shortDigest(digest: string): string {
  return digest.slice(-12);
}
