import { Numeral } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { listOf } from "../kinds.ts";
import { calculate, compareNumbers, fromDouble, numberText, ratioOf } from "../numbers.ts";
import { asNumber } from "../types.ts";
import { define, type FunctionTable } from "./define.ts";

const ZERO = Numeral.of(0);
const LONGEST_RANGE = 1024;
const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/** The next whole number in a direction. */
function toward(direction: 1n | -1n, number: Numeral): Numeral {
  const [upper, lower] = ratioOf(number);
  return Numeral.of(upper / lower + ((upper % lower) * direction > 0n ? direction : 0n));
}

function range(first: Numeral, second: Numeral | undefined, given: Numeral | undefined): readonly Numeral[] {
  const [start, end] = second ? [first, second] : [ZERO, first];
  const step = given ?? Numeral.of(compareNumbers(end, start) < 0 ? -1 : 1);
  const direction = compareNumbers(step, ZERO) < 0 ? -1 : 1;
  if (compareNumbers(start, end) === direction) throw invalid("the step leads away from the end");
  const numbers: Numeral[] = [];
  for (let next = start; compareNumbers(end, next) === direction; next = calculate("+", next, step)) {
    if (numbers.push(next) > LONGEST_RANGE) throw invalid(`a range holds ${LONGEST_RANGE} numbers at most`);
  }
  return listOf(numbers);
}

function parseWhole(text: string, base: number): Numeral {
  if (base < 2 || base > DIGITS.length) throw invalid(`the base must be from 2 to ${DIGITS.length}`);
  const written = text.replace(/^[+-]/, "");
  const digits = Array.from(base <= 36 ? written.toLowerCase() : written, (digit) => DIGITS.indexOf(digit));
  if (digits.length === 0 || digits.some((digit) => digit < 0 || digit >= base)) {
    throw invalid(`"${text}" is not a whole number in base ${base}`);
  }
  const size = digits.reduce((sum, digit) => sum * BigInt(base) + BigInt(digit), 0n);
  return Numeral.of(text.startsWith("-") ? -size : size);
}

export const NUMBER_FUNCTIONS: FunctionTable = {
  abs: define(["number"], ([number]) => new Numeral(numberText(number).replace("-", ""))),
  ceil: define(["number"], ([number]) => toward(1n, number)),
  floor: define(["number"], ([number]) => toward(-1n, number)),
  log: define(["number", "number"], ([a, base]) => fromDouble(Math.log(Number(a.json)) / Math.log(Number(base.json)))),
  max: define(["number", "...number"], (numbers) => numbers.reduce((a, b) => (compareNumbers(a, b) < 0 ? b : a))),
  min: define(["number", "...number"], (numbers) => numbers.reduce((a, b) => (compareNumbers(a, b) > 0 ? b : a))),
  parseint: define(["any", "int"], ([text, base]) => {
    if (typeof text !== "string") throw invalid("the first argument must be a string");
    return parseWhole(text, base);
  }),
  pow: define(["number", "number"], ([base, power]) => fromDouble(Number(base.json) ** Number(power.json))),
  range: define(["number", "number?", "number?"], (args) => range(args[0], args[1], args[2])),
  signum: define(["int"], ([number]) => Numeral.of(Math.sign(number))),
  sum: define(["list"], ([items]) => {
    if (items.length === 0) throw invalid("the list is empty");
    return items.map(asNumber).reduce((a, b) => calculate("+", a, b));
  }),
};
