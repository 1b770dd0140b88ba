import { readFileSync } from "node:fs";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { CODES as codes, ENTRIES } from "../../src/core/catalogue.ts";
import { PAGES } from "./pages.ts";

const captures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found!);

/** Words in the docs that are spelt like a code, and are something else. */
const NOT_CODES =
  /^(ansible|kube|ssh|ubuntu|stackctl)-|^(api-key|aws-(fresh|warm|changed|apply)|(google|azure)-validate|force-unlock|init-from-module|local-exec|ls-files|run-all)$/;

/** The codes in messages, in the "code" column of tables, and in code spans that start or end as some code does. */
function codesNamedIn(page: string): string[] {
  const inTables = captures(page, /((?:^\|.*\n)+)/gm).flatMap((table) => {
    const [header, ...rows] = table.split("\n").map((row) => row.split(/(?<!\\)\|/));
    const column = header!.findIndex((cell) => cell.trim() === "code");
    return rows.flatMap((cells) => captures(cells[column] ?? "", /`([a-z][a-z-]*)`/g));
  });
  const resemblesCode = (word: string) =>
    codes.some(
      (code) => code.split("-")[0] === word.split("-")[0] || code.split("-").at(-1) === word.split("-").at(-1),
    );
  const inProse = captures(page, /`([a-z]+(?:-[a-z]+)+)`/g).filter(
    (word) => resemblesCode(word) && !NOT_CODES.test(word),
  );
  return [...captures(page, /(?:error|warning)\[([a-z-]+)\]/g), ...inTables, ...inProse];
}

test("each code is listed once, and its meaning and fix are sentences", () => {
  expect(codes.filter((code, index) => codes.indexOf(code) !== index)).toEqual([]);
  expect(ENTRIES.filter(({ meaning, fix }) => !meaning.endsWith(".") || !fix.endsWith("."))).toEqual([]);
});

test("each code in the catalogue is raised somewhere", () => {
  const raised = globSync("src/**/*.ts", { ignore: "src/core/catalogue.ts" }).flatMap((file) => {
    const source = readFileSync(file, "utf8");
    const formats = source.includes("DocumentFormat<") ? captures(source, /name: "([a-z-]+)"/g) : [];
    return [...captures(source, /(?<![=!]== |case |\[)"([a-z-]+)"/g), ...formats.map((name) => `bad-${name}`)];
  });
  expect(codes.filter((code) => !raised.includes(code))).toEqual([]);
});

test("a code is found in a message, a table and a sentence", () => {
  const page = "error[lokced]\n\n| what | code |\n|---|---|\n| `a` | `gaet` |\n\nIt is `state-lost`, not `run-all`.\n";
  expect(codesNamedIn(page)).toEqual(["lokced", "gaet", "state-lost"]);
});

test.each(PAGES)("the codes that $file names exist", ({ file }) => {
  expect(codesNamedIn(readFileSync(file, "utf8")).filter((code) => !codes.includes(code))).toEqual([]);
});
