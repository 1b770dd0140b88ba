import { posix } from "node:path";
import { once } from "../../core/once.ts";
import { invalid } from "../errors.ts";
import { compareText, listOf } from "../kinds.ts";
import { define, type FunctionTable, ofText, ofTwoTexts } from "./define.ts";

const segmenter = once(() => new Intl.Segmenter("en"));

/** What a reader sees as characters, which is what HCL counts. */
export function characters(text: string): string[] {
  return /^[ -~\t\n]*$/.test(text) ? text.split("") : Array.from(segmenter().segment(text), ({ segment }) => segment);
}

/** Go changes the case of one character at a time, so `ß` stays as it is. */
function eachCharacter(text: string, change: (character: string) => string): string {
  if (/^[ -~]*$/.test(text)) return change(text);
  return Array.from(text, (character) => {
    const changed = [...change(character)];
    return changed.length === 1 || character === "İ" ? changed[0] : character;
  }).join("");
}

function upper(text: string): string {
  return eachCharacter(text, (character) => character.toUpperCase());
}

function trimBy(text: string, isCut: (character: string) => boolean): string {
  const all = [...text];
  const isKept = (character: string): boolean => !isCut(character);
  return all.slice(all.findIndex(isKept), all.findLastIndex(isKept) + 1).join("");
}

export const STRING_FUNCTIONS: FunctionTable = {
  basename: ofText((path) => posix.basename(path) || (path ? "/" : ".")),
  chomp: ofText((text) => {
    let end = text.length;
    while (text[end - 1] === "\n" || text[end - 1] === "\r") end--;
    return text.slice(0, end);
  }),
  dirname: ofText((path) => posix.join(path.slice(0, path.lastIndexOf("/") + 1), ".").replace(/(.)\/$/, "$1")),
  endswith: ofTwoTexts((text, end) => text.endsWith(end)),
  indent: define(["int", "string"], ([width, text]) => {
    if (width < 0) throw invalid("the number of spaces can't be negative");
    return text.replaceAll("\n", `\n${" ".repeat(width)}`);
  }),
  join: define(["string", "strings", "...strings"], ([separator, ...lists]) => lists.flat().join(separator)),
  lower: ofText((text) => eachCharacter(text, (character) => character.toLowerCase())),
  sort: define(["strings"], ([texts]) => listOf(texts.toSorted(compareText))),
  split: ofTwoTexts((separator, text) => listOf(separator === "" ? [...text] : text.split(separator))),
  startswith: ofTwoTexts((text, start) => text.startsWith(start)),
  strcontains: ofTwoTexts((text, part) => text.includes(part)),
  strrev: ofText((text) => characters(text).reverse().join("")),
  substr: define(["string", "int", "int"], ([text, offset, length]) => {
    // From the end, a length of 0 takes all the rest.
    const all = length < 0 || (length === 0 && offset < 0);
    return characters(text)
      .slice(offset)
      .slice(0, all ? undefined : length)
      .join("");
  }),
  title: ofText((text) => text.replace(/(?<=^|[^\w\P{ASCII}]|\p{White_Space})\p{L}/gu, upper)),
  trim: ofTwoTexts((text, cut) => trimBy(text, (character) => cut.includes(character))),
  trimprefix: ofTwoTexts((text, start) => (text.startsWith(start) ? text.slice(start.length) : text)),
  trimspace: ofText((text) => trimBy(text, (character) => /\p{White_Space}/u.test(character))),
  trimsuffix: ofTwoTexts((text, end) => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  upper: ofText(upper),
};
