import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../src/core/diagnostics.ts";
import { toPlain } from "../../src/core/json.ts";
import { type Body, evaluate, parseBody, parseExpression, parseJsonBody, referencesOf } from "../../src/hcl/index.ts";

const NATIVE = `# A comment
a = "\${x}!" // another
outer "one" two {
  b = { c = [1, null] }
  inner { d = true }
  inner {}
}
é-1 = /* here
too */ 2`;

const outline = ({ attributes, blocks }: Body) => ({
  ...Object.fromEntries(
    [...attributes].map(([name, { expression }]) => [
      name,
      toPlain(evaluate(expression, { variable: () => "X" }) as any),
    ]),
  ),
  blocks: blocks.map((block) => [block.type, ...block.labels, outline(block)]),
});

const thrownBy = (work) => {
  try {
    work();
  } catch (thrown: any) {
    return thrown.diagnostics[0];
  }
};

test("the native syntax, with a BOM and CRLF too, and the JSON syntax give the same body", () => {
  const inner = [
    ["inner", { d: true, blocks: [] }],
    ["inner", { blocks: [] }],
  ];
  const expected = { a: "X!", "é-1": 2, blocks: [["outer", "one", "two", { b: { c: [1, null] }, blocks: inner }]] };
  const json = {
    "//": "",
    a: "${x}!",
    outer: { one: [{ two: { b: { c: [1, null] }, inner: [{ d: true }, {}] } }] },
    "é-1": 2,
  };
  const schema = { outer: { labels: 2, blocks: { inner: { labels: 0 } } } };
  expect(outline(parseBody(NATIVE, "a.hcl"))).toEqual(expected);
  expect(outline(parseBody(`\uFEFF${NATIVE.replaceAll("\n", "\r\n")}`, "a.hcl"))).toEqual(expected);
  expect(outline(parseJsonBody(JSON.stringify(json), "a.json", schema))).toEqual(expected);
});

test("a node knows its place and its text", () => {
  const { at, start, end } = parseBody(NATIVE, "a.hcl").blocks[0]!.attributes.get("b")!.expression;
  expect([at, NATIVE.slice(start, end)]).toEqual([
    { file: "a.hcl", line: 4, column: 7, length: 17 },
    "{ c = [1, null] }",
  ]);
});

test.each([
  ["a = 1\na = 2", 2, "already set on line 1"],
  ["a = 1 b = 2", 1, "a new line"],
  ["a = 1 +\n2", 1, "an expression"],
  ["\nb {\n a = 1\n", 2, "never closed"],
  ["b { a = 1\n}", 1, "one line"],
  ['\na = "b\nc"', 2, "not closed"],
  ['a = "\\d"', 1, "no such escape"],
  ['a = "${b"', 1, '"}"'],
  ["a = <<E\nb\n%{ if c }\nE\n", 3, 'no "endif"'],
  ['a = "%{ endfor }"', 1, "no directive"],
  ["\na = <<E\nb\n", 2, "no line closes"],
  ["a = [\n1\n2]", 3, '"," or "]"'],
  ["a = { b = 1 c = 2 }", 1, "a new line"],
  ['b "${c}" {}', 1, "plain text"],
  ["/* a", 1, "never closed"],
  ["a = 'b'", 1, "an expression"],
])("%j is refused with its line", (text, line, cause) => {
  const problem = thrownBy(() => parseBody(text, "a.hcl"));
  expect(problem).toMatchObject({ code: "hcl-syntax", message: expect.stringContaining(cause), at: { line } });
});

test("an error in the JSON syntax has its line, also inside a string", () => {
  for (const text of ['{\n"a": 1,}', '{\n"a": "${"}', '{"a": 1,\n"a": 2}', '{\n"b": 1}']) {
    expect(
      thrownBy(() => parseJsonBody(text, "a.json", { b: { labels: 1 } })),
      text,
    ).toMatchObject({ at: { line: 2 } });
  }
});

test.each(["(", "[", "-", "1 + ", "a[*]", "a.", "b ? c : ", '"${', "f(", "{ a = "])(
  "%j without end is refused",
  (piece) => {
    const text = piece === "a[*]" ? `a${"[*]".repeat(50_000)}` : piece.repeat(50_000);
    expect(thrownBy(() => parseExpression(text, "a.hcl"))).toMatchObject({ code: "limit-exceeded" });
  },
);

test("any damage to a file gives a body or an error with a position", () => {
  const text = `${NATIVE}\nt = <<-E\n  %{ for k, v in a[*].b ~} \${v ? 1 : -2.5} %{ endfor }\n  E\n`;
  const at = fc.nat(text.length);
  const property = fc.property(at, fc.nat(4), fc.constantFrom("", ...'"\\{}[]$%~\n\r<.'), (start, cut, put) => {
    try {
      parseBody(text.slice(0, start) + put + text.slice(start + cut), "a.hcl");
    } catch (thrown) {
      expect(thrown instanceof Failure && thrown.diagnostics[0]?.at?.line).toBeGreaterThan(0);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("references leave out the variables of loops", () => {
  const found = referencesOf(
    parseExpression('[for k, x in x.all : "${k}${x.a}${local.m["b"][key].c}${list[*].id}"]', "a"),
  );
  expect(found.map(({ steps }) => steps.join("."))).toEqual(["x.all", "local.m.b", "key", "list"]);
});
