import { expect, test } from "vitest";
import { fromPlain, stringifyJson } from "../../src/core/json.ts";
import { Masker } from "../../src/core/masker.ts";
import type { Action } from "../../src/core/results.ts";
import { Secret, Unknown } from "../../src/core/values.ts";
import { beyond, sealChanges } from "../../src/engine/within.ts";

const unknown = new Unknown();
const change = (action: Action, after?: unknown, address = "a.b") => ({
  address,
  action,
  after: after === undefined ? undefined : fromPlain(after),
});
type Changes = ReturnType<typeof change>[];

function compare(approved: Changes, actual: Changes, masker = new Masker()) {
  return beyond({ salt: "salt", changes: sealChanges(approved, "salt", masker) }, actual, masker);
}

test.each<[string, Changes, Changes]>([
  ["the same change", [change("update", { n: 1, s: ["x"] })], [change("update", { s: ["x"], n: 1 })]],
  ["doing less", [change("delete"), change("create", {}, "c.d")], [change("delete")]],
  ["anything for an unknown", [change("create", { id: unknown, n: unknown })], [change("create", { id: { a: [1] } })]],
  ["an update for a replace", [change("replace", { id: unknown })], [change("update", { id: "1" })]],
  [
    "the same secret",
    [change("update", { p: new Secret("hunter2") })],
    [change("update", { p: new Secret("hunter2") })],
  ],
  ["a set that was sorted anew", [change("create", ["sg-5", unknown])], [change("create", ["sg-1", "sg-5"])]],
  [
    "a partly unknown secret, once known",
    [change("create", { a: unknown, b: new Secret("x") })],
    [change("create", new Secret({ a: "1", b: "x" }))],
  ],
])("within: %s", (_name, approved, actual) => {
  expect(compare(approved, actual)).toEqual([]);
});

test.each<[Changes, Changes, string]>([
  [[], [change("create")], "a.b: create, which was not approved"],
  [[change("update")], [change("replace")], "a.b: replace, where update was approved"],
  [[change("replace")], [change("delete")], "a.b: delete, where replace was approved"],
  [
    [change("update", { tags: { x: "1" } })],
    [change("update", { tags: { x: "2" } })],
    'a.b: tags.x was approved as "1", and is now "2"',
  ],
  [[change("update", {})], [change("update", { x: true })], "a.b: x was approved as absent, and is now true"],
  [
    [change("update", { x: "1" })],
    [change("update", { x: unknown })],
    'a.b: x was approved as "1", and is now "(known after apply)"',
  ],
  [
    [change("update", [9007199254740993n])],
    [change("update", [9007199254740992n])],
    "a.b: [0] was approved as 9007199254740993, and is now 9007199254740992",
  ],
  [
    [change("update", { l: ["a", unknown] })],
    [change("update", { l: ["a", "b", "c"] })],
    'a.b: l was approved as ["a","(known after apply)"], and is now ["a","b","c"]',
  ],
  [
    [change("update", { p: new Secret("old1") })],
    [change("update", { p: new Secret("new1") })],
    "a.b: p is not the secret value that was approved",
  ],
  [
    [change("update", { p: "plain" })],
    [change("update", { p: new Secret("new1") })],
    "a.b: p is not the secret value that was approved",
  ],
])("beyond: %#", (approved, actual, line) => {
  expect(compare(approved, actual)).toEqual([line]);
});

test("the order of a known list counts", () => {
  expect(compare([change("update", ["a", "b"])], [change("update", ["b", "a"])])).toHaveLength(2);
});

test("a secret that a provider copied without its mark is sealed too, and still compared", () => {
  const masker = new Masker();
  masker.add(new Secret("hunter2"));
  const copied = [change("create", { url: "db://hunter2@host" })];
  expect(stringifyJson(fromPlain(sealChanges(copied, "salt", masker)))).not.toContain("hunter2");
  expect(compare(copied, copied, masker)).toEqual([]);
  expect(compare(copied, [change("create", { url: "db://hunter2@other" })], masker)).toHaveLength(1);
});
