import { expect, test } from "vitest";
import { parseFlags } from "../../../src/adapters/helm/arguments.ts";
import { mayBeOfStandIn, refusalsIn, valuesText, withOtherSecrets } from "../../../src/adapters/helm/values.ts";
import { markSecret, Numeral, Unknown } from "../../../src/core/values.ts";

test("a number that Helm would print otherwise goes as text, unless the chart's default is a number", () => {
  const files = new Map([["values.yaml", Buffer.from('ratio: 0.5\naccount: ""\nbytes: 1\nsurge: ""')]]);
  const [typed, large] = [new Numeral("1.10"), new Numeral("123456789012")];
  const inputs = { tag: typed, ratio: typed, account: large, bytes: large, surge: new Numeral("1"), line: "a\u0085b" };
  expect(valuesText(inputs, files)).toBe(
    '{"tag":"1.10","ratio":1.10,"account":"123456789012","bytes":123456789012,"surge":1,"line":"a\\u0085b"}',
  );
});

test("a made-up secret differs from the real one in every letter and digit, and keeps its form", () => {
  const inputs = { url: markSecret("pg://a1:Z9"), all: markSecret({ on: true, marks: "!" }), plain: "same" };
  expect(withOtherSecrets(inputs)).toEqual({ url: "aa://b2:A1", all: { on: false, marks: "a!a" }, plain: "same" });
});

test.each([
  [
    "- at '/image/pull~1policy': got number, want string\n- at '': additional properties 'a', 'b' not allowed\ndb:\n- at '/ports/0': missing property 'name'",
  ],
  [
    "- image.pull/policy: Invalid type.\n- (root): Additional property a is not allowed\n- (root): Additional property b is not allowed\ndb:\n- ports.0: name is required",
  ],
])("a schema's refusals are traced to their values", (lines) => {
  const message = `values don't meet the specifications of the schema(s) in the following chart(s):\nweb:\n${lines}`;
  expect(refusalsIn(message, "web").map(({ path }) => path)).toEqual([
    ["image", "pull/policy"],
    ["a"],
    ["b"],
    ["db", "ports", 0],
  ]);
});

test.each([
  ["web", true],
  ["web.ports.0", true],
  ["web.global.host", true],
  ["cache.url", true],
  ["web.size", false],
  ["web.global.region", false],
])("may a refusal of %s be for an unknown input? %s", (path, expected) => {
  const unknown = new Unknown();
  const inputs = { global: { host: unknown }, web: { ports: [unknown], cache: { url: unknown } } };
  expect(mayBeOfStandIn({ path: path.split("."), problem: "" }, inputs)).toBe(expected);
});

test.each(["--set=a=b", "--kube-context=prod", "--post-renderer=x", "--dry-run"])("%s is refused after --", (flag) => {
  expect(() => parseFlags([flag])).toThrow("a helm stack can't take these arguments");
});
