import type { Change, PlanDetails } from "../../../core/results.ts";
import { canonical } from "../../../core/stored-value.ts";
import { field, isList, isMap, Numeral, reveal, type Value, type ValuePath } from "../../../core/values.ts";

/** A value that differs between two plans of the same source and inputs, such as a timestamp. */
export interface Variation {
  /** In the later plan. */
  readonly path: ValuePath;
  /** Whether an approved value differs from the two plans' values only in the parts that vary between them. */
  explains(approved: Value): boolean;
}

/** The numbers and texts of a change that were different in an earlier plan. */
export async function variations(earlier: Change, later: Change, { isSet }: PlanDetails): Promise<Variation[]> {
  const search = async (before: Value | undefined, now: Value, path: ValuePath): Promise<Variation[]> => {
    if (typeof before === "string" && typeof now === "string" && before !== now) {
      return [{ path, explains: (approved) => typeof approved === "string" && variesAlike(approved, before, now) }];
    }
    if (before instanceof Numeral && now instanceof Numeral && before.json !== now.json) {
      return [{ path, explains: (approved) => approved instanceof Numeral }];
    }
    const found: Variation[] = [];
    if (isMap(before) && isMap(now)) {
      for (const [key, item] of Object.entries(now))
        found.push(...(await search(field(before, key), item, [...path, key])));
    } else if (isList(before) && isList(now) && before.length === now.length) {
      const moved = now.filter((item, index) => canonical(item) !== canonical(before[index] ?? null));
      // A member of a set that only changed places has not varied.
      const inSet = moved.length > 1 && (await isSet?.(later.address, path));
      for (const [index, item] of now.entries()) {
        const partner = inSet ? closest(item, before) : before[index];
        found.push(...(await search(partner, item, [...path, index])));
      }
    }
    return found;
  };
  return search(reveal(earlier.after ?? null), reveal(later.after ?? null), []);
}

function closest(item: Value, members: readonly Value[]): Value | undefined {
  const own = piecesOf(canonical(item));
  const distance = (member: Value): number => {
    const other = piecesOf(canonical(member));
    return Math.abs(own.length - other.length) + own.filter((piece, index) => piece !== other[index]).length;
  };
  const distances = members.map(distance);
  return members[distances.indexOf(Math.min(...distances))];
}

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/;
const ISO_TIME =
  /(?<!\d)(?:19|20)\d\d[-/.]?[01]\d[-/.]?[0-3]\d[T _-]?[0-2]\d[-:.]?[0-5]\d[-:.]?[0-6]\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?(?!\d)/;
const TIME_NAME = "(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|[AP]M";
const TIME_PART = `(?:\\d{1,9}|${TIME_NAME})`;
/** A date and time in any other layout. One of its parts has at most two digits. */
const OTHER_TIME = new RegExp(
  `(?<![^\\W_])(?=(?:${TIME_PART}[-:/.,_ T]{1,2}){0,4}\\d\\d?(?![^\\W_T]))${TIME_PART}(?:[-:/.,_ T]{1,2}${TIME_PART}){2,}Z?(?![^\\W_])`,
);
const WORD = /[^\W_]+|[\W_]/g;

/** Splits text into words and single marks. A UUID is one piece, and so is a time: its date varies too, though not in a second. */
function piecesOf(text: string): string[] {
  const split = (whole: string, [pattern, ...others]: readonly RegExp[]): string[] => {
    if (pattern === undefined) return whole.match(WORD) ?? [];
    const parts = whole.split(new RegExp(`(${pattern.source})`));
    return parts.flatMap((part, index) => (index % 2 === 1 ? part : split(part, others)));
  };
  return split(text, [UUID, ISO_TIME, OTHER_TIME]);
}

/** Matches a value that always splits into one piece: a hex number, a UUID or a time. */
const STEADY_SHAPE = new RegExp(`^(?:[\\da-fA-F]+|${UUID.source}|${ISO_TIME.source}|${OTHER_TIME.source})$`);

/** The parts of a text that are the same in both plans don't vary, so the approved text must have them too. */
function variesAlike(approved: string, earlier: string, later: string): boolean {
  const [wanted = [], before = [], now = []] = [approved, earlier, later].map(piecesOf);
  const regular = (piece: string, index: number): boolean =>
    piece === before[index] || [piece, before[index] ?? ""].every((one) => STEADY_SHAPE.test(one));
  if (before.length === now.length && now.every(regular)) {
    return (
      wanted.length === now.length && now.every((piece, index) => piece !== before[index] || piece === wanted[index])
    );
  }

  // Random text such as a token has no steady number of pieces. What stands around it and between must be the same.
  const shortest = Math.min(before.length, now.length);
  let [start, end] = [0, 0];
  while (start < shortest && before[start] === now[start]) start++;
  while (start + end < shortest && before.at(-1 - end) === now.at(-1 - end)) end++;
  const [inEarlier, inApproved] = [new Set(before), new Set(wanted)];
  return (
    approved.startsWith(now.slice(0, start).join("")) &&
    approved.endsWith(now.slice(now.length - end).join("")) &&
    now.every((piece) => piece.length < 4 || !inEarlier.has(piece) || inApproved.has(piece))
  );
}
