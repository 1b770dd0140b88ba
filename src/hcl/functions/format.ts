import { isList, Numeral, type Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { listOf } from "../kinds.ts";
import { LIMITS, pastLimit } from "../limits.ts";
import { nearestWhole, numberText, ratioOf, significantDigits } from "../numbers.ts";
import { asBool, asNumber, asString, asWhole } from "../types.ts";
import { define, type FunctionTable } from "./define.ts";
import { encodeJson } from "./json.ts";
import { characters } from "./strings.ts";

interface Verb {
  readonly flags: string;
  readonly width: number;
  readonly precision: number | undefined;
  readonly letter: string;
}

const VERB = /%(?:%|([0#\-+ ]*)(\d*)(\.\d*)?(?:\[([1-9]\d*)\])?([A-Za-z]))?/g;
const BASES: Readonly<Record<string, readonly [base: number, prefix: string]>> = {
  b: [2, "0b"],
  o: [8, "0"],
  d: [10, ""],
  x: [16, "0x"],
  X: [16, "0X"],
};

function format(pattern: string, args: readonly Value[]): string {
  let next = 0;
  let used = 0;
  const fill = (written: string, flags = "", width = "", precision?: string, index?: string, letter = ""): string => {
    if (written === "%%") return "%";
    if (letter === "") throw invalid('a "%" must start a verb such as %s', { hint: 'write "%%" for a percent sign' });
    if (index !== undefined) next = Number(index) - 1;
    const arg = args[next++];
    if (arg === undefined) throw invalid(`there is no argument for ${written}`);
    used = Math.max(used, next);
    const digits = precision === undefined ? undefined : Number(precision.slice(1));
    if ((digits ?? 0) > LIMITS.digits) throw pastLimit("digits");
    return formatOne({ flags, width: Number(width), precision: digits, letter }, arg);
  };
  const text = pattern.replace(VERB, fill);
  if (used < args.length) throw invalid(`the pattern uses ${used} of the ${args.length} arguments`);
  return text;
}

function formatOne(verb: Verb, arg: Value): string {
  const { letter, flags, precision } = verb;
  if (letter === "t") return String(asBool(arg));
  if ("bodxX".includes(letter)) return formatWhole(verb, asWhole(arg));
  if ("eEfgG".includes(letter)) return formatFraction(verb, asNumber(arg));
  if (letter === "v") {
    if (flags.includes("#")) return pad(verb, encodeJson(arg));
    return pad(verb, typeof arg === "string" ? arg : arg instanceof Numeral ? general(arg) : encodeJson(arg));
  }
  if (letter !== "s" && letter !== "q") throw invalid(`there is no verb %${letter}`);
  const text = precision ? characters(asString(arg)).slice(0, precision).join("") : asString(arg);
  return pad(verb, letter === "q" ? encodeJson(text) : text);
}

function pad({ flags, width }: Verb, text: string): string {
  if (width === 0) return text;
  const padding = (flags.includes("0") ? "0" : " ").repeat(Math.max(0, width - characters(text).length));
  return flags.includes("-") ? text + padding : padding + text;
}

function signOf({ flags }: Verb, negative: boolean): string {
  return negative ? "-" : flags.includes("+") ? "+" : flags.includes(" ") ? " " : "";
}

function formatWhole(verb: Verb, whole: bigint): string {
  const { flags, width, precision, letter } = verb;
  if (precision === 0 && whole === 0n) return "";
  const [base, prefix] = BASES[letter] ?? [10, ""];
  const lead = signOf(verb, whole < 0n) + (flags.includes("#") ? prefix : "");
  const digits = (whole < 0n ? -whole : whole).toString(base).padStart(precision ?? 0, "0");
  const text = letter === "X" ? digits.toUpperCase() : digits;
  if (flags.includes("-")) return (lead + text).padEnd(width);
  const zeros = flags.includes("0") && precision === undefined;
  return zeros ? lead + text.padStart(width - lead.length, "0") : (lead + text).padStart(width);
}

function formatFraction(verb: Verb, number: Numeral): string {
  const { flags, width, precision, letter } = verb;
  const written = numberText(number);
  const size = new Numeral(written.replace("-", ""));
  const form = letter.toLowerCase();
  const digits =
    form === "f"
      ? fixed(size, precision ?? 6)
      : form === "e"
        ? scientific(size, precision ?? 6)
        : general(size, precision);
  const [sign, text] = [signOf(verb, written.startsWith("-")), form === letter ? digits : digits.toUpperCase()];
  if (flags.includes("0")) return sign + text.padStart(width - sign.length, "0");
  return flags.includes("-") ? (sign + text).padEnd(width) : (sign + text).padStart(width);
}

function fixed(size: Numeral, places: number): string {
  const [upper, lower] = ratioOf(size);
  const digits = String(nearestWhole([upper * 10n ** BigInt(places), lower])).padStart(places + 1, "0");
  return places === 0 ? digits : `${digits.slice(0, -places)}.${digits.slice(-places)}`;
}

function scientific(size: Numeral, places: number): string {
  const [digits, power] = size.json === "0" ? [0n, -places] : significantDigits(ratioOf(size), places + 1);
  const text = String(digits).padEnd(places + 1, "0");
  const exponent = power + places;
  const suffix = `e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
  return `${text[0]}${places > 0 ? "." : ""}${text.slice(1)}${suffix}`;
}

/** Go's `%g`: an exponent only for a number that is very large or very small. */
function general(number: Numeral, precision?: number): string {
  const written = numberText(number);
  if (written.startsWith("-")) return `-${general(new Numeral(written.slice(1)), precision)}`;
  const count = Math.max(1, precision ?? written.replace(".", "").replace(/^0+|0+$/g, "").length);
  const short = scientific(new Numeral(written), count - 1).replace(/(\.\d*[1-9])0+e|\.0+e/, "$1e");
  const exponent = Number(short.slice(short.indexOf("e") + 1));
  return exponent < -4 || exponent >= (precision === undefined ? 6 : count) ? short : numberText(new Numeral(short));
}

export const FORMAT_FUNCTIONS: FunctionTable = {
  format: define(["string", "...any"], ([pattern, ...args]) => format(pattern, args)),
  formatlist: define(["string", "...any"], ([pattern, ...args]) => {
    const [length = 1, other] = new Set(args.filter(isList).map((list) => list.length));
    if (other !== undefined) throw invalid("the lists must all be of one length");
    const row = (index: number): Value[] => args.map((arg) => (isList(arg) ? (arg[index] as Value) : arg));
    return listOf(Array.from({ length }, (_, index) => format(pattern, row(index))));
  }),
};
