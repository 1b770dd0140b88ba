import { expect, test } from "vitest";
import { fromPlain, stringifyJson } from "../../../src/core/json.ts";
import { Masker } from "../../../src/core/masker.ts";
import type { Action } from "../../../src/core/results.ts";
import { Secret, Unknown, type ValuePath } from "../../../src/core/values.ts";
import { compare as compareWith } from "../../../src/engine/records/approval/compare.ts";
import { SecretHasher } from "../../../src/engine/records/approval/secrets.ts";

const unknown = new Unknown();
const change = (action: Action, after?: unknown, address = "a.b") => ({
  address,
  action,
  after: after === undefined ? undefined : fromPlain(after),
});
type Changes = ReturnType<typeof change>[];

/** Whatever is named `set` is one. */
const isSet = async (_address: string, path: ValuePath) => path.at(-1) === "set";

async function compare(approved: Changes, changes: Changes, masker = new Masker()) {
  const approval = { salt: "salt", changes: await new SecretHasher("salt").hashSecrets(approved, masker) };
  return (await compareWith(approval, { changes, details: { isSet } }, masker)).differences;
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
  [
    "a partly unknown secret, once known",
    [change("create", { a: unknown, b: new Secret("x") })],
    [change("create", new Secret({ a: "1", b: "x" }))],
  ],
])("within: %s", async (_name, approved, actual) => {
  expect(await compare(approved, actual)).toEqual([]);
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
])("beyond: %#", async (approved, actual, line) => {
  expect(await compare(approved, actual)).toEqual([line]);
});

test("the order of a known list counts", async () => {
  expect(await compare([change("update", ["a", "b"])], [change("update", ["b", "a"])])).toHaveLength(2);
});

test("a secret that a provider copied without its mark is sealed too, and still compared", async () => {
  const masker = new Masker();
  masker.add(new Secret("hunter2"));
  const copied = [change("create", { url: "db://hunter2@host" })];
  expect(stringifyJson(fromPlain(await new SecretHasher().hashSecrets(copied, masker)))).not.toContain("hunter2");
  expect(await compare(copied, copied, masker)).toEqual([]);
  expect(await compare(copied, [change("create", { url: "db://hunter2@other" })], masker)).toHaveLength(1);
});

const rule = (port: number, from: unknown) => ({ port, from });

test.each<[string, unknown[], unknown[]]>([
  ["sorted anew", ["sg-5", unknown], ["sg-1", "sg-5"]],
  ["with members that merged", ["sg-5", unknown, unknown], ["sg-5"]],
  ["of objects", [rule(22, unknown), rule(80, "a"), rule(80, unknown)], [rule(80, "a"), rule(80, "b"), rule(22, "c")]],
  ["in which the first fit is the wrong one", [unknown, rule(22, unknown), "x"], ["x", rule(22, "a"), "other"]],
  ["of secrets", [new Secret("one"), new Secret("two"), unknown], [new Secret("two"), "id", new Secret("one")]],
])("a set %s is within, and a list like it is not", async (_name, approved, actual) => {
  const under = (key: string) =>
    compare([change("create", { a: [{ [key]: approved }] })], [change("create", { a: [{ [key]: actual }] })]);
  expect(await under("set")).toEqual([]);
  expect(await under("list")).not.toEqual([]);
});

test.each<[string, unknown[], unknown[]]>([
  ["lost a member", ["deny", "allow", unknown], ["allow", "x"]],
  ["gained a member", ["a", unknown], ["a", "b", "c"]],
  [
    "has two members for one that was approved",
    [rule(22, unknown), rule(80, unknown), rule(80, unknown)],
    [rule(22, "a"), rule(22, "b"), rule(80, "c")],
  ],
  [
    "has a list in another order inside",
    [{ list: ["deny", "allow", unknown] }, "x"],
    ["x", { list: ["allow", "deny", "id"] }],
  ],
])("a set that %s is beyond", async (_name, approved, actual) => {
  expect(await compare([change("create", { set: approved })], [change("create", { set: actual })])).not.toEqual([]);
});

test("the tool is asked about a set only where its answer decides", async () => {
  const masker = new Masker();
  const approval = {
    salt: "",
    changes: await new SecretHasher().hashSecrets([change("create", ["a", "b", unknown])], masker),
  };
  const details = { isSet: () => expect.fail("it was asked") };
  const lines = async (after: string[]) =>
    (await compareWith(approval, { changes: [change("create", after)], details }, masker)).differences;
  expect(await lines(["a", "b", "c"])).toEqual([]);
  expect(await lines(["a", "x", "c"])).toHaveLength(1);
});
