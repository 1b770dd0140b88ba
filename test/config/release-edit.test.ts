import fc from "fast-check";
import { expect, test } from "vitest";
import { setRelease } from "../../src/config/release-edit.ts";
import { fromPlain } from "../../src/core/json.ts";
import { Numeral } from "../../src/core/values.ts";
import { load } from "./project.ts";

test.each([
  ["release:\n  a:   old   # why\n  b: 1\n", "release:\n  a:   x:2   # why\n  b: 1\n"],
  ["release:\n  a: 'old'", "release:\n  a: 'x:2'"],
  ['release: {b: 1, "a": "old"}', 'release: {b: 1, "a": "x:2"}'],
  ["release:\n  a: 'x:2'\n", "release:\n  a: 'x:2'\n"],
  [
    "\ufeffrelease:\r\n    b: 1 # b\r\n\r\n# next\r\nvars: {}\r\n",
    "\ufeffrelease:\r\n    b: 1 # b\r\n    a: x:2\r\n\r\n# next\r\nvars: {}\r\n",
  ],
  ["release:\n  b:\n    - 1\n  # end\nvars:\n", "release:\n  b:\n    - 1\n  a: x:2\n  # end\nvars:\n"],
  ["release:\n  b: |\n    t\n\nvars:\n", "release:\n  b: |\n    t\n  a: x:2\n\nvars:\n"],
  ["release:\n  b:\nvars:\n", "release:\n  b:\n  a: x:2\nvars:\n"],
  ["release:\n  a: # soon\n", "release:\n  a: x:2 # soon\n"],
  ["release:\n  a: >\n    old\n  b: 1\n", "release:\n  a: x:2\n  b: 1\n"],
  ["release:\n  a: !!str 1\n", "release:\n  a: x:2\n"],
  ["release: { b: 1, } # c", "release: { b: 1, a: x:2, } # c"],
  ["release: {}\n", "release: {a: x:2}\n"],
  ["release: ~\n", "release: {a: x:2}\n"],
  ["release: # none yet\nvars: {}", "release: # none yet\n  a: x:2\nvars: {}"],
  ["vars:\n  v: 1", "vars:\n  v: 1\nrelease:\n  a: x:2"],
  ["---\nvars: {}\n...\n", "---\nvars: {}\nrelease:\n  a: x:2\n...\n"],
  ['{"vars": {}}', '{"vars": {}, release: {a: x:2}}'],
  ["", "release:\n  a: x:2\n"],
  ["# only a comment", "# only a comment\nrelease:\n  a: x:2"],
  ["vars: {v: &v 1}\nrelease:\n  a: *v\n", "vars: {v: &v 1}\nrelease:\n  a: x:2\n"],
  ["vars: &v {a: 1}\nrelease:\n  <<: *v\n", "vars: &v {a: 1}\nrelease:\n  <<: *v\n  a: x:2\n"],
])("changes no other byte of %j", (before, after) => {
  expect(setRelease(before, { a: "x:2" })).toBe(after);
});

test("numbers keep their text, text stays text, and a nested map keeps its comments", () => {
  const values = { n: new Numeral("1.10"), s: "1.10", no: "no", e: "${x}", m: { k: "new", j: "1a" } };
  expect(setRelease("release:\n  m:\n    k: old # pinned\n", values)).toBe(
    'release:\n  m:\n    k: new # pinned\n    j: 1a\n  "n": 1.10\n  s: "1.10"\n  "no": "no"\n  e: "$${x}"\n',
  );
});

test.each([
  "release:\n  a: &a 1\nvars: {v: *a}\n",
  "release: &r {a: 1}\nvars: *r\n",
  "vars: &v {a: 1}\nrelease: *v\n",
  "release: {a: &a 1, b: *a}",
])("refuses where an alias would change too: %j", (text) =>
  expect(() => setRelease(text, { a: "2" })).toThrow(/without changing something else/),
);

test("any values are read back as they were written", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1 :#'\"\n\t${}[],-é\u0085\u2028\\<~"), maxLength: 5 });
  const value = fc.oneof(
    text,
    fc.integer(),
    fc.constantFrom(null, true, "null", "<<"),
    fc.array(text),
    fc.dictionary(text, text, { maxKeys: 2 }),
  );
  const releases = fc
    .sample(fc.dictionary(fc.oneof(fc.constantFrom("a", "__proto__"), text), value, { maxKeys: 4 }), {
      seed: 7,
      numRuns: 90,
    })
    .map(fromPlain);
  const starts = ["", "release: {a: 'x'}", "release:\r\n  a:\r\n    - 1\r\n"];
  const files = releases.map((release: any, index) => [
    `live/e${index}/env.yaml`,
    setRelease(starts[index % 3]!, release),
  ]);
  const { project } = await load(Object.fromEntries(files));
  for (const [index, release] of releases.entries()) {
    const read = await project.environments.get(`e${index}`)!.release();
    for (const [key, item] of Object.entries(release as any)) expect(read[key]).toEqual(item);
  }
});
