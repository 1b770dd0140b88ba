import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../src/core/diagnostics.ts";
import { markSecret, Unknown } from "../../src/core/values.ts";
import { compile } from "../../src/expr/compile.ts";
import { toValue } from "../../src/expr/datum.ts";
import { evaluate } from "../../src/expr/evaluate.ts";
import { escapeText, scan } from "../../src/expr/scan.ts";

const soup = (tokens: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...tokens), { maxLength }).map((parts) => parts.join(""));

test("an expression ends at its own brace, not at one in a string or a map", () => {
  expect(scan("a${ {'}': \"{\"} }$${b}$${c}${d}$ {")).toEqual([
    "a",
    { source: " {'}': \"{\"} " },
    "${b}${c}",
    { source: "d" },
    "$ {",
  ]);
});

test("escaped text is read back as it was", () => {
  const property = fc.property(soup(["$", "{", "}", "${", "a", "'", "$&"], 12), (text) => {
    expect(scan(escapeText(text)).join("")).toBe(text);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("any text is scanned, compiled and evaluated to a value or a diagnostic", async () => {
  const atom = fc.constantFrom(
    ..."1 -2 1.5 0 'a' '' null true vars vars.u vars.s vars.l vars.m x b'a' 1u duration('1s') timestamp(0) []".split(
      " ",
    ),
  );
  const forms = "A+B A-B A/B A%B A<B A==B A&&B A||B !A -A A[B] [A,B] {A:B} A?B:A has(A.k) A.k".split(" ").concat(
    "A in B",
    "size string int uint double bool bytes type keys values flatten tomap tojson toyaml fromjson base64 secret reveal duration timestamp dyn"
      .split(" ")
      .map((name) => `${name}(A)`),
    "join split replace substring indexOf contains at getHours".split(" ").map((name) => `A.${name}(B)`),
    "map filter all exists_one".split(" ").map((name) => `A.${name}(x,B)`),
    "merge(A,B)",
  );
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 2 },
      atom,
      fc
        .tuple(fc.constantFrom(...forms), tie("tree"), tie("tree"))
        .map(([form, a, b]) => form.replace(/\b[AB]\b/g, (slot) => `(${slot === "A" ? a : b})`)),
    ),
  }));
  const noise = soup(
    [
      "${",
      "}",
      "{",
      "$",
      "'",
      '"',
      '"""',
      "\\",
      "(",
      ")",
      "vars",
      ".",
      "-",
      "1",
      "?",
      "\n",
      "é",
      "//",
      "has(",
      ".map(",
    ],
    10,
  );
  const vars = { u: new Unknown(), s: markSecret("s"), l: ["a", markSecret(["b"])], m: { k: "v" } };
  const scope = { root: async () => vars, call: async () => null, explores: true, spend() {} };
  const property = fc.asyncProperty(fc.oneof(noise, tree, tree), async (source) => {
    try {
      for (const piece of scan(`\${${source}}`)) {
        if (typeof piece !== "string")
          expect(await toValue(await evaluate(compile(piece.source).term, scope))).toBeDefined();
      }
    } catch (thrown) {
      if (!(thrown instanceof Failure)) throw thrown;
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 1500 });
});
