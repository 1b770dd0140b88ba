import { canonical } from "../../core/stored-value.ts";
import { hasSecret } from "../../core/values.ts";
import { sha256, slowHash } from "../../host/hashing.ts";
import type { Manifest } from "./manifests.ts";
import { mapAt, textAt } from "./objects.ts";

const LONGEST_NAME = 63;
const SUFFIX_LENGTH = 8;

/**
 * Names each object that has only a `generateName`. The server would pick a new name every time, so each apply would
 * make the object again. This name follows from the content: a change makes a new object, and the old one is pruned.
 */
export function withGeneratedNames(manifests: readonly Manifest[], manager: string): Manifest[] {
  const copies = new Map<string, number>();
  return manifests.map((manifest) => {
    const { ref, body } = manifest;
    if (ref.name !== "") return manifest;
    const content = canonical(body);
    const copy = copies.get(content) ?? 0;
    copies.set(content, copy + 1);
    const text = `${manager}\n${copy}\n${content}`;
    const suffix = (hasSecret(body) ? slowHash(text, manager) : sha256(text)).slice(0, SUFFIX_LENGTH);
    const name = textAt(body, "metadata", "generateName").slice(0, LONGEST_NAME - SUFFIX_LENGTH) + suffix;
    return { ...manifest, ref: { ...ref, name }, body: { ...body, metadata: { ...mapAt(body, "metadata"), name } } };
  });
}
