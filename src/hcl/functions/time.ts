import { field, Numeral } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { define, type FunctionTable, ofTwoTexts } from "./define.ts";

/** A moment in the zone in which it was written. */
export interface Time {
  /** Since 1970 began in UTC. */
  readonly nanoseconds: bigint;
  /** Minutes east of UTC. */
  readonly offset: number;
}

const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))$/;
const DURATION_PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h)/g;
const SECOND = 1_000_000_000n;
const UNITS: Readonly<Record<string, bigint>> = {
  ns: 1n,
  ms: 1_000_000n,
  s: SECOND,
  m: 60n * SECOND,
  h: 3600n * SECOND,
};

export function readTime(text: string): Time | undefined {
  const [, local, fraction = "", sign, hours = 0, minutes = 0] = RFC_3339.exec(text) ?? [];
  const date = new Date(`${local}Z`);
  if (Number.isNaN(date.getTime()) || !date.toISOString().startsWith(local as string)) return undefined;
  const offset = (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
  const seconds = BigInt(date.getTime() / 1000 - offset * 60);
  return { nanoseconds: seconds * SECOND + BigInt(fraction.padEnd(9, "0").slice(0, 9)), offset };
}

export function writeTime(time: Time): string {
  return formatDate("YYYY-MM-DD'T'hh:mm:ssZ", time);
}

function timeOf(text: string): Time {
  const time = readTime(text);
  if (time === undefined) throw invalid(`"${text}" is not a time such as 2030-01-31T12:00:00Z`);
  return time;
}

function durationOf(text: string): bigint {
  const unsigned = text.replace(/^[+-]/, "");
  if (unsigned !== "0" && (unsigned === "" || unsigned.replace(DURATION_PART, "") !== "")) {
    throw invalid(`"${text}" is not a duration such as 1h30m`);
  }
  let sum = 0n;
  for (const [, amount = "", unit = ""] of unsigned.matchAll(DURATION_PART)) {
    const [whole, fraction = ""] = amount.split(".");
    sum += (BigInt(`${whole}${fraction}`) * (UNITS[unit] ?? 1000n)) / 10n ** BigInt(fraction.length);
  }
  if (sum >= 2n ** 63n) throw invalid("the duration is too long");
  return text.startsWith("-") ? -sum : sum;
}

function formatDate(pattern: string, { nanoseconds, offset }: Time): string {
  const seconds = Number(nanoseconds / SECOND) - Number(nanoseconds % SECOND < 0n);
  const date = new Date((seconds + offset * 60) * 1000);
  const two = (number: number): string => String(number).padStart(2, "0");
  const named = (part: "month" | "weekday", form: "long" | "short") => (): string =>
    date.toLocaleString("en-US", { [part]: form, timeZone: "UTC" });
  const zone = (separator: string): string =>
    `${offset < 0 ? "-" : "+"}${two(Math.trunc(Math.abs(offset) / 60))}${separator}${two(Math.abs(offset) % 60)}`;
  const hour = date.getUTCHours();
  const numbers = {
    M: date.getUTCMonth() + 1,
    D: date.getUTCDate(),
    h: hour,
    H: hour % 12 || 12,
    m: date.getUTCMinutes(),
    s: date.getUTCSeconds(),
  };
  const words: Readonly<Record<string, () => string>> = {
    YYYY: () => String(date.getUTCFullYear()).padStart(4, "0"),
    YY: () => two(date.getUTCFullYear() % 100),
    MMMM: named("month", "long"),
    MMM: named("month", "short"),
    EEEE: named("weekday", "long"),
    EEE: named("weekday", "short"),
    AA: () => (hour < 12 ? "AM" : "PM"),
    aa: () => (hour < 12 ? "am" : "pm"),
    ZZZZZ: () => zone(":"),
    ZZZZ: () => zone(""),
    ZZZ: () => (offset === 0 ? "UTC" : zone("")),
    Z: () => (offset === 0 ? "Z" : zone(":")),
  };
  return pattern.replace(/''|'((?:[^']|'')*)'|'|([A-Za-z])\2*/g, (written, quoted?: string, letter = "") => {
    if (written === "''") return "'";
    if (quoted !== undefined) return quoted.replaceAll("''", "'");
    const number = written.length <= 2 ? field(numbers, letter) : undefined;
    const text = number === undefined ? field(words, written)?.() : String(number).padStart(written.length, "0");
    if (text === undefined) throw invalid(`${written} means nothing in a date's format`, { hint: "put text in '…'" });
    return text;
  });
}

const now = define([], () => new Date().toISOString().replace(/\.\d+/, ""));

export const TIME_FUNCTIONS: FunctionTable = {
  formatdate: ofTwoTexts((pattern, time) => formatDate(pattern, timeOf(time))),
  plantimestamp: now,
  timeadd: ofTwoTexts((text, duration) => {
    const { nanoseconds, offset } = timeOf(text);
    return writeTime({ nanoseconds: nanoseconds + durationOf(duration), offset });
  }),
  timecmp: ofTwoTexts((a, b) => Numeral.of(Math.sign(Number(timeOf(a).nanoseconds - timeOf(b).nanoseconds)))),
  timestamp: now,
};
