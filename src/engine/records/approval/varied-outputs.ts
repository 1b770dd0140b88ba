import type { Fulfil } from "../../../core/requests.ts";
import type { ChangePath } from "../../../core/results.ts";
import { canonical, restoreValue, type StoredValue, storeValue } from "../../../core/stored-value.ts";
import {
  field,
  formatPath,
  hasSecret,
  isMap,
  mapEntries,
  mapLeaves,
  partAt,
  Secret,
  Unknown,
  type Value,
} from "../../../core/values.ts";
import type { Approval } from "../../../state/approval.ts";
import type { Context } from "../../model/context.ts";
import { stackOf } from "../../model/stack.ts";
import type { Outputs } from "./bound.ts";
import { approvedValue } from "./secrets.ts";

/**
 * An output that differs in every plan is applied with another value than its dependents were planned with, and then
 * stays as it is. So its receipt keeps the approved value, for those dependents to go by in whichever job they run.
 */
export function approvedOutputs(approval: Approval, varied: readonly ChangePath[]): StoredValue | undefined {
  const outputs = restoreValue(approval.outputs);
  const addresses = new Set(varied.map(({ address }) => address));
  const entries = approval.changes.flatMap((change) => {
    const name = change.address.slice("output.".length);
    const shown =
      change.address.startsWith("output.") && addresses.has(change.address) ? partAt(outputs, [name]) : undefined;
    if (shown === undefined) return [];
    // Only the change has the digests of the output's secrets.
    const sealed = approvedValue(change);
    const withDigests = mapLeaves(shown, (leaf, path) => {
      const part = partAt(sealed, path);
      return part instanceof Secret ? part : leaf;
    });
    return [[name, withDigests] as const];
  });
  return entries.length > 0 ? storeValue(Object.fromEntries(entries), (secret) => String(secret.reveal())) : undefined;
}

/** What each secret output that differs in every plan has become, by the digest that it was approved with. */
export async function renewedSecrets(context: Context, current: Outputs): Promise<Map<string, Value>> {
  const renewed = new Map<string, Value>();
  for (const [id, values] of Object.entries(current)) {
    const recorded = hasSecret(values) ? await recordedOutputs(context, id) : undefined;
    mapLeaves(recorded ? restoreValue(recorded, (digest) => new Secret(digest ?? "")) : null, (leaf, path) => {
      const value = partAt(values, path);
      if (leaf instanceof Secret && value !== undefined) renewed.set(String(leaf.reveal()), value);
      return leaf;
    });
  }
  return renewed;
}

async function recordedOutputs(context: Context, id: string): Promise<StoredValue | undefined> {
  const { state } = stackOf(context, id);
  return (await state.matchesReceipt()) ? (await state.receipt())?.approved_outputs : undefined;
}

/** Today's outputs, with the approved value in place of each that has changed only by differing in every plan. */
export async function outputsAsApproved(context: Context, planned: Outputs, current: Outputs): Promise<Outputs> {
  const entries = Object.entries(current).map(async ([id, values]) => {
    const asPlanned = mapEntries(values, (value, key) => completed(partAt(planned, [id, key]) ?? value, value));
    if (canonical(asPlanned) === canonical(values)) return [id, values] as const;
    const recorded = await recordedOutputs(context, id);
    const approved = recorded && restoreValue(recorded);
    const varied = (key: string): boolean => {
      const [shown, used] = [partAt(approved, [key]), partAt(planned, [id, key])];
      return shown !== undefined && used !== undefined && canonical(shown) === canonical(used);
    };
    return [
      id,
      mapEntries(asPlanned, (value, key) => (varied(key) ? value : (partAt(values, [key]) ?? null))),
    ] as const;
  });
  return Object.fromEntries(await Promise.all(entries));
}

/** Answers with these outputs, where they have the one that is asked for. */
export function answerFirstFrom(outputs: Outputs, otherwise: Fulfil): Fulfil {
  return async (request) => {
    const value = await otherwise(request);
    if (request.kind !== "output") return value;
    const own = field(outputs, request.stack) ?? {};
    if (request.key !== undefined) return field(own, request.key) ?? value;
    return isMap(value) ? { ...value, ...own } : value;
  };
}

/** A planned value, with its unknown and secret parts replaced by their applied values. */
function completed(planned: Value, current: Value): Value {
  return mapLeaves(planned, (leaf, path) => (leaf instanceof Unknown ? (partAt(current, path) ?? null) : leaf));
}

const MOST_VARIED_NAMED = 10;

/** Names the values that passed only because they differ in every plan. */
export function variedNotes(varied: readonly ChangePath[]): string[] {
  const names = varied.map(({ address, path }) => (path.length > 0 ? `${address}: ${formatPath(path)}` : address));
  const more = names.length - MOST_VARIED_NAMED;
  return [
    ...names.slice(0, MOST_VARIED_NAMED).map((name) => `${name} differs in every plan, so it counted as unknown`),
    ...(more > 0 ? [`${more} more values differ in every plan`] : []),
  ];
}
