import type { Position } from "../../core/diagnostics.ts";
import { field, hasUnknown, isList, isMap, Unknown, type Value, type ValueMap, waitsFor } from "../../core/values.ts";
import type { Deferral } from "../contract/index.ts";
import { listAt, mapAt, textAt, valueAt } from "../value-at.ts";
import { CRD, XRD } from "./kinds.ts";
import { refOf, typeOf } from "./objects.ts";

/** Values that are not known yet decide more than the content of a field, so no preview would be true. */
export class CannotPreview extends Error {
  readonly deferral: Deferral;

  /** `cause` holds the unknown values that are to blame. */
  constructor(reason: string, cause: Value, at?: Position) {
    super(at ? `${reason} (${at.file}:${at.line})` : reason);
    this.deferral = { kind: "deferred", reason: this.message, waitsFor: waitsFor(cause) };
  }
}

/** The fields that say which object it is, and those that are all of its content. */
const OUTLINE = [
  ...["apiVersion", "kind", "metadata", "items", "spec", "data", "stringData", "binaryData"].map((key) => [key]),
  ...["name", "namespace", "generateName"].map((key) => ["metadata", key]),
];
/** The fields of a CRD that decide which objects are of its kind, and whether they have a namespace. */
const DEFINING = ["group", "scope", "names", "claimNames"];

/** Throws `CannotPreview` for an object that can't be listed, or of which a list would tell nothing. */
export function refuseUnknownShape(object: Value, at?: Position): void {
  if (object instanceof Unknown) throw new CannotPreview("a whole object is not known yet", object, at);
  if (!hasUnknown(object)) return;
  const ref = refOf(object);
  const subject = `${ref.kind ? `the ${ref.kind}` : "an object"}${ref.name && ` ${ref.name}`}`;
  const refuse = (path: readonly string[]): CannotPreview =>
    new CannotPreview(`${path.join(".")} of ${subject} is not known yet`, valueAt(object, ...path) ?? null, at);

  for (const path of OUTLINE) if (valueAt(object, ...path) instanceof Unknown) throw refuse(path);
  for (const key of [CRD, XRD].includes(typeOf(ref)) ? DEFINING : []) {
    if (hasUnknown(valueAt(object, "spec", key) ?? null)) throw refuse(["spec", key]);
  }
}

/**
 * A manifest that the server can check. Each unknown field keeps the value that it has in the cluster, or is left out.
 * So no made-up value reaches the server, its webhooks or its audit log.
 */
export function withLiveValues(body: ValueMap, live: ValueMap | undefined): ValueMap {
  const fill = (written: Value, found: Value | undefined): Value[] => {
    if (written instanceof Unknown) return found === undefined ? [] : [found];
    if (!hasUnknown(written)) return [written];
    if (isList(written)) {
      const items = listAt(found);
      return [written.flatMap((item, index) => fill(item, items[counterpart(written, index, items)]))];
    }
    const entries = Object.entries(mapAt(written));
    return [
      Object.fromEntries(entries.flatMap(([key, item]) => fill(item, valueAt(found, key)).map((it) => [key, it]))),
    ];
  };
  return mapAt(fill(body, live)[0]);
}

/** The server's answer to `withLiveValues`, with every unknown field of the manifest unknown again. */
export function withUnknowns(body: ValueMap, answer: ValueMap): ValueMap {
  const restore = (written: Value, found: Value | undefined): Value => {
    if (isMap(written) && isMap(found)) {
      const open = Object.entries(written).filter(([, item]) => hasUnknown(item));
      return { ...found, ...Object.fromEntries(open.map(([key, item]) => [key, restore(item, field(found, key))])) };
    }
    if (!isList(written) || !isList(found)) return written;
    const items = [...found];
    for (const [index, item] of written.entries()) {
      if (!hasUnknown(item)) continue;
      const place = counterpart(written, index, found);
      if (place === -1) return written;
      items[place] = restore(item, found[place]);
    }
    return items;
  };
  return mapAt(restore(body, answer));
}

/** Where an item of a manifest's list stands in the server's version of that list, or -1 if that can't be told. */
function counterpart(written: readonly Value[], index: number, found: readonly Value[]): number {
  const name = textAt(written[index], "name");
  const isNamesake = (item: Value): boolean => textAt(item, "name") === name;
  if (name !== "" && written.filter(isNamesake).length === 1) return found.findIndex(isNamesake);
  return written.length === found.length ? index : -1;
}
