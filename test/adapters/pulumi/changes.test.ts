import { expect, test } from "vitest";
import { previewReader, resourceChanges } from "../../../src/adapters/pulumi/changes.ts";
import { Unknown } from "../../../src/core/values.ts";
import { actions } from "./support.ts";

const type = "aws:s3:Bucket";
const urn = (name) => `urn:pulumi:dev::app::${type}::${name}`;
const step = (op, old, next, name = "logs") => ({
  op,
  type,
  urn: urn(name),
  old: old && { urn: urn(name), id: "1", ...old },
  new: next && { urn: urn(name), ...next },
});

test.each([
  [[step("same", {}, {}), step("read", null, {}), step("refresh", {}, {}), step("discard", {}, null)], []],
  [[step("same", { urn: urn("old") }, {})], [`move ${type}::logs`]],
  [[step("same", {}, { protect: true })], [`update ${type}::logs`]],
  [[step("delete", { retainOnDelete: true }, null)], [`forget ${type}::logs`]],
  [[step("import", null, {})], [`import ${type}::logs`]],
  [
    [step("delete-replaced", {}, null), step("replace", {}, {}), step("create-replacement", {}, {})],
    [`replace ${type}::logs`],
  ],
  [
    [step("update", {}, {}), step("delete-replaced", { delete: true }, null)],
    [`update ${type}::logs`, `delete ${type}::logs (replaced 1)`],
  ],
])("steps become changes: %#", (steps, expected) => {
  expect(actions({ changes: resourceChanges(steps, () => null) })).toEqual(expected);
});

test("a name that a provider drew is unknown wherever it appears, unless the resource already has it", () => {
  const read = previewReader(
    [
      step("create", null, { inputs: { metadata: { name: "logs-0a1b2c3d" } } }),
      step("create", null, { inputs: { name: "Jobs-9f8e7d6.fifo" } }, "Jobs"),
      step("update", {}, { inputs: { name: "site-1234abc" } }, "site"),
    ],
    () => false,
  );
  expect(
    read({ arn: "arn:aws:s3:::logs-0a1b2c3d/*", queue: "Jobs-9f8e7d6.fifo", location: "site-1234abc" }),
  ).toStrictEqual({
    arn: new Unknown(),
    queue: new Unknown(),
    location: "site-1234abc",
  });
});
