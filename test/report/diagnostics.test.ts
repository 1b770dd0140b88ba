import { expect, test } from "vitest";
import { error, warning } from "../../src/core/diagnostics.ts";
import { formatDiagnostics } from "../../src/report/diagnostics.ts";
import { tempDir, writeFiles } from "../support/lab.ts";
import { fakeScreen } from "./fixtures.ts";

function excerpt(text: string, line: number, column: number, length: number, env = {}) {
  const { screen } = fakeScreen({ root: writeFiles(tempDir(), { "a.yaml": text }), env });
  const at = { file: "a.yaml", line, column, length };
  return formatDiagnostics([error("x", "m", { at })], screen)
    .split("\n")
    .slice(2, 4);
}

test("an error shows its code, place, source line, carets and hint", () => {
  const source = `${"\n".repeat(13)}      vpc_id: \${outputs.network.vpcid}\n`;
  const { screen } = fakeScreen({ root: writeFiles(tempDir(), { "live/stacks.yaml": source }) });
  const at = { file: "live/stacks.yaml", line: 14, column: 15, length: 24 };
  const found = error("unknown-output", 'dev/network has no output "vpcid"', { at, hint: 'did you mean "vpc_id"?' });
  expect(formatDiagnostics([found], screen)).toBe(`error[unknown-output]: dev/network has no output "vpcid"
  live/stacks.yaml:14:15
  14 |       vpc_id: \${outputs.network.vpcid}
     |               ^^^^^^^^^^^^^^^^^^^^^^^^
  hint: did you mean "vpc_id"?
`);
});

test("detail, related places and the stack follow, even when a file is gone", () => {
  const { screen } = fakeScreen({ root: writeFiles(tempDir(), { "b.yaml": "x: 2" }) });
  const found = warning("clash", "set twice\n\x1b[2Jmore", {
    at: { file: "gone.yaml", line: 1, column: 1 },
    related: [{ note: "also here", at: { file: "b.yaml", line: 1, column: 4 } }],
    stack: "dev/app",
  });
  expect(formatDiagnostics([found], screen)).toBe(`warning[clash]: set twice
  more
  gone.yaml:1:1
  b.yaml:1:4: also here
  1 | x: 2
    |    ^
  stack: dev/app
`);
});

test.each([
  ["a BOM and CRLF", "\ufeffa: bad\r\nb: 1\r\n", 4, 3, ["  1 | a: bad", "    |    ^^^"]],
  ["tabs", "a:\tbad", 4, 3, ["  1 | a:    bad", "    |       ^^^"]],
  ["wide characters", "名前: 値x", 5, 2, ["  1 | 名前: 値x", "    |       ^^^"]],
  ["a length past the line's end", "a: b\nc: d", 4, 50, ["  1 | a: b", "    |    ^"]],
])("carets line up with %s", (_, text, column, length, expected) => {
  expect(excerpt(text, 1, column, length)).toEqual(expected);
});

test("a very long line is cut around what is marked", () => {
  const [line, carets] = excerpt(`${"a".repeat(300_000)}BAD${"z".repeat(300_000)}`, 1, 300_001, 3, { COLUMNS: "80" });
  expect(line!.length).toBeLessThanOrEqual(80);
  expect(line).toMatch(/\| …a+BADz+…$/);
  expect(carets!.indexOf("^^^")).toBe(line!.indexOf("BAD"));
});

test.each([
  'a: ${secret("hunter2") + kept}',
  "a: ${secret('x)hunter2' + f(\"hunter2\")) + kept}",
  'a: ${secret("x\\"hunter2\\\\" + "hunter2") + kept}',
  'a: "${secret(\\"x\\\\\\")hunter2\\") + kept}"',
  "a: '${secret(''x)hunter2'') + kept}'",
  "a: '${secret('' hunter2'') + kept}'",
  'a: >\n  ${secret(\n  """one\n  hunter2""") + kept}',
  'kept: ${secret("hunter2',
  "kept: {passphrase: hunter2}",
])("the excerpt of %j shows no secret", (text) => {
  const lines = text.split("\n");
  const [line] = excerpt(text, lines.length, 1, 1);
  expect(line).not.toContain("hunter2");
  expect(line).toContain("kept");
  expect(line).toHaveLength(lines.at(-1)!.length + 6);
});

test("a stray quote in a comment doesn't expose the next secret", () => {
  const [line] = excerpt("# secret(it's)\na: ${secret('hunter2')}", 2, 1, 1);
  expect(line).toContain("'*******'");
});
