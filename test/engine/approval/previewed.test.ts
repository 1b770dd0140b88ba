import { expect, test } from "vitest";
import { Masker } from "../../../src/core/masker.ts";
import type { Action } from "../../../src/core/results.ts";
import { asPreviewed } from "../../../src/engine/records/approval/previewed.ts";

const PLANNED = "2030-01-01T12:00:00Z";
const [BEFORE, AFTER] = ["2030-01-01T11:00:00Z", "2030-01-01T12:10:00Z"];

test.each<[string, string, true | undefined, Action, string, string]>([
  ["an object that came with its cluster is a create", "a/ns/b", true, "import", AFTER, "create a/ns/b"],
  ["one that was there all along is not", "a/ns/b", true, "import", BEFORE, "import a/ns/b"],
  ["nor is one of no known age", "a/ns/b", true, "import", "", "import a/ns/b"],
  ["nor one that the plan did not expect", "a/ns/b", undefined, "import", AFTER, "import a/ns/b"],
  ["nor one that the stack has applied since", "a/ns/b", true, "update", AFTER, "update a/ns/b"],
  ["an object that has got a namespace is listed without", "a/b", true, "create", "", "create a/b"],
  ["but not if the plan knew that it has none", "a/b", undefined, "create", "", "create a/ns/b"],
])("%s", (_name, address, may_appear, action, created, expected) => {
  const approval = { created: PLANNED, changes: [{ address, action: "create" as const, may_appear }] };
  const details = { createdAt: () => Date.parse(created), asWritten: () => ({ address: "a/b" }) };
  const listed = asPreviewed(approval, { changes: [{ address: "a/ns/b", action }], details }, new Masker());
  expect(listed.map((change) => `${change.action} ${change.address}`)).toEqual([expected]);
});
