import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { GENERATED_PAGES } from "../../scripts/reference.ts";
import { normalise, splitAtDashes } from "../../src/commands/argv.ts";
import { Base } from "../../src/commands/base.ts";
import { COMMANDS } from "../../src/commands/main.ts";
import { PAGES } from "./pages.ts";

const commands: Record<string, any> = COMMANDS;
const codeSpans = (text: string) => Array.from(text.matchAll(/`([^`]+)`/g), ([, span]) => span!.replace(/\n */g, " "));

/** What is wrong with each use of stackctl in a line of shell. A word in capitals stands for anything. */
function mistakesIn(line: string): string[] {
  return Array.from(line.matchAll(/(?:^|\$ |\$\(|&& |; |npx )stackctl ([^|;&#>)]*)/g)).flatMap(([, use]) => {
    const [words] = splitAtDashes(
      normalise(
        use!
          .replace(/'[^']*'|"[^"]*"/g, "TEXT")
          .trim()
          .split(/\s+/),
      ),
    );
    const [first = "", second] = words;
    if (/^([A-Z…$]|help$|--help$|--version$)/.test(first)) return [];
    const isTopic = second === undefined && Object.keys(commands).some((id) => id.startsWith(`${first}:`));
    const command = commands[`${first}:${second}`] ?? commands[first];
    if (!command) return isTopic ? [] : [`stackctl ${use}: no such command`];
    const flags = Object.entries<any>({ help: { char: "h" }, ...Base.baseFlags, ...command.flags });
    const known = flags.flatMap(([name, { char, aliases = [] }]) => [
      `-${char}`,
      ...[name, ...aliases].map((one) => `--${one}`),
    ]);
    const unknown = words.filter((word) => word.startsWith("-") && !known.includes(word.replace(/\[?=.*/, "")));
    return unknown.map((flag) => `stackctl ${use}: no flag ${flag}`);
  });
}

test.each(Object.entries(GENERATED_PAGES))("%s is fresh: run `npm run reference` if it is not", (file, page) => {
  expect(readFileSync(file, "utf8")).toBe(page());
});

test("every command has a summary and examples", () => {
  expect(Object.keys(commands).filter((id) => !commands[id].summary || !commands[id].examples?.length)).toEqual([]);
});

test("a wrong command or flag is caught", () => {
  const uses = [
    "stackctl paln",
    "$ stackctl run-all plan --yes",
    "cd a && stackctl state moov a",
    "stackctl plan -- -x",
  ];
  expect(uses.map((use) => mistakesIn(use).length)).toEqual([1, 1, 1, 0]);
});

test.each(PAGES)("the commands and flags in $file exist", ({ blocks, prose }) => {
  const shell = blocks.filter(({ language }) => /^(sh|bash|shell|console)$/.test(language!));
  const lines = shell.flatMap(({ language, body }) =>
    body
      .replaceAll("\\\n", " ")
      .split("\n")
      .filter((line) => language !== "console" || line.startsWith("$ ")),
  );
  expect([...lines, ...codeSpans(prose)].flatMap(mistakesIn)).toEqual([]);
});

test("the commands and flags that hints and the starter project name exist", () => {
  const text = globSync(["src/**/*.ts", "assets/init/**"]).map((file) => readFileSync(file, "utf8"));
  // A quoted command has escaped backticks, or holds no ${…}. Anything else is a template that starts with the name.
  const quoted = text.join("\n").matchAll(/\\`(stackctl [^`\n]+)\\`|`(stackctl [^`$\\\n]+)`/g);
  const named = Array.from(quoted, ([, escaped, plain]) => (escaped ?? plain)!);
  expect(named.length).toBeGreaterThan(30);
  expect(named.flatMap(mistakesIn)).toEqual([]);
});

test.each(PAGES)("the relative links in $file lead somewhere", ({ file, prose }) => {
  const links = prose.replace(/`[^`]*`/g, "").matchAll(/(?:\]\(|(?:src|href)=")(?!\w+:)([^#)"\s]*)(?:#([^)"\s]+))?/g);
  const broken = Array.from(links).filter(([, path, anchor]) => {
    const target = path ? join(dirname(file), decodeURI(path)) : file;
    const page = PAGES.find((one) => one.file === target);
    if (!page || !anchor) return !existsSync(target);
    const headings = Array.from(page.prose.matchAll(/^#+ (.*)/gm), ([, title]) => title!.toLowerCase());
    return !headings.some((title) => title.replace(/[^\p{L}\d _-]/gu, "").replaceAll(" ", "-") === anchor);
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
