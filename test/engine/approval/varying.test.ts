import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { fromPlain } from "../../../src/core/json.ts";
import { Masker } from "../../../src/core/masker.ts";
import type { Change } from "../../../src/core/results.ts";
import { Secret, type ValuePath } from "../../../src/core/values.ts";
import { compare } from "../../../src/engine/records/approval/compare.ts";
import { SecretHasher } from "../../../src/engine/records/approval/secrets.ts";

const details = {
  isSet: async (_address: string, path: ValuePath) => path.at(-1) === "set",
  inputsBehind: async () => ["password"],
};
const changes = (after: unknown): Change[] => [{ address: "a.b", action: "update", after: fromPlain(after) }];

/** A value as it was approved, and as two plans a second apart have it. */
async function judge([approved, earlier, later]: unknown[], doubtful: string[] = []) {
  const masker = new Masker();
  const approval = { salt: "salt", changes: await new SecretHasher("salt").hashSecrets(changes(approved), masker) };
  return compare(approval, { changes: changes(later), details }, masker, { earlier: changes(earlier), doubtful });
}
const passes = async (values: unknown[], doubtful?: string[]) =>
  (await judge(values, doubtful)).differences.length === 0;

const TIMES = [
  ["2026-12-31T23:59:58Z", "2027-01-04T09:10:11Z", "2027-01-04T09:10:13Z"],
  ["20261231235958", "20270104091011", "20270104091013"],
  ["Thu, 31 Dec 2026 23:59:58 UTC", "Mon, 4 Jan 2027 09:10:11 UTC", "Mon, 4 Jan 2027 09:10:13 UTC"],
  ["12/31/2026 11:59:58 PM", "01/04/2027 9:10:11 AM", "01/04/2027 9:10:13 AM"],
  ["23-59-58_31.12.2026", "09-10-11_04.01.2027", "09-10-13_04.01.2027"],
  ["1798761598123456000", "1799053811000001000", "1799053813900001000"],
  ["9f86d081884c", "60303ae22b99", "fd61a03af4f7"],
];

test.each(TIMES)("%s may vary, alone or in a text whose other parts stay", async (...times) => {
  const around = (approved: string, now: string) =>
    times.map((at, index) => (index ? now : approved).replaceAll("@", at));
  expect(await passes(times)).toBe(true);
  expect(await passes(around('{"at":"@","ami":"a-1","to":"@"}', '{"at":"@","ami":"a-1","to":"@"}'))).toBe(true);
  expect(await passes(around('{"at":"@","ami":"a-1","to":"@"}', '{"at":"@","ami":"a-2","to":"@"}'))).toBe(false);
  expect(await passes(around("small-@", "large-@"))).toBe(false);
  expect(await passes(around("small-x-@", "small-@"))).toBe(false);
});

test("a version before a timestamp is no part of it", async () => {
  expect(await passes(TIMES[0]!.map((at, index) => `1.2.${index ? 4 : 3}-${at}`))).toBe(false);
});

test("random tokens may vary, but not the text around them", async () => {
  const bytes = Array.from({ length: 300 }, (_, seed) => createHash("sha256").update(`${seed}`).digest());
  const uuid = (one: Buffer) => one.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  for (const write of [uuid, (one: Buffer) => one.toString("base64")]) {
    for (let at = 0; at < bytes.length; at += 3) {
      const tokens = bytes.slice(at, at + 3).map(write);
      expect(await passes(tokens.map((token) => `key ${token} for dev`)), tokens.join(" ")).toBe(true);
      expect(await passes(tokens.map((token, index) => `key ${token} for ${index ? "prod" : "dev"}`))).toBe(false);
    }
  }
});

test("only the values that vary are excused, and they are named", async () => {
  const verdict = await judge([1, 2, 3].map((at) => ({ tags: { at }, size: at === 1 ? "small" : "large" })));
  expect(verdict.differences).toEqual(['a.b: size was approved as "small", and is now "large"']);
  expect(verdict.varied).toEqual([{ address: "a.b", path: ["tags", "at"] }]);
  expect(await passes([null, "1", "2"])).toBe(false);
});

test("a member of a set that a varying one pushes aside has not varied", async () => {
  const sets = (approved: string) => [
    { set: [approved, "1001"] },
    { set: ["1002", "2000"] },
    { set: ["2000", "2003"] },
  ];
  expect(await passes(sets("2000"))).toBe(true);
  expect(await passes(sets("3000"))).toBe(false);
});

test("a secret may vary, unless a secret input behind it may have changed", async () => {
  const tokens = ["one", "two", "three"].map((token) => ({ token: new Secret(token) }));
  expect(await passes(tokens)).toBe(true);
  expect(await passes(tokens, ["api_key"])).toBe(true);
  expect(await passes(tokens, ["api_key", "password"])).toBe(false);
  expect(await passes([tokens[0], tokens[1], tokens[1]])).toBe(false);
});
