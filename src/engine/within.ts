import { groupBy } from "../core/group-by.ts";
import { stringifyJson } from "../core/json.ts";
import type { Masker } from "../core/masker.ts";
import type { Change } from "../core/results.ts";
import { canonical, restoreValue, storeValue } from "../core/stored-value.ts";
import {
  field,
  formatPath,
  hasUnknown,
  isList,
  isMap,
  markSecret,
  Numeral,
  redact,
  Secret,
  Unknown,
  type Value,
  type ValuePath,
} from "../core/values.ts";
import { slowHash } from "../host/hashing.ts";
import type { Approval } from "../state/approval.ts";

type ApprovedChange = Approval["changes"][number];

const LONGEST_VALUE_SHOWN = 120;
const MOST_VALUES_SHOWN = 10;

/** Changes as an approval keeps them: each secret, and each text that holds one, as a digest. */
export function sealChanges(changes: readonly Change[], salt: string, masker: Masker): ApprovedChange[] {
  return changes.map(({ address, action, after }) => ({
    address: masker.mask(address),
    action,
    after: after === undefined ? undefined : storeValue(masker.conceal(after), (secret) => seal(secret, salt)),
  }));
}

function seal(value: Value, salt: string): string {
  return slowHash(canonical(value), salt);
}

/** How a plan goes beyond an approval, a line for each difference. Empty if it is within. */
export function beyond(
  approval: Pick<Approval, "changes" | "salt">,
  changes: readonly Change[],
  masker: Masker,
): string[] {
  const byAddress = groupBy(approval.changes, ({ address }) => address);

  return changes.flatMap(({ address, action, after }) => {
    const approved = byAddress.get(address) ?? byAddress.get(masker.mask(address)) ?? [];
    const covering = approved.filter(
      (one) => one.action === action || (one.action === "replace" && action === "update"),
    );
    if (covering.length === 0) {
      const instead = approved.map((one) => one.action).join(" and ");
      return `${address}: ${action}, ${instead ? `where ${instead} was approved` : "which was not approved"}`;
    }
    const [closest = []] = covering
      .map((one) => {
        // In an approved value, a secret holds its digest.
        const wanted = one.after ? restoreValue(one.after, (digest) => new Secret(digest ?? null)) : null;
        return differences(wanted, masker.conceal(after ?? null), [], approval.salt);
      })
      .sort((a, b) => a.length - b.length);
    const more = closest.length - MOST_VALUES_SHOWN;
    const lines = more > 0 ? [...closest.slice(0, MOST_VALUES_SHOWN), `${more} more values differ`] : closest;
    return lines.map((line) => `${address}: ${line}`);
  });
}

function differences(approved: Value | undefined, actual: Value | undefined, path: ValuePath, salt: string): string[] {
  if (approved instanceof Unknown) return [];
  const differ = (): string[] => {
    const name = formatPath(path) || "the value";
    if (approved instanceof Secret || actual instanceof Secret)
      return [`${name} is not the secret value that was approved`];
    return [`${name} was approved as ${show(approved)}, and is now ${show(actual)}`];
  };
  if (approved === undefined || actual === undefined) return (approved ?? actual) === null ? [] : differ();
  if (approved instanceof Secret)
    return !hasUnknown(actual) && seal(actual, salt) === approved.reveal() ? [] : differ();

  // What was partly unknown may now be one secret: its parts are compared, and stay secret.
  const hidden = actual instanceof Secret;
  const open = hidden ? actual.reveal() : actual;
  const part = (value: Value | undefined): Value | undefined => (hidden && value != null ? markSecret(value) : value);
  if (isMap(approved) && isMap(open)) {
    const keys = new Set([...Object.keys(approved), ...Object.keys(open)]);
    const found = [...keys].flatMap((key) =>
      differences(field(approved, key), part(field(open, key)), [...path, key], salt),
    );
    return hidden && found.length > 0 ? differ() : found;
  }
  if (isList(approved) && isList(open)) {
    const found =
      approved.length === open.length
        ? approved.flatMap((item, index) => differences(item, part(open[index]), [...path, index], salt))
        : differ();
    const fits = (one: Value, other: Value): boolean => differences(one, part(other), path, salt).length === 0;
    return found.length > 0 && hasUnknown(approved) && sameSet(approved, open, fits) ? [] : found;
  }
  if (approved instanceof Numeral && open instanceof Numeral) return approved.json === open.json ? [] : differ();
  return approved === open ? [] : differ();
}

/** A tool writes a set as a sorted list, so its members change places, or merge, once the unknown ones are known. */
function sameSet(approved: readonly Value[], actual: readonly Value[], fits: (a: Value, b: Value) => boolean): boolean {
  const known = approved.filter((item) => !hasUnknown(item));
  const extra = actual.filter((item) => !known.some((one) => fits(one, item)));
  return (
    extra.length <= approved.length - known.length &&
    approved.every((one) => actual.some((item) => fits(one, item))) &&
    extra.every((item) => approved.some((one) => fits(one, item)))
  );
}

function show(value: Value | undefined): string {
  const text = value === undefined ? "absent" : stringifyJson(redact(value));
  return text.length > LONGEST_VALUE_SHOWN ? `${text.slice(0, LONGEST_VALUE_SHOWN)}…` : text;
}
