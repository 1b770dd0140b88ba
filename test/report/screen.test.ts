import { stripVTControlCharacters } from "node:util";
import stringWidth from "string-width";
import { expect, test } from "vitest";
import { colorsFor } from "../../src/report/screen.ts";
import { formatTable } from "../../src/report/table.ts";
import { fakeScreen } from "./fixtures.ts";

test.each([
  [true, {}, true],
  [false, {}, false],
  [true, { NO_COLOR: "1" }, false],
  [true, { NO_COLOR: "" }, true],
  [true, { TERM: "dumb" }, false],
  [true, { FORCE_COLOR: "0" }, false],
  [false, { FORCE_COLOR: "1" }, true],
])("colour when a terminal is %s with %j: %s", (tty, env, expected) => {
  const { screen } = fakeScreen({ tty, env });
  expect(colorsFor(screen, screen.stdout).isColorSupported).toBe(expected);
});

test("a table aligns by display width, keeps colours and drops other sequences", () => {
  const rows = [
    ["\x1b[31mred\x1b[39m", "1"],
    ["名前名前\x1b[2J", "2"],
  ];
  expect(formatTable(["A", "B"], rows, fakeScreen().screen)).toBe(
    "A         B\n\x1b[31mred\x1b[39m       1\n名前名前  2\n",
  );
});

test("a table wraps to a narrow terminal, and not in a wide one or a pipe", () => {
  const rows = [["prod/eu-west-1/orders-db", "word ".repeat(30).trim()]];
  const lines = (options) => formatTable(["STACK", "WHY"], rows, fakeScreen(options).screen).trimEnd().split("\n");
  const narrow = lines({ tty: true, columns: 80 });
  expect(Math.max(...narrow.map((line) => stringWidth(line)))).toBeLessThanOrEqual(80);
  expect(narrow.join(" ").match(/word/g)).toHaveLength(30);
  expect(lines({ tty: true, columns: 200 })).toHaveLength(2);
  expect(lines({})).toHaveLength(2);
});

test("columns with no room go below their row, and no word is cut", () => {
  const image = "registry.example.com/shop/storefront:1.29.0";
  const { screen } = fakeScreen({ tty: true, columns: 80 });
  const text = formatTable(["VALUE", "OLD", "NEW", "COMMIT"], [["image", image, image, ""]], screen);
  expect(stripVTControlCharacters(text)).toBe(`VALUE  OLD\nimage  ${image}\n  NEW     ${image}\n`);
});
