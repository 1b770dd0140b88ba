import { canonical } from "../../core/stored-value.ts";
import { field, isList, isMap, reveal, type Value, type ValueMap } from "../../core/values.ts";
import { isBuiltIn } from "../kubernetes/kinds.ts";
import { type Ref, refOf } from "../kubernetes/objects.ts";
import { listAt, mapAt, valueAt, without } from "../value-at.ts";

/** The lists of Kubernetes' own kinds that are merged item by item, and the fields that may identify an item. */
const MERGE_KEYS: Readonly<Record<string, readonly string[]>> = {
  containers: ["name"],
  initContainers: ["name"],
  env: ["name"],
  volumes: ["name"],
  imagePullSecrets: ["name"],
  secrets: ["name"],
  webhooks: ["name"],
  volumeMounts: ["mountPath"],
  ports: ["containerPort", "port"],
  hostAliases: ["ip"],
};

/** A change to one of these drops the fields that the manifest lacks, such as the defaults of the old strategy. */
const REPLACED_WHOLE = ["strategy", "volumes"];

/** For any other kind, Helm's client-side patch ignores what is in the cluster, and so repairs no edit. */
export function isMergedWithLive(ref: Ref): boolean {
  return isBuiltIn(ref) && !/^api(registration|extensions)\./.test(ref.group);
}

/** The field that tells the items of a list apart. Undefined for a list that is replaced as a whole. */
export function mergeKeyOf(ref: Ref, list: string, items: readonly Value[]): string | undefined {
  const identifies = (key: string): boolean =>
    new Set(items.flatMap((item) => (valueAt(item, key) === undefined ? [] : canonical(valueAt(item, key) ?? null))))
      .size === items.length;
  return isMergedWithLive(ref) ? field(MERGE_KEYS, list)?.find(identifies) : undefined;
}

/**
 * An object after a client-side upgrade, which is how Helm 3 works. It gets what is wanted, loses what only the last
 * revision had, and keeps what others have set.
 */
export function patched(recorded: ValueMap | undefined, wanted: ValueMap, live: ValueMap): ValueMap {
  const ref = refOf(wanted);
  const merge = (old: Value | undefined, next: Value, now: Value | undefined, name: string): Value => {
    if (isMap(next) && isMap(now)) {
      const isReplaced =
        isMergedWithLive(ref) && REPLACED_WHOLE.includes(name) && canonical(old ?? null) !== canonical(next);
      const others = Object.entries(isReplaced ? {} : now).filter(([key]) => (valueAt(old, key) ?? null) === null);
      const own = Object.entries(next).filter(([, item]) => item !== null);
      return Object.fromEntries([
        ...others,
        ...own.map(([key, item]) => [key, merge(valueAt(old, key), item, field(now, key), key)]),
      ]);
    }
    const key = isList(next) && isList(now) ? mergeKeyOf(ref, name, next.length > 0 ? next : now) : undefined;
    if (key === undefined) return next;
    const idOf = (item: Value): string => canonical(valueAt(item, key) ?? null);
    const namesake = (list: Value | undefined, item: Value): Value | undefined =>
      listAt(list).find((one) => idOf(one) === idOf(item));
    const own = listAt(next).map((item) => merge(namesake(old, item), item, namesake(now, item), name));
    // What others have added keeps its place.
    const items = listAt(now).flatMap((item) =>
      namesake(next, item) ? own.splice(0, 1) : namesake(old, item) ? [] : [item],
    );
    return [...items, ...own];
  };
  const merged = mapAt(merge(recorded && reveal(recorded), reveal(wanted), live, ""));
  return { ...merged, metadata: without(mapAt(merged, "metadata"), "resourceVersion", "managedFields") };
}

/** The JSON merge patch that turns one object into another. It is empty if they are the same. */
export function mergePatch(from: ValueMap, to: ValueMap): ValueMap {
  const changes = Object.keys({ ...from, ...to }).flatMap((key): [string, Value][] => {
    const [old = null, next = null] = [field(from, key), field(to, key)];
    if (canonical(old) === canonical(next)) return [];
    return [[key, isMap(old) && isMap(next) ? mergePatch(old, next) : next]];
  });
  return Object.fromEntries(changes);
}
