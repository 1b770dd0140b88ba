import { type Failure, failure, type Position } from "../../core/diagnostics.ts";
import { canonical, sameValue } from "../../core/stored-value.ts";
import {
  hasUnknown,
  isList,
  isMap,
  mapEntries,
  markSecret,
  reveal,
  Secret,
  Unknown,
  type Value,
  type ValueMap,
} from "../../core/values.ts";
import { sha256, slowDigest } from "../../host/hashing.ts";
import { listAt, mapAt, textAt, valueAt, without } from "../value-at.ts";
import type { Arguments } from "./arguments.ts";
import { isShareable } from "./kinds.ts";
import { addressOf, type Manifest, refOf, typeOf } from "./objects.ts";
import { CannotPreview, refuseUnknownShape } from "./unknowns.ts";

/** An annotation that makes each stack a manager of the objects that it applies, even of an empty Namespace. */
export const MARK = "stackctl/managed";

const IDENTITY = [["apiVersion"], ["kind"], ...["name", "namespace", "generateName"].map((key) => ["metadata", key])];

/** The server sets these. A manifest saved from a cluster has them, but they must not be applied. */
export const SERVER_METADATA = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/** The objects in one document, ready to be applied. Throws `CannotPreview` if too little of one is known. */
export function manifestsIn(value: Value, secret: boolean, at?: Position): Manifest[] {
  refuseUnknownShape(value, at);
  const items = valueAt(value, "items");
  if (textAt(value, "kind").endsWith("List") && items !== undefined) {
    if (items === null) return [];
    // The items of a list such as `ConfigMapList` need not repeat their kind.
    const type = { apiVersion: textAt(value, "apiVersion"), kind: textAt(value, "kind").slice(0, -"List".length) };
    const typed = (item: Value): Value => (isMap(item) && item.kind === undefined ? { ...type, ...item } : item);
    if (isList(items)) return items.flatMap((item) => manifestsIn(typed(item), secret, at));
  }
  const identity = [value, valueAt(value, "metadata"), ...IDENTITY.map((path) => valueAt(value, ...path))];
  if (identity.some((part) => part instanceof Secret)) {
    throw failure("bad-manifest", "an object's kind, name and namespace are shown, so they can't be secret", {
      at,
      hint: "pass the input through reveal()",
    });
  }
  for (const path of IDENTITY.slice(0, 3)) {
    const text = valueAt(value, ...path);
    if (typeof text === "string" && text !== "") continue;
    if (path.at(-1) === "name" && !text && textAt(value, "metadata", "generateName") !== "") continue;
    throw failure("bad-manifest", `this is not a Kubernetes object: it needs text in ${path.join(".")}`, {
      at,
      hint: "every .yaml, .yml and .json file in the folder is applied, unless its name starts with a dot",
    });
  }

  const ref = refOf(value);
  if (ref.name === "" && hasUnknown(value)) {
    const reason = `the ${ref.kind} with a generateName is named after values that are not known yet`;
    throw new CannotPreview(reason, value, at);
  }
  const written = secret ? hideContent(mapAt(value)) : mapAt(value);
  const metadata = without(mapAt(written, "metadata"), ...SERVER_METADATA);
  const annotations =
    metadata.annotations instanceof Unknown
      ? metadata.annotations
      : { ...entriesOf(written, ["metadata", "annotations"], at), [MARK]: "true" };
  // A controller fills in the rules of an aggregated role. To apply its empty list would wipe them each time.
  const hasRules = written.rules instanceof Unknown || listAt(written, "rules").length > 0;
  const isAggregated = ref.kind === "ClusterRole" && !!written.aggregationRule && !hasRules;
  const body = { ...(isAggregated ? without(written, "rules") : written), metadata: { ...metadata, annotations } };
  return [{ ref, body: typeOf(ref) === "Secret" ? encodeStringData(body, at) : body, at }];
}

/** A map's entries, with the mark of a secret map moved onto each. */
function entriesOf(body: ValueMap, path: readonly string[], at?: Position): ValueMap {
  const value = valueAt(body, ...path) ?? {};
  const map = value instanceof Secret ? value.reveal() : value;
  if (!isMap(map)) throw wrongType(body, path, "a map", at);
  return value instanceof Secret ? mapEntries(mapAt(map), markSecret) : mapAt(map);
}

function wrongType(body: ValueMap, path: readonly string[], wanted: string, at?: Position): Failure {
  return failure("bad-manifest", `${path.join(".")} of ${addressOf(refOf(body))} must be ${wanted}`, { at });
}

function hideContent(body: ValueMap): ValueMap {
  const hide = (value: Value, key: string): Value =>
    IDENTITY.some((path) => path.at(-1) === key) ? value : markSecret(value);
  return mapEntries(body, (value, key) => (key === "metadata" ? mapEntries(mapAt(value), hide) : hide(value, key)));
}

/** The server doesn't track who set `stringData`, so a key that was removed from it would stay behind. */
function encodeStringData(body: ValueMap, at?: Position): ValueMap {
  const texts = (key: string, encode: (text: string) => string): ValueMap =>
    mapEntries(entriesOf(body, [key], at), (marked, name) => {
      const value = reveal(marked) ?? "";
      if (value instanceof Unknown) return markSecret(value);
      if (typeof value !== "string") throw wrongType(body, [key, name], "text, so quote it", at);
      return markSecret(encode(value));
    });
  const data = { ...texts("data", String), ...texts("stringData", (text) => Buffer.from(text).toString("base64")) };
  return { ...without(body, "stringData", "data"), ...(Object.keys(data).length > 0 && { data }) };
}

/** The same object in another namespace, or in none. */
export function inNamespace(manifest: Manifest, namespace: string): Manifest {
  const metadata = { ...without(mapAt(manifest.body, "metadata"), "namespace"), ...(namespace && { namespace }) };
  const { writtenNamespace = manifest.ref.namespace } = manifest;
  return { ...manifest, writtenNamespace, ref: { ...manifest.ref, namespace }, body: { ...manifest.body, metadata } };
}

/** Tells the objects that a `--selector` takes. */
export function selection({ selects }: Arguments): (manifest: Manifest) => boolean {
  return ({ ref, body, at }) => {
    if (selects === undefined) return true;
    const labels = valueAt(body, "metadata", "labels") ?? null;
    if (!hasUnknown(labels)) return selects(reveal(body));
    throw new CannotPreview(`the selector needs the labels of ${addressOf(ref)}, which are not known yet`, labels, at);
  };
}

/** Drops identical copies of shared objects, such as a Namespace. Any other duplicate is a mistake. */
export function withoutDuplicates(manifests: readonly Manifest[]): Manifest[] {
  const seen = new Map<string, Manifest>();
  return manifests.filter((manifest) => {
    const address = addressOf(manifest.ref);
    const first = seen.get(address);
    if (first === undefined || manifest.ref.name === "") {
      seen.set(address, manifest);
      return true;
    }
    // What is not known yet may turn out the same.
    const isSame = hasUnknown([first.body, manifest.body]) || sameValue(first.body, manifest.body);
    if (isSame && isShareable(manifest.ref)) return false;
    throw failure("duplicate-object", `${address} is defined twice`, {
      at: manifest.at,
      related: first.at && [{ note: "it is also defined here", at: first.at }],
    });
  });
}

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
