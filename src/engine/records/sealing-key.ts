import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Ledger } from "../../state/ledger.ts";
import { newKeyDocument, readKey } from "../../state/sealed.ts";
import type { Stack } from "../model/stack.ts";

// A CI job's files end with it, and anyone who can read the repository can read its artefacts. So a job keeps a
// rescue file encrypted, under a key that lies in the store: whoever may read the state may read this copy of it.

export const KEYS_FOLDER = "rescue-keys";

export const keyInStore = (ledger: Ledger, id: string): string => `${ledger.rescueKey(id)}.key`;

/** Fetches the key before an apply, because the store is out of reach just when the key is needed. */
export async function fetchSealingKey({ id, context, state }: Stack): Promise<void> {
  if (!context.env.STACKCTL_SEAL_RESCUE) return;
  const ledger = await state.ledger();
  const { store } = ledger;
  const name = keyInStore(ledger, id);
  let bytes = await store.read(name);
  if (bytes === undefined) {
    const made = Buffer.from(newKeyDocument());
    bytes = (await store.write(name, made, { ifAbsent: true })) ? made : await store.read(name);
  }
  readKey(bytes ?? Buffer.of(), store.uri(name));
  const file = context.data.path(KEYS_FOLDER, id);
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(file, bytes ?? "", { mode: 0o600 });
}
