import { createHmac } from "node:crypto";
import { parseJson, stringifyJson } from "../../core/json.ts";
import type { Change } from "../../core/results.ts";
import { mapLeaves, Secret, type Value, type ValueMap } from "../../core/values.ts";
import type { DriftFindings } from "../contract/index.ts";
import { mapAt, textAt, valueAt } from "../value-at.ts";
import type { Context } from "./context.ts";
import { diffLines, heading } from "./diff.ts";
import type { InventoryEntry } from "./inventory.ts";
import { maskObject } from "./masking.ts";
import { addressOf, type Ref, uidOf } from "./objects.ts";
import { covered, fieldsOf } from "./ownership.ts";

/** An object's entry in the inventory, just after it was applied. */
export function entryFor(ref: Ref, object: ValueMap, secrets: string[], manager: string): InventoryEntry {
  return entryWith(ref, object, secrets, fieldsOf(object, manager));
}

/** The same, for a tool that knows which fields it has set. */
export function entryWith(ref: Ref, object: ValueMap, secrets: string[], fields: Value | undefined): InventoryEntry {
  const baseline = fields && {
    apiVersion: textAt(object, "apiVersion"),
    fields: stringifyJson(fields),
    values: fingerprint(object, fields, secrets, uidOf(object)),
  };
  return { ref, uid: uidOf(object), secrets, baseline: baseline || undefined };
}

/** Whether an object is still the one that was applied, with every applied field as it was. */
export function isAsApplied({ uid, secrets, baseline }: InventoryEntry, live: ValueMap): boolean {
  return (
    uid === uidOf(live) && !!baseline && fingerprint(live, parseJson(baseline.fields), secrets, uid) === baseline.values
  );
}

/** What some fields hold, with a keyed hash for each secret, so that the state needs no copy of it. */
function fingerprint(object: ValueMap, fields: Value, secrets: readonly string[], key: string): string {
  const part = { apiVersion: object.apiVersion ?? null, kind: object.kind ?? null, ...mapAt(covered(object, fields)) };
  const hashed = mapLeaves(maskObject(part, secrets), (leaf) =>
    leaf instanceof Secret ? createHmac("sha256", key).update(stringifyJson(leaf.reveal())).digest("hex") : leaf,
  );
  return stringifyJson(hashed);
}

/** Compares the cluster with what the last apply left there. It ignores the files, so an edit is not drift. */
export async function findDrift({ cluster, inventory, job, args }: Context): Promise<DriftFindings> {
  const applied = inventory.objects.flatMap(({ baseline, ...entry }) => (baseline ? [{ ...entry, ...baseline }] : []));
  const objects = await cluster.get(applied.map(({ ref, apiVersion }) => ({ ...ref, apiVersion })));
  const changes: Change[] = [];
  const lines: string[] = [];
  for (const { ref, uid = "", secrets, fields, values } of applied) {
    const [address, before] = [addressOf(ref), parseJson(values)];
    const live = objects.get(address);
    if (args.selects?.(before) === false) continue;
    if (live === undefined) {
      if (valueAt(before, "spec", "ttlSecondsAfterFinished") !== undefined) continue;
      changes.push({ address, action: "delete" });
      lines.push(heading({ address, action: "delete" }, "deleted outside"));
      continue;
    }
    const now = fingerprint(live, parseJson(fields), secrets, uid);
    const remade = uidOf(live) !== uid;
    if (now === values && !remade) continue;
    const after = maskObject(parseJson(now), secrets);
    const change = { address, action: remade ? "replace" : "update", after } as const;
    changes.push(change);
    const diff = diffLines(maskObject(before, secrets), after);
    lines.push([heading(change, remade ? "made anew outside" : "changed outside"), ...diff].join("\n"));
  }

  const unsure = inventory.objects.filter(({ baseline }) => !baseline).map(({ ref }) => addressOf(ref));
  return {
    changes,
    display: lines.length > 0 ? [job.work.runner.write(lines.join("\n"))] : [],
    notes: [],
    unjudged: unsure.length > 0 ? `the last apply did not finish for ${unsure.join(", ")}` : undefined,
  };
}
