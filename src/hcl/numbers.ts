import { Numeral } from "../core/values.ts";
import { invalid } from "./errors.ts";
import { LIMITS, pastLimit } from "./limits.ts";

/** HCL holds a number as a binary fraction of this many bits, and writes the shortest decimal that reads back the same. */
const PRECISION = 512;

/** Any decimal of up to this many digits reads back as itself. */
const SAFE_DIGITS = 150;

const PLAIN = /^(?:0|-?[1-9]\d{0,149})$/;
const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+))?$/;

/** A fraction. The lower part is positive. */
export type Ratio = readonly [upper: bigint, lower: bigint];

/** Gives undefined for text that is no number, or one of more digits than the limit. */
export function parseNumber(text: string): Numeral | undefined {
  if (PLAIN.test(text)) return new Numeral(text);
  const [, sign, whole = "", fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  const digits = whole + fraction;
  const power = Number(exponent) - fraction.length;
  if (digits === "" || digits.length + Math.abs(power) > 2 * LIMITS.digits) return undefined;
  const scaled = BigInt(sign + digits);
  return digits.length <= SAFE_DIGITS ? new Numeral(plainText(scaled, power)) : fromRatio(timesTenTo(scaled, power));
}

/** As HCL writes a number: no exponent, and no needless zero. */
export function numberText(number: Numeral): string {
  if (PLAIN.test(number.json)) return number.json;
  const parsed = parseNumber(number.json);
  if (parsed === undefined) throw pastLimit("digits");
  return parsed.json;
}

export function fromDouble(value: number): Numeral {
  if (!Number.isFinite(value)) throw invalid("the result is not a finite number");
  return parseNumber(String(value)) as Numeral;
}

export function ratioOf(number: Numeral): Ratio {
  const [whole = "", fraction = ""] = numberText(number).split(".");
  return round(timesTenTo(BigInt(whole + fraction), -fraction.length));
}

export function calculate(operator: "+" | "-" | "*" | "/" | "%", left: Numeral, right: Numeral): Numeral {
  const [[a, b], [c, d]] = [ratioOf(left), ratioOf(right)];
  if (operator === "+") return fromRatio([a * d + c * b, b * d]);
  if (operator === "-") return fromRatio([a * d - c * b, b * d]);
  if (operator === "*") return fromRatio([a * c, b * d]);
  if (c === 0n && operator === "%") return left;
  if (c === 0n) throw invalid("this divides by zero");
  const quotient = round(c < 0n ? [-a * d, -b * c] : [a * d, b * c]);
  if (operator === "/") return fromRatio(quotient);
  return calculate("-", left, fromRatio([(quotient[0] / quotient[1]) * c, d]));
}

export function compareNumbers(left: Numeral, right: Numeral): number {
  const [[a, b], [c, d]] = [ratioOf(left), ratioOf(right)];
  return Math.sign(Number(a * d - c * b));
}

/** The nearest whole number, and the even one of two that are as near. */
export function nearestWhole([upper, lower]: Ratio): bigint {
  if (upper < 0n) return -nearestWhole([-upper, lower]);
  const [whole, twice] = [upper / lower, 2n * (upper % lower)];
  return twice > lower || (twice === lower && whole % 2n === 1n) ? whole + 1n : whole;
}

/** The first `count` digits of a fraction that is not zero, and the power of ten of the last of them. */
export function significantDigits([upper, lower]: Ratio, count: number): [digits: bigint, power: number] {
  const size = upper < 0n ? -upper : upper;
  for (let power = String(size).length - String(lower).length - count; ; power++) {
    const [factor, divisor] = timesTenTo(1n, -power);
    const digits = nearestWhole([size * factor, lower * divisor]);
    if (String(digits).length <= count) return [upper < 0n ? -digits : digits, power];
  }
}

function timesTenTo(digits: bigint, power: number): Ratio {
  return power < 0 ? [digits, 10n ** BigInt(-power)] : [digits * 10n ** BigInt(power), 1n];
}

function plainText(digits: bigint, power: number): string {
  if (digits < 0n) return `-${plainText(-digits, power)}`;
  if (power >= 0) return String(timesTenTo(digits, power)[0]);
  const padded = String(digits).padStart(1 - power, "0");
  return `${padded.slice(0, power)}.${padded.slice(power)}`.replace(/\.?0*$/, "");
}

const LARGEST_EXACT = 1n << BigInt(PRECISION);

/** The nearest binary fraction that HCL can hold. */
function round(ratio: Ratio): Ratio {
  const [upper, lower] = ratio;
  const size = upper < 0n ? -upper : upper;
  if (size === 0n || (lower === 1n && size < LARGEST_EXACT)) return ratio;
  const scale = (bits: number): Ratio => (bits < 0 ? [1n, 1n << BigInt(-bits)] : [1n << BigInt(bits), 1n]);
  const guess = PRECISION - size.toString(2).length + lower.toString(2).length;
  let [factor, divisor] = scale(guess);
  if ((size * factor) / (lower * divisor) >= LARGEST_EXACT) [factor, divisor] = scale(guess - 1);
  return [nearestWhole([upper * factor, lower * divisor]) * divisor, factor];
}

function fromRatio(ratio: Ratio): Numeral {
  const held = round(ratio);
  const [upper, lower] = held;
  const whole = upper / lower;
  if (upper % lower === 0n && whole < LARGEST_EXACT && whole > -LARGEST_EXACT) return Numeral.of(whole);
  for (let count = SAFE_DIGITS; ; count++) {
    const [digits, power] = significantDigits(held, count);
    if (Math.abs(power + count) > LIMITS.digits) throw pastLimit("digits");
    const [a, b] = round(timesTenTo(digits, power));
    if (a * lower === upper * b) return new Numeral(plainText(digits, power));
  }
}
