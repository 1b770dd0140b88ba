import { canonical } from "../../core/stored-value.ts";
import { sha256, slowDigest } from "../../host/hashing.ts";
import type { Manifest } from "./manifests.ts";
import { mapAt, textAt } from "./objects.ts";

const LONGEST_NAME = 63;
const SUFFIX_LENGTH = 8;

/**
 * Names each object that has only a `generateName`. The server would pick a new name every time, so each apply would
 * make the object again. This name follows from the content: a change makes a new object, and the old one is pruned.
 */
export function withGeneratedNames(manifests: readonly Manifest[], manager: string): Promise<Manifest[]> {
  const copies = new Map<string, number>();
  const named = manifests.map(async (manifest) => {
    const { ref, body } = manifest;
    if (ref.name !== "") return manifest;
    const content = canonical(body);
    const copy = copies.get(content) ?? 0;
    copies.set(content, copy + 1);
    // The name is shown, and the content may hold a password.
    const suffix = sha256(`${await slowDigest(content, manager)} ${copy}`).slice(0, SUFFIX_LENGTH);
    const name = textAt(body, "metadata", "generateName").slice(0, LONGEST_NAME - SUFFIX_LENGTH) + suffix;
    return { ...manifest, ref: { ...ref, name }, body: { ...body, metadata: { ...mapAt(body, "metadata"), name } } };
  });
  return Promise.all(named);
}
